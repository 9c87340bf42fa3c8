import errno
import os
import shutil
import signal
from unittest import mock

import filelock
import psutil
import pytest
from fake_cuda import FakeCuda, install_cards
from helpers import TINY_CNN, TINY_NETWORK, TWO_GROUPS, configure, group, reshape, snapshot, start, wait_for
from submitit.core.job_environment import SignalHandler
from submitit.core.utils import DelayedSubmission, JobPaths
from submitit.slurm.slurm import SlurmJobEnvironment
from vplab_core.system.output import Output
from vplab_model.replications.manenti.training import Learner
from vplab_model.settings import ComputeSettings
from vplab_model.sweep import NUMPY, Job, Measurements, missing, run_here
from vplab_model.sweep.progress import SweepProgress
from vplab_model.sweep.status import run_folders, run_status
from vplab_participants import runs
from vplab_stimuli.objects import procedural

from vplab import UserError

pytestmark = pytest.mark.usefixtures("undrawn_figures")

INTERRUPTIONS = [signal.SIGINT, signal.SIGKILL] if os.name == "posix" else [signal.SIGTERM]


@pytest.fixture
def tiny(study, weights):
    configure(study, groups=TWO_GROUPS, network=TINY_NETWORK | {"weights": str(weights)})
    reshape(study, tests={})
    return study


def test_results_depend_on_the_seed_alone_and_more_runs_are_added(tiny):
    tiny.simulate(groups=["varied"], jobs=1)
    first = snapshot(tiny.folder / "simulations")
    tiny.simulate(runs=2, jobs=1)
    assert first.items() <= snapshot(tiny.folder / "simulations").items()
    serial = tiny.tables()["layers"]
    assert serial.query("step == 3 and layer == 5")["sioi"].nunique() == 4
    shutil.rmtree(tiny.folder / "simulations")
    tiny.simulate(runs=2, jobs=1)
    assert tiny.tables()["layers"].equals(serial)
    tiny.simulate(seed=1, groups=["fixed"], jobs=1)
    assert tiny.tables()["layers"]["variant"].nunique() == 2


def test_when_a_group_changes_the_finished_runs_of_the_others_are_adopted(tiny, cli):
    before = tiny.simulate(jobs=1, keep_weights=True)
    stored = snapshot(tiny.folder / "simulations")
    changed = group("varied", [5], [1.2, 2.4])
    configure(tiny, groups=[TWO_GROUPS[0], changed, group("new", [2])])
    out = cli("simulate", tiny.folder, "--jobs", 1, "--verbose")[1]
    assert f"Adopted 1 finished run from {before['variant'][0]}" in out
    assert "1 of 3 runs are done already" in out
    assert stored.items() <= snapshot(tiny.folder / "simulations").items()
    assert len(list(tiny.folder.rglob("*.safetensors"))) == 3
    fixed = tiny.tables()["layers"].query("group == 'fixed'")
    old, new = (rows["sioi"].tolist() for _, rows in fixed.groupby("variant"))
    assert old == new
    assert "1 of these runs are the same as in" in tiny.report().read_text("utf-8")
    configure(tiny, network={"momentum": 0.8})
    assert "Adopted" not in cli("simulate", tiny.folder, "--jobs", 1, "--verbose", "--group", "fixed")[1]


def test_a_new_group_joins_the_stored_variant_and_other_timing_changes_nothing(tiny):
    configure(tiny, groups=TWO_GROUPS[:1])
    (variant,) = set(tiny.simulate(jobs=1)["variant"])
    stored = snapshot(tiny.folder / "simulations")
    configure(tiny, groups=TWO_GROUPS, trial={"stimulus_s": 0.1}, procedure={"repeats": 6})
    assert tiny.simulate(jobs=1)[["variant", "group"]].drop_duplicates().to_numpy().tolist() == [
        [variant, "fixed"],
        [variant, "varied"],
    ]
    assert stored.items() <= snapshot(tiny.folder / "simulations").items()


@pytest.mark.usefixtures("few_examples")
@pytest.mark.parametrize("how", INTERRUPTIONS)
def test_after_an_interruption_no_worker_is_left_and_only_the_rest_is_done(tiny, how):
    configure(tiny, models={"runs": 3})
    reshape(tiny, repeats=6, sessions=2)
    observer = "reweighting"  # whose workers need not load torch
    # Tests that were started in the background pass on an ignored Ctrl-C.
    listen = (lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) if os.name == "posix" else None
    with start("simulate", tiny.folder, "--observer", observer, "--jobs", 2, preexec_fn=listen) as process:
        wait_for(lambda: list(tiny.folder.rglob("result.json")))
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[0]
    wait_for(lambda: not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers))
    done = {path: path.read_bytes() for path in tiny.folder.rglob("result.json")}
    assert len(done) < 6
    assert set(tiny.runs()["state"]) <= {"done", "interrupted"}
    assert len(tiny.simulate(observer=observer, jobs=1)) == 6
    for path, content in done.items():
        assert path.read_bytes() == content, path


