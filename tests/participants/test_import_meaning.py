"""What imported answers and levels mean: choices, yes or no, logarithms, directions and signs."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, person, snapshot
from vplab_participants.answer_format import AnswerFormat, answer_formats
from vplab_participants.journals.entries import AttemptRow, Reported
from vplab_participants.scoring import score_sessions

from vplab import Study, UserError

YES_NO = {"training": AnswerFormat(choices=2, yes_no=True)}


@pytest.fixture
def load(study, tmp_path):
    """Import a table as that of the person `p`, and return what was said."""

    def run(table, **options):
        table.assign(subject=table.get("subject", "p")).to_csv(tmp_path / "t.csv", index=False)
        output = io.StringIO()
        Study(study.folder, output=output).import_trials(tmp_path / "t.csv", **options)
        return output.getvalue()

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


def stored_levels(study):
    return np.array([row.level for each in person(study, "p").sessions for row in each.events(AttemptRow)], dtype=float)


def store_as_before(study, label):
    """Write the sessions as the releases did that stated no choices, and left level 0 unscored."""
    for session in person(study, label).sessions:
        entries = []
        for entry in session.entries:
            if isinstance(entry, AttemptRow):
                outcome = "unscored" if entry.level == 0 else entry.outcome
                entry = AttemptRow(**entry.model_dump(exclude={"answer", "outcome"}), outcome=outcome)
            entries.append(entry)
        session.create(session.header.model_copy(update={"choices": {}, "yes_no": []}), entries)


def choosing(keys, day=1):
    """Each key is right 30 times, and is given on 20 of those."""
    answers = list(keys) * 30
    responses = list(keys) * 20 + list(keys[1:] + keys[0]) * 10
    table = pd.DataFrame({"day": day, "answer": answers, "response": responses})
    return table.assign(correct=(table["answer"] == table["response"]).astype(int))


@pytest.mark.parametrize("without", ["correct", "answer", "response"])
def test_choices_are_counted_from_the_answers_and_stated(study, load, without):
    assert "4 choices, so chance is 25%" in load(choosing("DHKN").drop(columns=without))
    assert answer_formats(person(study, "p")) == {"training": AnswerFormat(choices=4)}


def test_slips_and_other_keys_add_no_choices(study, load):
    table = pd.concat(
        [
            choosing("fj").assign(condition="tilt"),
            choosing("ud").assign(condition="motion"),
            choosing("ab", day=2).assign(condition="tilt"),
        ],
        ignore_index=True,
    ).drop(columns="answer")
    table.loc[55:58, "response"] = "space"
    load(table)
    assert answer_formats(person(study, "p")) == {"training": AnswerFormat(choices=2)}


@pytest.mark.parametrize(("keys", "block"), [(["as", "kl"], 60), (["as", "kl"], 10), (["as", "sd"], 30)])
def test_keys_that_change_between_blocks_are_not_counted_as_choices(study, load, keys, block):
    hands = [choosing(pair) for pair in keys]
    table = pd.concat([hand[start : start + block] for start in range(0, 60, block) for hand in hands])
    with pytest.raises(UserError, match=r"between blocks.*--choices"):
        load(table)
    load(table, choices=2)
    load(table.assign(day=2))
    assert answer_formats(person(study, "p")) == {"training": AnswerFormat(choices=2)}
    store_as_before(study, "p")
    assert answer_formats(person(study, "p")) == {}


def test_choices_in_a_random_order_are_not_taken_for_blocks(load, rng):
    assert "4 choices" in load(choosing("DHKN").sample(frac=1, random_state=rng))


def test_a_short_session_has_the_choices_that_others_show(study, load):
    load(pd.concat([choosing("DHKN").assign(subject="a"), choosing("DHKN").head(2).assign(subject="p")]))
    assert answer_formats(person(study, "p"))["training"].choices == 4


def test_choices_that_differ_within_a_task_are_refused(study, load):
    table = pd.concat([choosing("abcd").assign(size="four"), *[choosing("ab").assign(size="two")] * 2])
    with pytest.raises(UserError, match=r"4 different answers.*2 in another.*--column task="):
        load(table, columns={"condition": "size"})
    load(table, columns={"task": "size"})
    assert answer_formats(person(study, "p")) == {"four": AnswerFormat(choices=4), "two": AnswerFormat(choices=2)}


def test_the_option_sets_the_choices_and_later_imports_keep_them(study, load):
    table = pd.DataFrame({"day": 1, "task": ["a", "b"], "correct": 1})
    assert "2 are assumed" in load(table)
    assert "--replace" in load(table, choices=8)
    load(table, choices=["b=3", "8"], replace=True)
    load(table.assign(subject="later"))
    assert (
        answer_formats(person(study, "p"))
        == answer_formats(person(study, "later"))
        == {"a": (8, False), "b": (3, False)}
    )
    with pytest.raises(UserError, match="shows 2 choices, but the study holds it with 8"):
        load(choosing("fj", day=2).assign(task="a"))
    for wrong, message in [(1, "whole number"), ("c=2", "no task")]:
        with pytest.raises(UserError, match=message):
            load(table, choices=wrong)


def detecting(yes="y", no="n", day=1):
    """30 hits and 10 misses, and then 8 false alarms and 32 correct rejections."""
    table = pd.DataFrame(
        {
            "day": day,
            "level": [0.1] * 40 + [0.0] * 40,
            "answer": [yes] * 40 + [no] * 40,
            "response": [yes] * 30 + [no] * 10 + [yes] * 8 + [no] * 32,
        }
    )
    return table.assign(correct=(table["answer"] == table["response"]).astype(int))


def signal_counts(study):
    """Return each session's hits, misses, false alarms and correct rejections."""
    counts = []
    for score in score_sessions(person(study, "p"), for_imports=8.5)[0]:
        absent = score.level == 0
        kinds = [~absent & score.correct, ~absent & ~score.correct, absent & ~score.correct, absent & score.correct]
        counts.append([int((kind & score.scored).sum()) for kind in kinds])
    return counts


