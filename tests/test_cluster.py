"""A real Dask scheduler and two worker processes on loopback, which share no store with us."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import pytest
from conftest import QUICK_FLAGS, hashes, quick_study
from datafiles import digits
from distributed import Client

from digitlab.running.executors import cluster
from digitlab.running.trainer import Update


class Cluster(NamedTuple):
    address: str
    workers: list
    scheduler: subprocess.Popen
    start: Callable


@pytest.fixture
def dask(tmp_path):
    processes, announcement = [], tmp_path / "scheduler.json"

    def start(*arguments):
        env = os.environ | {"DIGITLAB_HOME": str(tmp_path / "elsewhere")}
        local = (
            "--host=127.0.0.1",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
            f"--scheduler-file={announcement}",
        )
        command = [sys.executable, "-m", "dask", *arguments, *local]
        processes.append(
            subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL, cwd=tmp_path)
        )

    try:
        start("scheduler", "--port=0")
        for _ in range(2):
            start("worker", "--nthreads=1", "--no-nanny")
        for _ in range(600):
            if announcement.exists() and announcement.stat().st_size:
                break
            time.sleep(0.1)
        address = json.loads(announcement.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield Cluster(address, processes[1:], processes[0], start)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_matches_this_machine_even_when_a_worker_dies(dask, tmp_path):
    address, workers, *_ = dask
    options = {"plan": "order", "seeds": 2, "epochs": 30, "fresh": True}
    local, remote = quick_study(**options), quick_study(scheduler=address, **options)
    assert (hashes(remote), remote.verdicts) == (hashes(local), local.verdicts)

    def kill_a_worker(event):
        if isinstance(event, Update):
            workers[0].kill()

    survived = quick_study(scheduler=address, on_event=kill_a_worker, **options)
    assert workers[0].poll() is not None
    assert (survived.status, hashes(survived)) == ("completed", hashes(local))
    assert not (tmp_path / "elsewhere").exists()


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


def test_an_unlike_worker_is_passed_over(dask, tmp_path):
    (tmp_path / "old_cpu.py").write_text(
        "from digitlab.engines import kernel\nkernel.instruction_sets = lambda: ['sse2']"
    )
    dask.start("worker", "--nthreads=4", "--no-nanny", f"--preload={tmp_path / 'old_cpu.py'}")
    with Client(dask.address, set_as_default=False) as client:
        client.wait_for_workers(3, timeout=60)
    options = {"plan": "order", "fresh": True}
    assert hashes(quick_study(scheduler=dask.address, **options)) == hashes(quick_study(**options))


def test_every_worker_may_be_replaced_while_training_on_a_users_data(dask):
    def replace_the_workers(event):
        while isinstance(event, Update) and dask.workers:
            dask.workers.pop().kill()
            dask.start("worker", "--nthreads=1", "--no-nanny")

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


@pytest.mark.parametrize("cause", ["the scheduler is gone", "it has no workers left"])
def test_a_cluster_that_vanishes_fails_the_remaining_runs(dask, cause, monkeypatch):
    address, workers, scheduler, _ = dask
    monkeypatch.setattr(cluster, "WAIT_FOR_WORKER_SECONDS", 1)

    def vanish(event):
        for process in ([scheduler] if "scheduler" in cause else workers) * isinstance(
            event, Update
        ):
            process.kill()

    study = quick_study(plan="subsets", epochs=30, scheduler=address, on_event=vanish)
    assert study.status == "failed"
    assert study.runs[-1].message == f"Failed on the cluster: {cause}."
