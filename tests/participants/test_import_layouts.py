"""Thresholds, staircases, tasks and stages, in the layouts that labs have."""

import io

import hdf5storage
import numpy as np
import pandas as pd
import pytest
import scipy.io
from helpers import SEED, beh, journal_path, snapshot
from vplab_core.storage import staging

from vplab import Study, UserError

THRESHOLDS = np.array([[6.0, 4.5, 3.0], [8.0, 5.0, 2.0]])


@pytest.fixture
def load(study, tmp_path):
    def run(table, name="t.csv", **options):
        (tmp_path / name).write_text(table if isinstance(table, str) else table.to_csv(index=False), "utf-8")
        return study.import_trials(tmp_path / name, **options)

    return run


def thresholds(study):
    return study.tables()["measures"].pivot(index="participant", columns="session", values="threshold").to_numpy()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("ID,Day,Threshold,accuracy\na,1,6,0.79\na,2,4.5,0.8\na,3,3,0.8\nb,3,2,0.8\nb,1,8,0.8\nb,2,5,0.8\n", {}),
        ("subject,day,jnd\na,1,4\na,1,9\na,2,4.5\na,3,3\nb,1,8\nb,2,5\nb,3,2\n", {}),
        ("Tilt study\n\nSubject;Day 1;Day 2;Day 10;age\na;6;4,5;3;25\nb;8;5;2;31\n", {}),
        ("subject,post,thresh_day1,pre\na,3,4.5,6\nb,2,5,8\n", {}),
        ("1,2,3\n6,4.5,3\n8,5,2\n", {}),
        ("day,ann,bob\n1,6,8\n2,4.5,5\n3,3,2\n", {"wide": "participant"}),
        ("subject,w1,w2,w3,age\na,6,4.5,3,25\nb,8,5,2,31\n", {"columns": {"threshold": "w*"}, "wide": "session"}),
        (pd.DataFrame(20 * np.log10(THRESHOLDS), columns=["s1", "s2", "s3"]), {"level_scale": "db"}),
    ],
)
def test_layouts_of_one_table_of_thresholds(study, load, text, options):
    load(text, **options)
    assert thresholds(study) == pytest.approx(THRESHOLDS)
    assert list(study.tables()["participants"]["li_threshold"]) == pytest.approx([0.5, 0.75])
    assert load(text, **options).empty


def test_a_missing_first_day_gives_no_improvement_and_a_shorter_course_ends_earlier(study, load):
    load("subject,day1,day2,day3\na,,4,2\nb,8,6,\n")
    assert list(study.tables()["changes"]["improvement"]) == pytest.approx([np.nan, 0.25], nan_ok=True)


def test_a_wide_table_of_two_tasks(study, load):
    load("subject,here_pre,here_post,there_pre,there_post\na,10,5,20,18\nb,10,5,20,\n", trained=["here"])
    changes = study.tables()["changes"].query("task == 'there'")
    assert list(changes["transfer_index"]) == pytest.approx([0.2, np.nan], nan_ok=True)
    assert list(beh(study, "a", 2)["threshold"]) == [5, 18]


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_matlab_files(study, tmp_path, version):
    def saved(name, **variables):
        if version == "5":
            scipy.io.savemat(tmp_path / name, variables)
        else:
            hdf5storage.savemat(str(tmp_path / name), variables, format="7.3", store_python_metadata=False)
        return tmp_path / name

    two = saved("two.mat", thresholds=THRESHOLDS, times=2 * THRESHOLDS)
    with pytest.raises(UserError, match=r"several tables \(thresholds, times\)"):
        study.import_trials(two)
    study.import_trials(two, sheet="thresholds")
    assert thresholds(study) == pytest.approx(THRESHOLDS)
    struct = {"subject": "p7", "correct": np.array([1.0, 0, 1]), "rt": np.array([0.5, np.nan, 0.25])}
    study.import_trials(saved("struct.mat", data=struct))
    assert list(beh(study, "p7")["response_time"]) == pytest.approx([0.5, np.nan, 0.25], nan_ok=True)
    matrix = saved("p8.mat", data=np.array([[2.0, 1], [4, 0], [1, 1]]))
    with pytest.raises(UserError, match="--column correct=NAME"):
        study.import_trials(matrix)
    study.import_trials(matrix, columns={"level": "1", "correct": "2"})
    assert list(beh(study, "p8")["level"]) == [2, 4, 1]
    with pytest.raises(UserError, match="writetable"):
        study.import_trials(saved("none.mat", x=1.0))
    two.write_bytes(two.read_bytes()[:300])
    with pytest.raises(UserError, match="cannot be read"):
        study.import_trials(two)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"flips": np.arange(50.0), "gaze": np.arange(50.0)}, "t.mat: 'flips' has 50 values for 4 trials"),
        ({"rt": np.ones(3)}, "Caution: t.mat: 'rt' has 3 values for 4 trials"),
        ({"notes": np.array([0xDD000000, 2, 1, 1, 1, 1], np.uint32)}, "'data.notes' is a Matlab table"),
    ],
)
def test_what_is_no_column_of_a_struct_is_named(study, tmp_path, other, message):
    scipy.io.savemat(tmp_path / "t.mat", {"data": {"level": [1.0, 2, 3, 4], "correct": [0, 1, 1, 1], **other}})
    with pytest.raises(UserError, match=r"left out\. Correct the file"):
        study.import_trials(tmp_path / "t.mat", columns={"response_time": next(iter(other))})
    assert message in said(study, tmp_path / "t.mat")
    assert list(beh(study, "t")["level"]) == [1, 2, 3, 4]