KEYS = detecting(yes="f", no="j")
BLANK = KEYS.assign(contrast=KEYS["level"].replace(0, np.nan)).drop(columns="level")
CODES = detecting(yes="1", no="0")
GO = detecting(yes="space", no="").drop(columns="answer")


@pytest.mark.parametrize(
    "table",
    [
        detecting().drop(columns="correct"),
        detecting(yes="Present", no="Absent").drop(columns=["level", "answer"]),
        KEYS.drop(columns="answer"),
        KEYS.drop(columns="response"),
        KEYS.assign(level=KEYS["level"].replace(0, np.nan)),
        KEYS.assign(correct=KEYS["correct"].where(KEYS["level"] > 0)),
        BLANK.drop(columns="answer"),
        BLANK.drop(columns="response"),
        detecting(yes="0", no="1"),
        GO,
        GO.assign(correct=GO["correct"].where(GO["response"] != "", 0)),
        detecting(yes="", no="space"),
        detecting(yes="go", no="stop").drop(columns="correct").replace({"response": {"stop": "None"}}),
    ],
    ids=[
        *["words", "no levels", "keys", "no responses", "absent have no level", "absent have no mark"],
        *["one contrast", "one contrast and no responses", "0 is yes"],
        *["one key", "no key is marked wrong", "the key is no", "one key and no marks"],
    ],
)
def test_absent_trials_are_scored(study, load, table):
    assert "yes-or-no" in load(table)
    assert answer_formats(person(study, "p")) == YES_NO
    assert signal_counts(study) == [[30, 10, 8, 32]]
    assert "Imported 0 trials" in load(table)


@pytest.mark.parametrize(
    "table",
    [
        KEYS[["level", "correct"]],
        detecting().assign(level=0.1),
        BLANK[["contrast", "correct"]],
        CODES[["response", "correct"]],
        CODES.assign(level=0.1),
        KEYS[["response", "correct"]].assign(signal=CODES["answer"]),
        KEYS[["correct"]].assign(present=CODES["answer"] == "1"),
        GO.drop(columns="level"),
    ],
    ids=[
        *["no answers", "absent have a level", "no answers and one contrast", "1 and 0", "1 and 0 with a level"],
        *["keys and a signal", "only a signal", "one key and no levels"],
    ],
)
def test_a_task_that_may_be_yes_or_no_is_refused_until_the_user_says(study, load, table):
    with pytest.raises(UserError, match=r"line 2.*--yes-no.*--choices"):
        load(table)
    load(table, choices=2)
    assert answer_formats(person(study, "p")) == {"training": AnswerFormat(choices=2)}
    load(table, yes_no=True, replace=True)
    assert answer_formats(person(study, "p")) == YES_NO
    assert signal_counts(study) == [[30, 10, 8, 32]]


def test_one_and_zero_at_several_levels_each_are_two_choices(study, load):
    load(
        pd.DataFrame({"level": [1, 2, 1, 2] * 5, "answer": [0, 0, 1, 1] * 5, "response": [0, 0, 1, 1] * 5}).assign(
            subject="p"
        )
    )
    assert answer_formats(person(study, "p")) == {"training": (2, False)}


def test_one_and_zero_are_settled_for_each_task_and_for_later_imports(study, load):
    table = pd.concat([CODES.assign(task="seen"), CODES.assign(task="side")]).drop(columns="level")
    load(table, yes_no=True, choices="side=2")
    load(table.assign(day=2))
    assert answer_formats(person(study, "p")) == {"seen": (2, True), "side": (2, False)}


