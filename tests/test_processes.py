"""A study of the user's code, shared with another process."""

import io
import os
import pickle
import random
import signal
import threading

import numpy as np
import own_losses
import pytest
from conftest import hashes, quick_study
from datafiles import digits
from own_losses import leaving_traces

import digitlab
from digitlab.running.executors import LocalExecutor, processes
from digitlab.running.trainer import Update
from digitlab.training.copying import CodePickler
from digitlab.training.observers import Progress


@pytest.fixture(scope="module")
def worker():
    """One process for all the tests, since starting it takes seconds."""
    yield (shared := processes.Worker())
    shared.close()


@pytest.fixture(autouse=True)
def ready(worker, monkeypatch):
    def with_the_worker(executor, *arguments, original=LocalExecutor.__init__):
        original(executor, *arguments)
        executor._workers.append(worker)

    monkeypatch.setattr(processes, "WORTHWHILE_SECONDS", 0)
    monkeypatch.setattr(LocalExecutor, "__init__", with_the_worker)
    monkeypatch.setattr(LocalExecutor, "close", lambda _: None)
    assert worker.wait_until_ready(lambda: False)


def test_any_number_of_jobs_gives_the_same_weights(tmp_path):
    options = {"loss": leaving_traces(tmp_path), "data": digits(1200), "test_images": None}
    alone, shared = (quick_study(**options, seeds=4, jobs=jobs) for jobs in (1, 2))
    assert (hashes(shared), len(set(hashes(shared)))) == (hashes(alone), 4)
    assert len(list(tmp_path.glob("[0-9]*"))) == 2


def test_a_stop_reaches_the_other_process_and_its_run_resumes(tmp_path):
    loss, training = leaving_traces(tmp_path), set()
    options = {"loss": loss, "seeds": 2, "epochs": 20}

    def press(event):
        if isinstance(event, Update) and isinstance(event.event, Progress) and event.event.step:
            training.add(event.run)
            if len(training) == 2 and not training.add("pressed"):
                signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        quick_study(**options, jobs=2, on_event=press)
    assert digitlab.load().status == "stopped"
    assert hashes(digitlab.resume(code=loss, jobs=2)) == hashes(quick_study(**options, jobs=1))


def test_code_that_cannot_travel_or_would_differ_there_stays_here(monkeypatch):
    losses = own_losses.holding(threading.Lock()), own_losses.doubled_in(os.getpid())
    for loss in (*losses, own_losses.scaled_in_short_batches):
        monkeypatch.setattr(own_losses, "LATE_SCALE", 1 if loss in losses else 3)
        alone, shared = (quick_study(loss=loss, seeds=3, jobs=jobs) for jobs in (1, 2))
        assert (shared.status, hashes(shared)) == ("completed", hashes(alone))


def test_a_process_that_dies_fails_its_run_alone(monkeypatch):
    fatal = own_losses.fatal_outside(os.getpid())
    monkeypatch.setattr(processes, "WORTHWHILE_SECONDS", 600)
    runs = quick_study(loss=fatal, seeds=3, jobs=2).runs
    assert sorted(run.status for run in runs) == ["completed", "completed", "failed"]
    assert any("its process died" in (run.message or "") for run in runs)


def test_code_that_is_sent_away_draws_from_the_generators_there():
    CodePickler(file := io.BytesIO()).dump((np.random.rand, random.random))
    from_numpy, from_python = pickle.loads(file.getvalue())
    assert from_numpy.__self__ is np.random.rand.__self__
    assert from_python.__self__ is random.random.__self__
