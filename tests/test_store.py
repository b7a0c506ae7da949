import errno
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from conftest import QUICK, QUICK_FLAGS, quick, spawn

import digitlab
from digitlab.errors import InputError, StoreError
from digitlab.store import Store


@pytest.mark.quick
def test_a_run_is_found_by_id_prefix_or_latest():
    first, second = quick(), quick(seed=1)
    assert digitlab.load(first.id).record == first.record
    assert digitlab.load(first.id[:7].upper()).id == first.id
    assert digitlab.load("latest").id == second.id
    assert [run.id for run in digitlab.runs()] == [second.id, first.id]
    assert digitlab.delete(second.id) == [second.id]
    assert digitlab.load("latest").id == first.id


@pytest.mark.parametrize("name", ["", "..", "../runs", "*", "zzz"])
def test_only_ids_are_ids(name):
    quick()
    with pytest.raises(InputError, match="no ID begins"):
        digitlab.delete(name)


def test_an_ambiguous_prefix_deletes_nothing(home):
    for name in ("abcd000001", "abcd000002"):
        (home / "runs" / name).mkdir(parents=True)
        (home / "runs" / name / "run.json").touch()
    with pytest.raises(InputError, match="abcd000001, abcd000002"):
        digitlab.delete("abcd")
    assert len(list((home / "runs").iterdir())) == 2


@pytest.mark.parametrize("name", ["run.json", "final.npz", "test.npz"])
@pytest.mark.parametrize(
    "harm", [lambda p: p.unlink(), lambda p: p.write_bytes(p.read_bytes()[:99])]
)
@pytest.mark.quick
def test_a_damaged_run_is_named_and_hides_no_other(name, harm):
    good, bad = quick(), quick()
    harm(bad.folder / name)
    with pytest.warns(UserWarning, match=f"{bad.id} is damaged"):
        assert [run.id for run in digitlab.runs()] == [good.id]
    digitlab.delete(bad.id)
    assert Store().runs().problems == []


@pytest.mark.quick
def test_altered_weights_are_noticed():
    run = quick()
    content = bytearray((run.folder / "selected.npz").read_bytes())
    content[5000] ^= 1
    (run.folder / "selected.npz").write_bytes(content)
    with pytest.raises(StoreError, match="damaged"):
        run.evaluate()


def test_a_newer_format_asks_for_an_upgrade():
    run = quick()
    (run.folder / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(StoreError, match="upgrade"):
        digitlab.load(run.id)


def test_a_full_disk_leaves_nothing_half_written(home, monkeypatch):
    kept = quick()

    def no_space(file, array, **options):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(np.lib.format, "write_array", no_space)
    monkeypatch.setattr("tempfile.tempdir", str(home.parent))
    with pytest.raises(StoreError, match=r"could not be saved.*No space left"):
        quick()
    assert {path.parent for path in home.rglob("*.npz")} == {kept.folder}
    assert digitlab.load("latest").status == "stopped"
    assert kept.evaluate().accuracy == kept.test.selected.accuracy


def test_a_store_that_cannot_be_written_is_refused_before_training(home):
    home.write_text("a file, not a folder")
    events = []
    with pytest.raises(StoreError, match="DIGITLAB_HOME"):
        quick(on_event=events.append)
    assert not events


def test_kill_while_saving_leaves_no_run():
    kept = quick()
    die_mid_write = "os.fsync = lambda _: os.kill(os.getpid(), 9)"
    script = f"import os, digitlab; {die_mid_write}; digitlab.train(**{QUICK})"
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    found, unreadable = Store().runs()
    assert ([run.record.id for run in found], unreadable) == ([kept.id], {})


def test_processes_writing_at_once_give_equal_whole_runs():
    processes = [spawn("train", "--json", *QUICK_FLAGS) for _ in range(3)]
    printed = [json.loads(process.communicate()[0]) for process in processes]
    assert {run.id for run in digitlab.runs()} == {run["id"] for run in printed}
    assert len({run["weights_sha256"] for run in printed}) == 1
    assert len({run.evaluate().loss for run in digitlab.runs()}) == 1


def test_latest_never_falls_back_past_a_damaged_run():
    older, newest = quick(), quick(seed=1)
    (newest.folder / "run.json").write_text("{")
    with pytest.raises(StoreError, match=newest.id):
        digitlab.load("latest")
    assert digitlab.delete("latest") == [newest.id]
    assert digitlab.load(older).id == older.id


@pytest.mark.parametrize(
    "edit", [{"history": []}, {"test": None}, {"created": "2026-01-01T00:00:00"}, {"id": "x"}]
)
def test_a_record_at_odds_with_itself_is_damaged(edit):
    path = quick().folder / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    assert len(Store().runs().problems) == 1


def test_another_runs_weights_are_noticed():
    run, other = quick(), quick(seed=1)
    (other.folder / "selected.npz").replace(run.folder / "selected.npz")
    with pytest.raises(StoreError, match="not the weights"):
        run.evaluate()


def test_a_folder_that_is_briefly_held_open_is_still_saved(monkeypatch):
    rename, refusals = os.replace, [PermissionError(), PermissionError()]

    def held(*paths):
        if refusals:
            raise refusals.pop()
        rename(*paths)

    monkeypatch.setattr(os, "replace", held)
    assert digitlab.load(quick().id).status == "completed"
    assert not refusals


def test_what_a_newer_version_wrote_is_never_advised_for_deletion():
    path = quick().folder / "run.json"
    record = json.loads(path.read_text())
    record["versions"]["digitlab"] = "0.10.0"
    path.write_text(json.dumps(record | {"status": "paused"}))
    (problem,) = Store().runs().problems
    assert ("upgrade" in problem, "delete" in problem) == (True, False)