def test_a_constant_contrast_is_no_level_for_being_empty_between_trials(load):
    table = pd.concat([pd.DataFrame({"day": [1]}), choosing("fj").assign(contrast=0.5)])
    assert "No column gives the level" in load(table)


def test_a_time_of_minus_one_is_no_timeout_where_it_is_often_right(study, load):
    table = GO.assign(rt=np.where(GO["response"] == "", -1, 0.5))
    with pytest.raises(UserError, match="--map response_time:-1="):
        load(table[table.index < 70])
    load(table, map=["response_time:-1="])
    assert signal_counts(study) == [[30, 10, 8, 32]]


def test_trials_without_a_key_are_refused_if_their_meaning_is_unclear(study, load):
    with pytest.raises(UserError, match="Mark each as right or wrong"):
        load(GO.assign(correct=GO["correct"].where(GO["response"] != "")))
    hands = pd.concat([GO, GO.replace("space", "return")])
    with pytest.raises(UserError, match=r"several keys.*--map OLD=NEW"):
        load(hands)
    load(hands, map=["return=space"])
    assert signal_counts(study) == [[60, 20, 16, 64]]


def test_timeouts_beside_two_keys_stay_unanswered(study, load):
    load(KEYS.assign(response=KEYS["response"].mask(KEYS.index.isin([35, 36, 79]))))
    assert signal_counts(study) == [[30, 8, 8, 31]]


def test_level_zero_of_a_choice_stays_unscored(study, load):
    table = choosing("lr").assign(level=[0, 0, 1, 1, 1, 1] * 10)
    with pytest.raises(UserError, match="which trials had no signal"):
        load(table, yes_no=True)
    assert "unscored" in load(table)
    assert signal_counts(study) == [[26, 14, 0, 0]]


def test_what_an_older_release_stored_is_read_rightly_and_left_as_it_is(study, load):
    never_yes = detecting(yes="f", no="j", day=3).drop(index=range(30))
    table = pd.concat([KEYS, detecting(yes="j", no="f", day=2), never_yes])
    letters = choosing("DHKN").assign(subject="q", task="letters")
    load(table)
    load(letters)
    store_as_before(study, "p")
    store_as_before(study, "q")
    before = snapshot(study.folder)
    assert answer_formats(person(study, "p")) == YES_NO
    assert signal_counts(study) == [[30, 10, 8, 32], [30, 10, 8, 32], [0, 10, 8, 32]]
    assert answer_formats(person(study, "q")) == {"letters": AnswerFormat(choices=4)}
    assert "already holds session 1, 2, 3" in load(table)
    assert snapshot(study.folder) == before


def constant(levels, ease, rng, trials=600):
    """Answer levels in a random order, at a Weibull function of `ease`."""
    level = rng.choice(levels, trials)
    return pd.DataFrame({"level": level, "correct": rng.random(trials) < 1 - 0.5 * np.exp(-(ease(level) ** 2))})


def staircase(start, step, ease, rng, trials=150):
    """Take a `step` after each right answer, and three back after each error."""
    rows = []
    level = start
    for _ in range(trials):
        right = rng.random() < 1 - 0.5 * np.exp(-(ease(level) ** 2))
        rows.append((round(level, 6), right))
        level += step if right else -3 * step
    return pd.DataFrame(rows, columns=["level", "correct"])


@pytest.mark.parametrize(
    "levels", [(-0.6, -0.3, 0.3, 0.6), tuple(np.arange(-1, 9) / 10 + 0.05), (-0.9, -0.3, -0.1), None]
)
def test_logarithms_are_refused_until_their_scale_is_given(study, load, rng, levels):
    def ease(level):
        return 10.0**level

    table = constant(levels, ease, rng) if levels else staircase(0.3, step=-0.05, ease=ease, rng=rng)
    with pytest.raises(UserError, match=r"line \d+: 'level' has negative values.*--level-scale log10"):
        load(table)
    load(table, level_scale="log10")
    assert stored_levels(study) == pytest.approx(10 ** table["level"].to_numpy())


def test_levels_that_are_named_as_decibels_need_their_scale(load):
    with pytest.raises(UserError, match="--level-scale"):
        load(pd.DataFrame({"contrast_dB": [10, 20], "correct": [0, 1]}))


def test_a_sign_that_is_a_side_is_kept(study, load, rng):
    table = constant((-2, -1, -0.3, 0.3, 1, 2), abs, rng)
    load(table)
    assert stored_levels(study) == pytest.approx(table["level"].to_numpy())


@pytest.mark.parametrize(("repeats", "without"), [(1, "answer"), (4, "response"), (4, "correct")])
def test_a_sign_that_decides_the_answer_is_a_side_whatever_the_accuracy(study, load, repeats, without):
    days = [choosing(keys, day).assign(tilt=[-3, 3, -3.5, 3.5] * 15) for day, keys in enumerate(["01", "10"])]
    table = pd.concat([day for day in days for _ in range(repeats)])
    load(table.drop(columns=without))
    assert stored_levels(study) == pytest.approx(table["tilt"].to_numpy())