def test_a_struct_beside_a_matlab_table(shared, study):
    assert study.import_trials(shared / "../cases/struct_beside_table.mat")["n_trials"].item() == 60


def test_number_cells_of_a_wide_workbook_stay_numbers(study, tmp_path):
    pd.DataFrame({"subject": ["a", "b"], "day1": [2.469, "2,5"], "day2": [1.235, 987]}).to_excel(tmp_path / "t.xlsx")
    study.import_trials(tmp_path / "t.xlsx", decimal="comma")
    assert thresholds(study) == pytest.approx(np.array([[2.469, 1.235], [2.5, 987]]))


def test_sessions_whose_labels_give_no_order_follow_the_rows(study, load, tmp_path):
    rows = ["D1Pre,8,9", "D1B1,7,8", "D1Post,6,7", "D2Pre,5,6"]
    options = {"wide": "participant", "columns": {"session": "Time"}}
    with pytest.raises(UserError, match="is not clear"):
        load("\n".join(["Time,a,b", *sorted(rows)]), **options)
    with pytest.raises(UserError, match="is not clear"):
        load("subject,session,correct\na,warm,1\na,cold,1\na,warm,0\na,hot,1\n")
    load("\n".join(["Time,a,b", *rows[:3]]), **options)
    (tmp_path / "t.csv").write_text("\n".join(["Time,a,b", *rows]))
    assert "order of the rows: d1pre, d1b1, d1post, d2pre" in said(study, tmp_path / "t.csv", **options)
    assert thresholds(study) == pytest.approx(np.array([[8, 7, 6, 5], [9, 8, 7, 6]]))


@pytest.mark.filterwarnings("ignore")  # PsychoPy's
@pytest.mark.parametrize("form", ["wide.csv", "log.tsv", "log.csv", "book.xlsx"])
@pytest.mark.usefixtures("psychopy")
def test_what_psychopy_saves_of_a_staircase_gives_its_own_threshold(study, tmp_path, form):
    from psychopy import data

    rng = np.random.default_rng(SEED)
    path = tmp_path / form
    experiment = data.ExperimentHandler(extraInfo={"participant": "p"}, savePickle=False, saveWideText=False)
    experiment.addData("intro.keys", "space")
    experiment.nextEntry()
    stairs = data.StairHandler(4.0, stepSizes=0.1, stepType="log", nUp=1, nDown=2, nTrials=80, name="stairs")
    experiment.addLoop(stairs)
    for level in stairs:
        stairs.addResponse(int(rng.random() < 1 - 0.5 * np.exp(-((level / 2) ** 3))))
        experiment.nextEntry()
    savers = {"wide": experiment.saveAsWideText, "log": stairs.saveAsText, "book": stairs.saveAsExcel}
    savers[path.stem](str(path))
    study.import_trials(path)
    row = study.tables()["measures"].iloc[0]
    # The file cannot show whether the last trial was a reversal.
    reversals = [level for level, n in zip(stairs.reversalIntensities, stairs.reversalPoints, strict=True) if n < 79]
    assert row["measure"] == "threshold"
    assert row["n_trials"] == 80
    assert row["threshold_reversals"] == pytest.approx(np.exp(np.log(reversals[2:]).mean()))