def test_a_diverged_run_is_reported_and_stops_no_other(tiny, cli):
    configure(tiny, network={"variations": [{"learning_rate": 1e30, "second_softmax": False}]})
    code, _, err = cli("simulate", tiny.folder, "--jobs", 1)
    assert code == 1
    assert "2 of 4 runs failed" in err
    assert "diverged" in err
    assert sorted(tiny.runs()["state"]) == ["done", "done", "failed", "failed"]
    assert "diverged" in cli("status", tiny.folder)[1]


def test_a_finished_run_is_known_although_json_has_no_tuples(tmp_path):
    job = Job(folder=tmp_path, labels={}, settings={"frozen": (2, 4)}, seed=0, work=lambda _: Measurements({}, {}))
    run_here([job], NUMPY, workers=1, compute=ComputeSettings(), output=Output())
    assert missing([job]) == []


def test_a_worker_that_dies_fails_only_its_own_run(tmp_path):
    def work(context):
        if context.seed == 0:
            os._exit(9)
        return Measurements(tables={}, details={})

    jobs = [Job(folder=tmp_path / str(seed), labels={}, settings={}, seed=seed, work=work) for seed in range(4)]
    run_here(jobs, NUMPY, workers=2, compute=ComputeSettings(), output=Output())
    assert list(run_status(job.folder for job in jobs)["state"]) == ["failed", "done", "done", "done"]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Stand-ins for Slurm's programs. Jobs are numbered from 7, and stay in the file `queue` until a test edits it."""
    if os.name != "posix":
        pytest.skip("the stand-ins for Slurm's programs are shell scripts")
    scripts = {
        "sbatch": 'cat "$1" >> submitted; n=$(($(cat last) + 1)); echo $n > last; echo $n ${n}_0 ${n}_1 >> queue; '
        "echo Submitted batch job $n",
        "squeue": "cat queue",
        "scontrol": 'echo "$@" >> controlled',
        "srun": "",
        "sacct": "",
    }
    (tmp_path / "last").write_text("6")
    (tmp_path / "queue").touch()
    for name, body in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\ncd {tmp_path}; {body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def task_of(study, name):
    """Return what submitit stored for a task, to do it as a node would."""
    return DelayedSubmission.load(study.folder / "logs" / f"{name}_submitted.pkl")


def test_slurm_gets_one_array_with_the_settings_and_nothing_twice(tiny, cluster, tmp_path):
    slurm = {
        "partition": "gpu",
        "account": "lab",
        "gpus": 1,
        "array_limit": 1,
        "setup": ["module load cuda"],
        "options": {"qos": "short"},
    }
    configure(tiny, compute={"slurm": slurm})
    for _ in range(2):
        tiny.simulate(slurm=True, device="cuda")
    script = (tmp_path / "submitted").read_text()
    for line in (
        "--partition=gpu",
        "--account=lab",
        "--gres=gpu:1",
        "--array=0-1%1",
        "--time=120",
        "--mem=4G",
        "--qos=short",
        "module load cuda",
    ):
        assert script.count(line) == 1, line
    assert list(tiny.runs()["state"]) == ["queued"] * 2
    (tmp_path / "queue").write_text("7_1\n")
    assert list(tiny.runs()["state"]) == ["interrupted", "queued"]
    with pytest.raises(UserError, match="array_limit"):
        tiny.simulate(slurm=True, jobs=2)


@pytest.mark.parametrize(
    ("options", "memory"),
    [
        ({"mem": False}, []),
        ({"--mem": "8G"}, ["--mem=8G"]),
        ({"mem-per-cpu": "2G"}, ["--mem-per-cpu=2G"]),
        ({"mem_per_gpu": "2G"}, ["--mem-per-gpu=2G"]),
        ({"mem-per-cpu": False}, ["--mem=4G"]),
    ],
)
def test_an_option_replaces_or_removes_what_vplab_would_ask_for(tiny, cluster, options, memory):
    configure(tiny, compute={"slurm": {"options": options | {"time": False, "cpus-per-task": 3}}})
    tiny.simulate(slurm=True, groups=["fixed"])
    lines = (cluster / "submitted").read_text().splitlines()
    flags = [line.removeprefix("#SBATCH ") for line in lines]
    assert [flag for flag in flags if flag.startswith(("--mem", "--time", "--cpus"))] == ["--cpus-per-task=3", *memory]


def test_a_node_chooses_the_engine_and_never_leaves_its_gpu_idle(tiny, cluster, monkeypatch):
    install_cards(monkeypatch, count=0)
    configure(tiny, compute={"slurm": {"gpus": 1}})
    tiny.simulate(slurm=True, groups=["fixed"])
    task_of(tiny, "7").result()
    assert "no device 'cuda'" in tiny.runs()["error"].item()
    configure(tiny, compute={"slurm": {"options": {"gres": "gpu:a100:1"}}})
    tiny.simulate(slurm=True, groups=["fixed"])
    install_cards(monkeypatch)
    with FakeCuda():
        task_of(tiny, "8").result()
    (result,) = runs.read_runs(tiny.folder / "simulations").results.values()
    assert result.details["engine"] == "plain"


def test_a_task_whose_time_is_up_is_requeued_and_at_last_says_so(tiny, cluster, monkeypatch):
    configure(tiny, compute={"slurm": {"requeues": 1, "time_min": 5}})
    tiny.simulate(slurm=True, groups=["fixed"])
    monkeypatch.setenv("SLURM_JOB_ID", "7")

    def attempt():
        task = task_of(tiny, "7")
        handler = SignalHandler(SlurmJobEnvironment(), JobPaths(tiny.folder / "logs", "7"), task)
        monkeypatch.setattr(Learner, "probe", lambda self: handler.checkpoint_and_try_requeue(signal.SIGUSR2))
        task.result()

    with pytest.raises(SystemExit):
        attempt()
    attempt()
    assert (cluster / "controlled").read_text() == "requeue 7\n"
    assert "Raise time_min" in tiny.runs()["error"].item()


def test_meshes_are_rendered_in_jobs_and_a_broken_one_holds_nothing_up(study, cluster, monkeypatch):
    build = procedural.build

    def build_but_for_one(*key):
        if key == ("table", 0):
            raise ZeroDivisionError
        return build(*key)

    monkeypatch.setattr(procedural, "build", build_but_for_one)
    configure(study, invariance=TINY_CNN | {"test_objects_per_class": 2}, compute={"slurm": {"gpus": 1}})
    for _ in range(2):
        study.invariance(slurm=True)
    assert not (study.folder / "cache").exists()
    script = (cluster / "submitted").read_text()
    assert script.count("--dependency=afterany:7") == 1
    assert "--gres" not in script
    task_of(study, "7").result()
    assert len(list(study.folder.glob("cache/*/*.unusable"))) == 1
    task_of(study, "8").result()
    assert len(study.runs()) == 4
    (cluster / "queue").write_text("")
    study.invariance(slurm=True)
    assert (cluster / "submitted").read_text().count("--gres=gpu:1") == 2


@pytest.mark.parametrize(("slurm_job", "is_broken"), [(None, False), ("5", True)])
def test_a_lock_that_outlives_its_program_is_broken_or_named(tiny, cluster, cli, monkeypatch, slurm_job, is_broken):
    monkeypatch.setattr("filelock.FileLock", filelock.SoftFileLock)  # which it becomes where there is no flock
    tiny.simulate(slurm=True, groups=["fixed"])
    (folder,) = run_folders(tiny.folder / "simulations")
    runs.write_state(folder, runs.RunState(state="running", slurm_job=slurm_job))
    (folder / "run.lock").write_text("4321\nanother-node\n")
    out = cli("simulate", tiny.folder, "--group", "fixed")[1]
    assert (folder / "result.json").exists() == is_broken
    assert ("run.lock. If none is running" in out) != is_broken


def test_a_requeued_task_breaks_its_own_lock_but_no_living_jobs(tiny, cluster, monkeypatch):
    monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(errno.ENOLCK, "No locks available")))
    tiny.simulate(slurm=True, groups=["fixed"])
    (folder,) = run_folders(tiny.folder / "simulations")
    (folder / "run.soft.lock").write_text("4321\nanother-node\n")
    tiny.simulate(groups=["fixed"])
    assert not (folder / "result.json").exists()
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    task_of(tiny, "7").result()
    assert (folder / "result.json").exists()


def test_the_bar_does_not_go_back_when_a_run_finds_that_it_needs_longer():
    shown = []
    job = mock.Mock(spec=["folder", "name"])
    progress = SweepProgress(2, shown.append, Output())
    for done in (0.5, 0.25, 0.75):
        progress.update(job, done)
    progress.finish(job)
    assert shown == [0.25, 0.25, 0.375, 0.5]
