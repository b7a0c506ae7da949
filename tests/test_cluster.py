"""A real Dask scheduler and two worker processes on loopback, which share no store with us."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import pytest
from conftest import QUICK_FLAGS, hashes, quick_study
from datafiles import digits
from distributed import Client
from test_processes import assert_each_seed_is_as_alone, keeping_state  # noqa: F401

from digitlab.errors import InputError
from digitlab.running.executors import cluster
from digitlab.running.trainer import Update
from digitlab.store import Store


class Cluster:
    """The tests share one cluster, and `restore` replaces what the last of them killed."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.address, self.scheduler, self.workers = None, None, []

    def start(self, *arguments):
        local = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file=scheduler.json"],
            env=os.environ | {"DIGITLAB_HOME": str(self.folder / "elsewhere")},
            stderr=subprocess.DEVNULL,
            cwd=self.folder,
        )
        self.processes.append(process)
        return process

    def start_worker(self):
        return self.start("worker", "--nthreads=1", "--no-nanny")

    def restore(self):
        announcement = self.folder / "scheduler.json"
        if self.scheduler is None or self.scheduler.poll() is not None:
            self.close()
            announcement.unlink(missing_ok=True)
            self.scheduler = self.start("scheduler", "--port=0")
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        self.workers += [self.start_worker() for _ in range(2 - len(self.workers))]
        for _ in range(600):
            if announcement.exists() and announcement.stat().st_size:
                break
            time.sleep(0.1)
        self.address = json.loads(announcement.read_text())["address"]
        self.wait_for_workers(2)

    def wait_for_workers(self, count):
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=60)

    def close(self):
        for process in self.processes:
            end(process)


def end(process):
    process.kill()
    process.wait()


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"))) as started:
        yield started


@pytest.fixture
def dask(shared_cluster):
    shared_cluster.restore()
    return shared_cluster


def test_a_cluster_matches_this_machine_even_when_a_worker_dies(dask):
    address, workers = dask.address, dask.workers
    options = {"plan": "order", "seeds": 2, "epochs": 30, "fresh": True}
    local, remote = quick_study(**options), quick_study(scheduler=address, **options)
    assert (hashes(remote), remote.verdicts) == (hashes(local), local.verdicts)

    def kill_a_worker(event):
        if isinstance(event, Update):
            workers[0].kill()

    survived = quick_study(scheduler=address, on_event=kill_a_worker, **options)
    assert workers[0].poll() is not None
    assert (survived.status, hashes(survived)) == ("completed", hashes(local))
    assert not (dask.folder / "elsewhere").exists()


def test_a_study_of_several_data_sets_matches_this_machine(dask):
    images, labels = digits(1000)
    signals = images[:, 14] / 100 - 1, labels
    options = {"vary": {"data": ["mnist", (images, labels), signals], "dropout": [0, 0.2]}}
    options |= {"test_images": 100, "seeds": 2, "fresh": True}
    local, remote = quick_study(**options), quick_study(scheduler=dask.address, **options)
    assert (hashes(remote), remote.verdicts) == (hashes(local), local.verdicts)
    assert len(set(hashes(remote))) == 12


def test_tuning_and_automatic_seeds_match_this_machine(dask, tmp_path):
    (tmp_path / "mine.py").write_text("from torch.nn.functional import multi_margin_loss as hinge")
    configurations = {"usual": {"lr": 0.1}, "smooth": {"label_smoothing": 0.3}}
    configurations["hinge"] = {"loss": f"{tmp_path}/mine.py:hinge", "lr": 0.1}
    options = {
        "configurations": configurations,
        "tune": "lr=0.01..1",
        "max_seeds": 6,
        "fresh": True,
    }
    local = quick_study(**options, threads=1)
    remote = quick_study(scheduler=dask.address, **options, threads=1)
    assert (hashes(remote), remote.verdicts) == (hashes(local), local.verdicts)


def test_an_unlike_worker_is_passed_over(dask, tmp_path, request):
    (tmp_path / "old_cpu.py").write_text(
        "from digitlab.engines import kernel\nkernel.instruction_sets = lambda: ['sse2']"
    )
    unlike = dask.start("worker", "--nthreads=4", "--no-nanny", f"--preload={tmp_path}/old_cpu.py")
    request.addfinalizer(lambda: end(unlike))
    dask.wait_for_workers(3)
    options = {"plan": "order", "fresh": True}
    assert hashes(quick_study(scheduler=dask.address, **options)) == hashes(quick_study(**options))


def test_every_worker_may_be_replaced_while_training_on_a_users_data(dask):
    originals = dask.workers.copy()

    def replace_the_workers(event):
        while isinstance(event, Update) and originals:
            end(originals.pop())
            dask.workers.append(dask.start_worker())

    options = {"data": digits(1200), "test_images": "all", "plan": "order", "fresh": True}
    remote = quick_study(scheduler=dask.address, on_event=replace_the_workers, **options)
    assert (remote.status, hashes(remote)) == ("completed", hashes(quick_study(**options)))


def test_an_unreachable_scheduler_gets_one_line(command, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "nonsense://x"):
            status, _, err = command("study", "--scheduler", address, *QUICK_FLAGS)
            assert (status, err.count("\n")) == (2, 1)
            assert "cannot be reached" in err


@pytest.mark.parametrize("cause", ["it has no workers left", "the scheduler is gone"])
def test_a_cluster_that_vanishes_fails_the_remaining_runs(dask, cause, monkeypatch):
    address, workers, scheduler = dask.address, dask.workers, dask.scheduler
    monkeypatch.setattr(cluster, "WAIT_FOR_WORKER_SECONDS", 1)

    def vanish(event):
        for process in ([scheduler] if "scheduler" in cause else workers) * isinstance(
            event, Update
        ):
            end(process)

    study = quick_study(plan="subsets", epochs=30, scheduler=address, on_event=vanish)
    assert study.status == "failed"
    assert study.runs[-1].message == f"Failed on the cluster: {cause}."


def test_each_run_on_a_worker_starts_from_the_code_as_it_was(dask, keeping_state):  # noqa: F811
    options = {"scheduler": dask.address, "seeds": 4}
    assert_each_seed_is_as_alone(keeping_state, "all_at_once", is_named=True, **options)


def test_code_that_cannot_be_sent_is_refused_before_anything_is_stored(dask, tmp_path):
    with (tmp_path / "log").open("w") as log, pytest.raises(InputError, match="the open file"):
        quick_study(scheduler=dask.address, track=lambda *_: log.write("scored"))
    assert Store().runs().found == []
    assert not (Store().root / "studies").exists()