def test_cells_that_are_lists(study, load):
    load("participant,key.keys,key.rt,corrAns\np,['f'],[0.5],f\np,\"['j', 'f']\",\"[0.25, 0.75]\",f\np,[],[],j\n")
    assert list(beh(study, "p")["outcome"]) == ["correct", "incorrect", "no_response"]
    assert list(beh(study, "p")["response_time"][:2]) == [0.5, 0.25]


def staircases(threshold, tracks, trials, rng):
    """Interleave one-up one-down tracks that aim at 75%."""
    levels = [2.0 * threshold] * tracks
    rows = []
    for track in rng.permutation(np.arange(trials) % tracks):
        right = rng.random() < 1 - 0.5 * 0.5 ** ((levels[track] / threshold) ** 3)
        rows.append((track, levels[track], int(right)))
        levels[track] *= 1.1**-1 if right else 1.1**3
    return pd.DataFrame(rows, columns=["staircase", "level", "correct"])


@pytest.mark.parametrize("layout", ["marked", "unmarked", "log10", "sorted"])
def test_interleaved_staircases_are_recognised(study, load, layout):
    rng = np.random.default_rng(SEED)
    first = staircases(threshold=4, tracks=3, trials=1500, rng=rng).assign(subject="p", day=1)
    second = staircases(threshold=2, tracks=3, trials=1500, rng=rng).assign(subject="p", day=2)
    table = pd.concat([first, second])
    if layout == "unmarked":
        table = table.drop(columns="staircase")
    if layout == "log10":
        table["level"] = np.log10(table["level"])
    if layout == "sorted":
        table = table.assign(trial=table.index).sort_values("level")
    load(table, level_scale="log10" if layout == "log10" else None)
    tables = study.tables()
    assert list(tables["measures"]["percent_correct"]) == pytest.approx(
        [80.34 if layout == "unmarked" else 75] * 2, abs=0.01
    )
    assert tables["changes"]["improvement"].item() == pytest.approx(0.5, abs=0.08)


def test_constant_stimuli_stay_with_accuracy_unless_the_user_says_otherwise(study, load):
    rng = np.random.default_rng(SEED)
    table = pd.DataFrame({"subject": "p", "day": np.repeat([1, 2], 600), "level": rng.uniform(0.5, 5, 1200)})
    table["correct"] = rng.random(1200) < 1 - 0.5 * np.exp(-((table["level"] / 2) ** 2))
    load(table)
    assert study.tables()["changes"]["measure"].item() == "accuracy"
    load(table, measure="threshold", replace=True)
    assert study.tables()["changes"]["measure"].item() == "threshold"


def answers(*cells):
    """Return ten trials for each of the cells, which are their labels and then the number of right answers."""
    rows = []
    for *labels, n_right in cells:
        rows += [(*labels, int(trial < n_right)) for trial in range(10)]
    return rows


def test_stages_whose_sessions_restart_and_a_task_that_is_first_met_after_training(study, load):
    rows = answers(("Post", 1, "near", 9), ("Post", 1, "far", 7), ("Training", 1, "near", 6), ("Pre", 1, "near", 5))
    added = load(pd.DataFrame(rows, columns=["stage", "day", "task", "correct"]).assign(subject="p"))
    assert list(added["stage"]) == ["pre", "training", "post"]
    changes = study.tables()["changes"].query("stage == 'post'").set_index("task")
    assert changes["improvement"]["near"] == pytest.approx(0.8)
    assert changes["si"]["far"] == pytest.approx(0.5)


def test_numbered_sessions_with_a_named_trained_task(study, load):
    rows = answers((1, "x", 5), (1, "y", 5), (2, "x", 7), (3, "x", 9), (3, "y", 6), (3, "z", 8))
    load(pd.DataFrame(rows, columns=["day", "task", "correct"]).assign(subject="p"), trained=["X"])
    changes = study.tables()["changes"].set_index("task")
    assert changes["transfer_index"]["y"] == pytest.approx(0.25)
    assert changes["si"]["z"] == pytest.approx(0.25)


