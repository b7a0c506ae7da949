"""Leases, as other processes and other machines see them."""

import contextlib
import errno
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from conftest import quick, quick_study

import digitlab
from digitlab.errors import InputError
from digitlab.store import Store, locks

pytestmark = pytest.mark.timeout(60)
START = """
import os, sys, time
from digitlab.store import Store, locks
root, locks.RENEWAL_SECONDS = Store().root, 0.02
"""
ELSEWHERE = "locks._machine = lambda: 'another'\n"
HOLD = """
with locks.exclusive(root):
    (claim := locks.training(root, "{}")).__enter__()
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def store(home):
    home.mkdir()


@contextlib.contextmanager
def running(script):
    """Run a script in another process, from when it prints a line until the block ends."""
    command = [sys.executable, "-c", START + script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def refuse(*_, **__):
    raise OSError(errno.EROFS, os.strerror(errno.EROFS))


def test_a_study_cannot_be_deleted_until_it_ends():
    def try_to_delete(_):
        if training := Store().in_training():
            with pytest.raises(InputError, match="is training"):
                digitlab.delete(*training)
            guarded.update(training)

    guarded = set()
    study = quick_study(seeds=2, on_event=try_to_delete)
    assert (study.status, guarded) == ("completed", {study.id})
    assert len(digitlab.delete(study.id)) == 3


def test_a_second_machine_spares_a_run_until_its_lease_expires(home, monkeypatch):
    run = quick()
    # With NFS mounted nolock, another machine is granted every file lock.
    monkeypatch.setattr("fcntl.flock", lambda *_: None)
    with running(ELSEWHERE + HOLD.format(run.id)):
        with pytest.raises(InputError, match="is training"):
            digitlab.delete(run.id)
        with pytest.raises(InputError, match="training already"), locks.training(home, run.id):
            pass
    with monkeypatch.context() as fast_clock:
        fast_clock.setattr(time, "time", lambda now=time.time: now() + 3600)
        assert Store().in_training() == {run.id}
    os.utime(next(home.rglob("*.lease")), (0, 0))
    assert digitlab.delete(run.id) == [run.id]


def test_a_lease_is_renewed_and_comes_back_after_a_sleep(home):
    with running(ELSEWHERE + HOLD.format("abc")):
        (lease,) = home.rglob("*.lease")
        os.utime(lease, (0, 0))
        wait_until(lambda: lease.stat().st_mtime > 0)
        lease.unlink()
        wait_until(lambda: Store().in_training() == {"abc"})


@pytest.mark.parametrize("system", [sys.platform, "one that needs psutil"])
def test_on_this_machine_a_lease_lasts_as_long_as_its_process(home, monkeypatch, system):
    asleep = f"import psutil; sys.platform, locks.RENEWAL_SECONDS = {system!r}, 999"
    with running(asleep + HOLD.format("abc")) as process:
        monkeypatch.setattr(sys, "platform", system)
        (lease,) = home.rglob("*.lease")
        os.utime(lease, (0, 0))
        reused_pid = lease.name.replace("abc", "def", 1).replace(f".{process.pid}.", ".1.")
        lease.with_name(reused_pid).touch()
        assert Store().in_training() == {"abc"}
        process.kill()
        wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE)
        assert Store().in_training() == set()


def test_a_process_killed_with_the_store_locked_holds_nothing(home):
    with running("with locks.exclusive(root): print(flush=True); sys.stdin.read()"):
        assert list(home.rglob("*.lease"))
    assert quick().status == "completed"
    assert not list(home.rglob("*.lease"))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has namespaces.")
def test_a_container_with_the_same_host_name_is_another_machine():
    own_namespace = "import pathlib; pathlib.Path.readlink = lambda _: 'pid:[1]'"
    with running(own_namespace + HOLD.format("abc")):
        pass
    assert Store().in_training() == {"abc"}  # That its pid is unknown here proves nothing.


def test_a_forked_child_has_only_its_own_leases(home):
    script = """
with locks.exclusive(root), locks.training(root, "parent"):
    if os.fork():
        time.sleep(0.3)
        (root / "parent-was-inside").touch()
        os._exit(0)
assert list(root.rglob("parent.*.lease"))
with locks.exclusive(root), locks.training(root, "child"):
    assert (root / "parent-was-inside").exists()
    print(flush=True)
    sys.stdin.read()
"""
    with running(script):
        assert Store().in_training() == {"child"}
        (lease,) = home.rglob("child.*")
        for _ in range(2):
            os.utime(lease, (0, 0))
            wait_until(lambda: lease.stat().st_mtime > 0)
        assert not list(home.rglob("parent.*"))


def test_a_read_only_store_tells_the_live_from_the_dead(home, monkeypatch):
    with running(HOLD.format("dead")), running(ELSEWHERE + HOLD.format("live")):
        pass
    monkeypatch.setattr(Path, "touch", refuse)
    monkeypatch.setattr(Path, "unlink", refuse)
    assert Store().in_training() == {"live"}


def test_a_lease_that_could_not_be_removed_at_once_is_removed_later(home):
    script = """
from unittest import mock
with mock.patch("pathlib.Path.unlink", side_effect=PermissionError), locks.exclusive(root):
    pass
print(flush=True)
sys.stdin.read()
"""
    with running(script):
        wait_until(lambda: not list(home.rglob("*.lease")))


def test_other_files_among_the_leases_hold_nothing(home):
    run = quick()
    for name in (f"{run.id}.training", "store", "store.lease"):
        (home / locks.FOLDER / name).touch()
    assert digitlab.delete(run.id) == [run.id]


def test_many_threads_and_processes_take_turns(home):
    script = """
from concurrent.futures import ThreadPoolExecutor
def add_one(_):
    with locks.exclusive(root), locks.exclusive(root):
        (root / "count").write_text(str(int((root / "count").read_text()) + 1))
print(flush=True)
sys.stdin.readline()
list(ThreadPoolExecutor(8).map(add_one, range(100)))
"""
    (home / "count").write_text("0")
    with running(script) as a, running(script) as b, running(ELSEWHERE + script) as c:
        for process in (a, b, c):
            process.stdin.close()
        assert [process.wait() for process in (a, b, c)] == [0, 0, 0]
    assert (home / "count").read_text() == "300"
