"""What differs on Windows, on mocks of it."""

import io
import os
import types
from unittest import mock

import pytest
from helpers import TINY_NETWORK, configure, copy_of, group, lacking, person, reshape, settings_of, snapshot
from vplab_core.errors import UserError, require_extra
from vplab_experiment.booth.check import check_settings
from vplab_experiment.devices.sound import Loudspeaker
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings, SoundSettings

from vplab import Study


def test_a_reason_is_not_taken_for_a_path(study, cli, monkeypatch):
    study.enroll("p1")
    monkeypatch.setattr("typer.core.os", types.SimpleNamespace(**vars(os) | {"name": "nt"}))
    assert cli("exclude", study.folder, "p1", "--reason", "~/2 of $HOME")[0] == 0
    assert person(study, "p1").exit.reason == "~/2 of $HOME"


def test_import_expands_a_pattern_but_not_a_files_own_name(study, cli, tmp_path):
    for name, label in {"a1.csv": "a", "a2.csv": "b", "b[1].csv": "c", "b1.csv": "unwanted"}.items():
        (tmp_path / name).write_text(f"subject,session,correct\n{label},1,1\n")
    assert cli("import", study.folder, tmp_path / "a*.csv", tmp_path / "b[1].csv")[0] == 0
    assert sorted(study.status()["participant"]) == ["a", "b", "c"]


def reserved_names(study):
    return [path for path in study.folder.rglob("*") if path.name.partition(".")[0].upper() == "CON"]


@pytest.mark.parametrize("observer", [None, "reweighting"])
def test_a_group_with_a_reserved_name_gets_a_folder_that_windows_allows(study, observer):
    network = TINY_NETWORK | {"weights": "random"}
    configure(study, groups=[group("Con", [8])], network=network, models={"runs": 1})
    reshape(study, tests={}, repeats=1, blocks=1, practice=0, sessions=1)
    laptop = copy_of(study, "laptop")
    study.simulate(observer=observer, jobs=1)
    assert not reserved_names(study)
    if os.name == "nt":
        return
    (folder,) = study.folder.glob("*/*/_Con")
    folder.rename(folder.with_name("Con"))  # as a release stored it
    stored = snapshot(study.folder)
    study.simulate(observer=observer, jobs=1)
    assert snapshot(study.folder) == stored
    laptop.merge(study.folder)
    assert list(laptop.runs()["state"]) == ["done"]
    assert not reserved_names(laptop)
    assert laptop.merge(study.folder).empty


def test_a_backslash_in_double_quotes_is_refused(study, cli):
    (study.folder / "rig.toml").write_text(r'backup_folder = "D:\backup"')
    code, _, err = cli("check", study.folder)
    assert code == 2
    assert "single quotes" in err


def backup_finding(folder, study):
    needs = Needs.of_courses([settings_of("keyboard").examples[0].course])
    return check_settings(RigSettings(backup_folder=folder), needs, study)[-1]


def test_check_finds_a_backup_folder_under_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "drive").mkdir()
    assert "cannot be written" not in backup_finding("~/drive", tmp_path).detail
    assert not list((tmp_path / "drive").iterdir())


def test_check_tries_a_folder_that_denies_writes_once(tmp_path):
    with (
        mock.patch("os.open", side_effect=PermissionError(13, "Access is denied")) as attempts,
        mock.patch("tempfile._os", types.SimpleNamespace(**vars(os) | {"name": "nt"})),
    ):
        assert "Access is denied" in backup_finding(".", tmp_path).detail
    assert attempts.call_count == 2  # the study's folder, and the backup's


@pytest.mark.parametrize(("name", "index"), [("head", 2), ("Headphones MME", 0)])
def test_a_sound_device_that_each_host_api_lists(monkeypatch, name, index):
    try:
        import sounddevice
    except (ImportError, OSError):
        lacking("needs sounddevice and PortAudio")
    apis = [{"name": api} for api in ("MME", "Windows DirectSound", "Windows WASAPI")]
    devices = [{"name": "Headphones (USB)", "hostapi": api, "max_output_channels": 2} for api in range(3)]
    find = sounddevice._get_device_id  # noqa: SLF001  # its own matching of names

    def query_devices(device=None, kind=None):
        return devices if device is None else devices[find(device, kind, raise_on_error=True)]

    monkeypatch.setattr(sounddevice, "query_hostapis", lambda api=None: apis if api is None else apis[api])
    monkeypatch.setattr(sounddevice, "query_devices", query_devices)
    with mock.patch("sounddevice.OutputStream", return_value=mock.Mock(samplerate=8000)) as stream:
        Loudspeaker(SoundSettings(device=name), 0.1)
    assert query_devices(stream.call_args.kwargs["device"], "output") is devices[index]


@pytest.mark.parametrize(
    ("system", "version", "says"),
    [
        ("win32", (3, 12), "Make an environment with Python 3.11"),
        ("darwin", (3, 13), "Make an environment with Python 3.12"),
        ("darwin", (3, 12), "In your copy"),
    ],
)
def test_where_psychopy_has_no_build_the_booth_names_a_python_that_has(monkeypatch, system, version, says):
    monkeypatch.setattr("vplab_core.errors.sys", types.SimpleNamespace(platform=system, version_info=version))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(UserError, match=says):
        require_extra("booth")


def test_redirected_output_keeps_a_name_that_its_code_page_lacks(study, cli, monkeypatch):
    study.enroll("p1")
    study.exclude("p1", reason="moved to Łódź")
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    with mock.patch("sys.stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)) as file:
        cli("status", study.folder)
        assert "Łódź".encode() in file.buffer.getvalue()


def test_a_script_whose_output_is_redirected_goes_on_past_such_a_name(tmp_path):
    with io.TextIOWrapper(io.BytesIO(), "cp1252") as file:
        Study.init(tmp_path / "Łódź", preset="keyboard", output=file).preview()
        assert b"?\xf3d?" in file.buffer.getvalue()