@pytest.mark.parametrize(
    "names",
    [
        ["p1_28_01_2025", "p1_02_02_2025"],
        ["p1_12-28-2024", "p1_01-02-2025"],
        ["p1_28012025", "p1_02022025"],
        ["p1 28Jan2025", "p1 2Feb2025"],
        ["p1_pre", "p1_day2", "p1_day10", "p1_post"],
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_dates_and_words_in_names_set_the_order(study, tmp_path, names, step):
    for count, name in enumerate(names, 1):
        (tmp_path / f"{name}.csv").write_text("participant,correct\n" + "p,1\n" * count)
    added = study.import_trials(*(tmp_path / f"{name}.csv" for name in names[::step]))
    assert list(added["source_session"]) == names


def said(study, path, **options):
    output = io.StringIO()
    Study(study.folder, output=output).import_trials(path, **options)
    return output.getvalue()


def test_a_new_day_with_as_many_right_answers_is_kept_and_a_copy_is_named(study, load, tmp_path):
    rng = np.random.default_rng(SEED)
    for name in ("day1", "day2"):
        assert len(load(pd.DataFrame({"subject": "p", "correct": rng.permutation(100) < 60}), f"{name}.csv")) == 1
    (tmp_path / "day3.csv").write_bytes((tmp_path / "day2.csv").read_bytes())
    assert "'day3' of 'p' is a copy of 'day2'" in said(study, tmp_path / "day3.csv")
    assert len(study.tables()["sessions"]) == 2


def test_conditions_are_kept_apart_or_their_pooling_is_cautioned(study, load, tmp_path):
    load("subject,Condition,correct\na,Near,1\na,near,1\na,far,0\na,far,1\n")
    assert study.tables()["measures"].set_index("condition")["accuracy"].to_dict() == {"far": 0.5, "Near": 1}
    (tmp_path / "b.csv").write_text("subject,cueCond,side,correct\nb,0,l,1\nb,0,r,1\nb,1,l,0\nb,1,r,1\n")
    text = said(study, tmp_path / "b.csv")
    assert "--column 'condition=cueCond'" in text
    assert "no role: side" in text
    assert "cueCond" in study.report().read_text("utf-8")


def test_a_few_odd_rows_are_named_and_do_not_block_the_rest(study, tmp_path):
    odd = ["p,1,1,-0.01", "p,1,timeout,0.5", "p,1,1,n.a.", ",1,1,0.5", "p,?,1,0.5"]
    (tmp_path / "t.csv").write_text("\n".join(["subject,level,correct,rt", *odd, *["p,1,1,0.5"] * 40]))
    text = said(study, tmp_path / "t.csv")
    for line in range(2, 7):
        assert f"line {line} (" in text
    assert "line 7 (" not in text
    session = study.tables()["sessions"].loc[0]
    assert session["n_trials"] == 44
    assert session["n_answered"] == 42


def test_replace_corrects_a_file_keeps_the_old_one_and_is_all_or_nothing(study, load, monkeypatch):
    load("subject,group,day,correct\np,x,1,1\np,x,2,0\np,x,3,1\n")
    old = journal_path(study, "p", 2).read_bytes()
    right = "subject,group,day,correct\np,y,2,1\n"
    with pytest.raises(UserError, match="--replace"):
        load(right)
    before = snapshot(study.folder)
    write = staging.StagedChanges.write

    def failing(changes, path, content):
        if "ses-" in str(path):
            raise RuntimeError("unforeseen")
        write(changes, path, content)

    with monkeypatch.context() as patch:
        patch.setattr(staging.StagedChanges, "write", failing)
        with pytest.raises(RuntimeError, match="unforeseen"):
            load(right, replace=True)
    assert snapshot(study.folder) == before
    assert list(load(right, replace=True)["session"]) == [2]
    assert study.tables()["sessions"][["group", "accuracy"]].to_numpy().tolist() == [["y", 1]] * 3
    assert (study.folder / "participants/sourcedata/sub-p/replaced-1/ses-02/journal.jsonl").read_bytes() == old
    assert load(right, replace=True).empty


def test_replace_undoes_a_wrong_numbering(study, load):
    text = "subject,session,correct\np,post,1\np,post,1\np,pre,1\np,pre,0\n"
    load(text, map=["session:post=1", "session:pre=2"])
    load(text, replace=True)
    assert study.tables()["sessions"][["stage", "accuracy"]].to_numpy().tolist() == [["pre", 0.5], ["post", 1]]
    assert len(list(study.folder.glob("participants/sub-p/ses-*/beh/*.tsv"))) == 2


def test_replace_never_gives_an_excluded_sessions_number_to_another(study, load):
    text = "subject,session,correct\np,post,1\np,post,1\np,pre,1\np,pre,0\n"
    load(text, map=["session:post=1", "session:pre=2"])
    study.exclude("p", session=1, reason="slept")
    before = snapshot(study.folder)
    with pytest.raises(UserError, match="session 1 of 'p' is excluded"):
        load(text, replace=True)
    assert snapshot(study.folder) == before