def test_a_sign_that_decides_no_answer_is_no_side(load, rng):
    table = pd.concat([choosing("lr")] * 5)
    assert "is no level" in load(table.assign(SOA=np.tile([-200, -100, 0, 100, 200], 60)))
    logarithms = constant((-0.6, -0.3, 0.3, 0.6), lambda level: 10.0**level, rng)
    for doubtful in [
        logarithms.assign(response=rng.choice(["l", "r"], 600)),
        logarithms.assign(response=np.arange(600)),
        KEYS.assign(level=[0.1, 0.2] * 20 + [-1] * 40),
    ]:
        with pytest.raises(UserError, match="negative values"):
            load(doubtful)


def test_signed_levels_that_differ_between_sessions_are_never_dropped(study, load):
    table = pd.DataFrame({"day": np.repeat([1, 2], 150), "correct": np.tile([1, 1, 1, 1, 0], 60)})
    with pytest.raises(UserError, match="--level-scale linear"):
        load(table.assign(level=np.tile([-2, -2.2, 2, 2.2], 75) / table["day"]))
    load(table.assign(level=np.tile([-2, 2], 150) / table["day"]))
    assert set(stored_levels(study)) == {-2, -1, 1, 2}


def test_a_signed_column_on_which_accuracy_does_not_depend_is_no_level(study, load):
    table = pd.DataFrame({"SOA": np.tile([-200, -100, 0, 100, 200], 80), "correct": np.tile([1, 1, 1, 0], 100)})
    with pytest.raises(UserError, match=r"--column level=$"):
        load(table.head(100), choices=2)
    assert "is no level" in load(table)
    assert np.isnan(stored_levels(study)).all()
    assert signal_counts(study) == [[300, 100, 0, 0]]


@pytest.mark.parametrize("adaptive", [False, True])
def test_levels_that_are_harder_where_higher_are_refused_or_turned(study, load, rng, adaptive):
    def ease(noise):
        return 5 / noise

    table = staircase(4, step=0.1, ease=ease, rng=rng) if adaptive else constant((2, 5, 15), ease, rng)
    with pytest.raises(UserError, match=r"'level' is harder where it is higher.*--higher-is-harder"):
        load(table.assign(day=1))
    load(table.assign(day=1), higher_is_harder=True)
    load(table.head(3).assign(day=2))  # too short to show it
    assert stored_levels(study) == pytest.approx(1 / np.r_[table["level"], table["level"][:3]])


def test_only_the_harder_task_is_turned_and_a_person_never_has_both_directions(study, load, rng):
    tilt = constant((0.3, 1, 2), abs, rng).assign(day=1, task="tilt")
    noise = pd.DataFrame({"day": 1, "task": "noise", "level": [0, 4], "correct": [1, 0]})
    with pytest.raises(UserError, match="Drop --higher-is-harder"):
        load(tilt, higher_is_harder=True)
    load(noise, choices=2)
    with pytest.raises(UserError, match=r"only some sessions.*--replace"):
        load(noise.assign(day=2), higher_is_harder=True)
    load(pd.concat([tilt, noise]), higher_is_harder=True, replace=True)
    assert stored_levels(study) == pytest.approx([*tilt["level"], np.nan, 0.25], nan_ok=True)


def test_sensitivities_become_thresholds(study, load):
    load(pd.DataFrame({"day": [1, 2], "threshold": [20, 40]}), higher_is_harder=True)
    assert [session.events(Reported)[0].threshold for session in person(study, "p").sessions] == [0.05, 0.025]


@pytest.mark.parametrize(
    ("name", "how"), [("yes_no", AnswerFormat(yes_no=True)), ("four_choices", AnswerFormat(choices=4))]
)
def test_the_answers_of_files_that_once_misled(shared, study, cli, name, how):
    assert cli("import", study.folder, shared / f"../cases/{name}.csv")[0] == 0
    assert answer_formats(person(study, "1")) == {"training": how}


@pytest.mark.parametrize(
    ("name", "remedy"), [("log_crosses_zero", "--level-scale log10"), ("higher_is_harder", "--higher-is-harder")]
)
def test_the_levels_of_files_that_once_misled(shared, study, cli, name, remedy):
    command = ["import", study.folder, shared / f"../cases/{name}.csv"]
    assert remedy in cli(*command)[2]
    assert cli(*command, *remedy.split())[0] == 0
    assert study.tables()["changes"]["improvement"].mean() == pytest.approx(0.5, abs=0.12)


def test_real_signed_levels_are_kept(shared, study):
    study.import_trials(shared / "learning/tefits_anstrain.csv")
    assert study.trials()["level"].notna().all()
