"""Each run of the user's code has a process of its own: a fork, or a fresh one as on Windows."""

import contextlib
import csv
import dataclasses
import gzip
import logging
import multiprocessing
import os
import select
import signal
import sqlite3
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import h5py
import numpy as np
import psutil
import pytest
import torch
from conftest import hashes, quick, quick_study
from datafiles import digits
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

import digitlab
from digitlab.running.isolation import forking
from digitlab.running.isolation.process import can_fork
from digitlab.running.resuming import check_code_is_unchanged
from digitlab.running.trainer import Update
from digitlab.running.user_objects import UserObjects
from digitlab.store import Store, resume_file
from digitlab.training.code import Code
from digitlab.training.observers import Progress

KEEPING_STATE = """
import functools

import numpy as np
from numpy.random import rand
from torch.nn.functional import cross_entropy

import kept_helper


def faded(logits, labels, step):
    return cross_entropy(logits, labels, label_smoothing=0.9 * (4 < step < 9))


class Counting:
    _steps = 0

    def __call__(self, logits, labels):
        Counting._steps += 1
        return faded(logits, labels, self._steps)


counting, random, history = Counting(), np.random.default_rng(0), []


def noisy(logits, labels):
    return cross_entropy(logits, labels) * random.random() * rand()


@functools.cache
def first_draw():
    return rand()


def cached(logits, labels):
    return cross_entropy(logits, labels) * first_draw()


def by_its_log(logits, labels):
    history.append(logits.detach().topk(3, dim=0))
    return faded(logits, labels, len(history))


def by_a_module(logits, labels):
    kept_helper.steps += 1
    return faded(logits, labels, kept_helper.steps)


def late(logits, labels):
    global scale
    scale /= 1 + (len(labels) < 60 or len(history) == 7)
    history.append(0)
    return cross_entropy(logits, labels) * scale


def closed_over(steps=0):
    def loss(logits, labels):
        nonlocal steps
        return faded(logits, labels, steps := steps + 1)

    return loss


in_a_closure, scale = closed_over(), 1.0


def by_an_inner_import(logits, labels):
    import kept_helper as again

    return faded(logits, labels, again.count() + kept_helper.steps)


def all_at_once(logits, labels):
    parts = counting, noisy, cached, by_a_module, late, in_a_closure, by_an_inner_import
    return sum(each(logits, labels) for each in parts) / len(parts)


def calls(model, images, labels):
    history.append(0)
    return len(history) + np.random.rand()
"""
HELPER = """
steps = 0


def count():
    global steps
    steps += 1
    return steps
"""


@pytest.fixture
def keeping_state(tmp_path, monkeypatch):
    (tmp_path / "kept_helper.py").write_text(HELPER)
    (tmp_path / "kept.py").write_text(KEEPING_STATE)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "kept.py"
    for name in ("kept", "kept_helper"):
        sys.modules.pop(name, None)


def test_a_measure_remembers_only_its_own_run_and_draws_alike_for_each(keeping_state):
    calls = f"{keeping_state}:calls"
    study = quick_study(vary={"dropout": [0, 0.1]}, seeds=2, track=calls, measure=calls)
    draw = np.random.RandomState(0).rand()
    for run in study.runs:
        assert [row["calls"] for row in run.history] == [1 + draw, 2 + draw]
    assert study.verdicts[0].scores == (1 + draw, 1 + draw)


@pytest.fixture
def fresh(monkeypatch):
    monkeypatch.setenv("DIGITLAB_FORK", "0")


def assert_each_seed_is_as_alone(file, name, is_named, **options):
    def loss():
        for module in ("kept", "kept_helper"):
            sys.modules.pop(module, None)
        import_module("kept_helper").steps = 2  # as a script may set it
        return f"{file}:{name}" if is_named else getattr(import_module("kept"), name)

    study = quick_study(**{"seeds": 2} | options, loss=loss(), batch_size=60)
    assert sys.modules["kept_helper"].steps == 2
    alone = quick(loss=loss(), seed=len(study.runs) - 1, threads=1, batch_size=60)
    assert hashes(study)[-1] == alone.weights_sha256
    assert alone.history[0].objective != alone.history[0].batch_loss


@pytest.mark.parametrize(("is_named", "jobs"), [(True, 1), (False, 2)])
@pytest.mark.parametrize(
    "name", ["counting", "noisy", "cached", "by_its_log", "by_a_module", "late", "in_a_closure"]
)
def test_each_forked_run_gives_what_its_seed_gives_alone(name, is_named, jobs, keeping_state):
    assert_each_seed_is_as_alone(keeping_state, name, is_named, jobs=jobs)


@pytest.mark.parametrize("is_named", [True, False])
def test_each_fresh_run_gives_what_its_seed_gives_alone(is_named, keeping_state, fresh):
    assert_each_seed_is_as_alone(keeping_state, "all_at_once", is_named)


def test_a_single_run_trains_with_the_very_objects_and_a_study_leaves_them_alone():
    log, counts = [], (count for count in range(1, 10**6))

    def loss(logits, labels):
        log.append(len(labels))
        return cross_entropy(logits, labels) / next(counts)

    study = quick_study(loss=loss, seeds=2)
    assert log == []
    run = quick(loss=loss, seed=1, threads=1)
    assert (len(log), run.weights_sha256) == (run.spec.total_steps, hashes(study)[1])


def test_code_that_cannot_be_sent_is_refused_before_anything_trains(fresh, tmp_path):
    with (tmp_path / "losses.csv").open("w") as log:

        def loss(logits, labels):
            print(len(labels), file=log)
            return cross_entropy(logits, labels)

        with pytest.raises(digitlab.InputError, match=r"holds the open file .*losses\.csv"):
            quick_study(loss=loss)
        lock = threading.Lock()
        with pytest.raises(digitlab.InputError, match=r"cannot be sent.*lock"):
            quick_study(measure=lambda *_: lock.locked())
        assert digitlab.runs() == []
        assert quick(loss=loss).status == "completed"


def test_a_forked_run_s_files_keep_every_line(tmp_path):
    with (tmp_path / "log").open("w") as log:
        log.write("header\n")

        def loss(logits, labels):
            log.write(f"{os.getpid()}\n")
            return cross_entropy(logits, labels)

        study = quick_study(loss=loss, seeds=3, jobs=2)
    header, *lines = (tmp_path / "log").read_text().splitlines()
    counts = sorted(np.unique(lines, return_counts=True)[1].tolist())
    assert (header, counts) == ("header", [study.runs[0].spec.total_steps] * 3)


@pytest.mark.parametrize("forks", ["1", "0"])
def test_what_the_code_prints_and_logs_arrives_here(forks, monkeypatch, capsys, caplog):
    monkeypatch.setenv("DIGITLAB_FORK", forks)
    caplog.set_level(logging.INFO, "mine")

    def measure(model, images, labels):
        print("printed é")
        logging.getLogger("mine").info("logged %d", len(labels))
        logging.getLogger("mine").debug("hidden")
        return 1

    run = quick_study(track=measure, seeds=2, data=digits(1200), test_images=None).runs[0]
    assert capsys.readouterr().out.count("printed é\n") == 4
    assert caplog.messages == [f"logged {run.spec.validation_images}"] * 4


def test_a_process_that_dies_fails_its_run_alone():
    def fatal(logits, labels):
        if torch.initial_seed() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return cross_entropy(logits, labels)

    runs = quick_study(loss=fatal, seeds=3, jobs=1).runs
    assert [run.status for run in runs] == ["completed", "failed", "completed"]
    assert "its process died" in runs[1].message


def plain(logits, labels):
    return cross_entropy(logits, labels)


def test_two_threads_work_after_this_process_has_used_them():
    options = {"loss": plain, "threads": 2, "widths": [512, 512], "preset": "classic"}
    assert [quick(**options).weights_sha256] == hashes(quick_study(**options, seeds=1))


def status_of_a_study(_):
    return quick_study(loss=plain, seeds=2, jobs=2).status


def test_a_study_works_inside_a_daemonic_process():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(status_of_a_study, [0]) == ["completed"]


@pytest.mark.parametrize("keeps_state", [False, True])
def test_a_stop_reaches_each_process_and_only_stateless_runs_go_on_from_there(keeps_state):
    training, steps = set(), []

    def loss(logits, labels):
        steps.extend([0] * keeps_state)
        return cross_entropy(logits, labels) / (1 + (len(steps) > 500))

    def press(event):
        if isinstance(event, Update) and isinstance(event.event, Progress) and event.event.step:
            training.add(event.run)
            if len(training) == 2 and not training.add("pressed"):
                signal.raise_signal(signal.SIGINT)

    options = {"loss": loss, "seeds": 2, "epochs": 80}
    with pytest.raises(KeyboardInterrupt):
        quick_study(**options, jobs=2, on_event=press)
    assert digitlab.load().status == "stopped"
    assert any(resume_file.read(run.folder) for run in Store().runs().found) != keeps_state
    assert hashes(digitlab.resume(code=loss, jobs=2)) == hashes(quick_study(**options, jobs=1))


def test_a_schedule_never_overwrites_an_optimiser_s_own():
    def warm(model, lr):
        optimizer = torch.optim.Adam(model.parameters(), lr)
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 0.01, total_iters=5)
        optimizer.register_step_post_hook(lambda *_: scheduler.step())
        return optimizer

    with pytest.raises(digitlab.InputError, match="schedule would overwrite"):
        quick_study(optimizer=warm, lr=0.003, schedule="one-cycle")
    assert quick(optimizer=warm, lr=0.003).test.selected.accuracy > 0.5


def reused_id(loss):
    return quick_study(loss=loss, seeds=1, epochs=1, code_version="1").runs[0].id


@pytest.mark.parametrize("is_named", [True, False])
def test_a_run_is_not_reused_once_a_script_changes_a_module_s_value(keeping_state, is_named):
    helper = import_module("kept_helper")
    loss = f"{keeping_state}:by_a_module" if is_named else import_module("kept").by_a_module
    helper.choices = [np.random.default_rng(0), np.random.default_rng(1)]
    helper.current = helper.choices[0]
    ids = [reused_id(loss)]
    assert reused_id(loss) == ids[0]
    for name, value in [("steps", 5), ("current", helper.choices[1]), ("lock", threading.Lock())]:
        setattr(helper, name, value)
        ids.append(reused_id(loss))
    assert len({*ids, reused_id(loss)}) == 5


def test_a_run_is_not_reused_once_a_closure_from_another_module_changes(keeping_state):
    def calling(inner):
        return lambda logits, labels: inner(logits, labels)

    ids = [reused_id(calling(import_module("kept").closed_over(steps))) for steps in (0, 0, 5)]
    assert ids[0] == ids[1] != ids[2]


def test_a_run_is_not_resumed_once_a_module_s_value_has_changed(keeping_state):
    loss = f"{keeping_state}:by_a_module"
    record = quick_study(loss=loss, seeds=1).runs[0].record
    check_code_is_unchanged(record, UserObjects(Store()))
    import_module("kept_helper").steps = 5
    with pytest.raises(digitlab.InputError, match="a value in the module kept_helper"):
        check_code_is_unchanged(record, UserObjects(Store()))


@pytest.mark.parametrize("slots", [False, True])
def test_a_loss_that_reads_a_dataclass_is_reused_until_that_changes(slots):
    @dataclasses.dataclass(slots=slots)
    class Options:
        smoothing: float = 0.1
        more: list = dataclasses.field(default_factory=list)

    options = Options()

    def loss(logits, labels):
        return cross_entropy(logits, labels, label_smoothing=options.smoothing)

    first = reused_id(loss)
    assert reused_id(loss) == first
    options.smoothing = 0.5
    assert reused_id(loss) != first


def holding(held):
    return lambda logits, labels: cross_entropy(logits, labels) * (held is not None)


forked = pytest.mark.skipif(not can_fork(), reason="Runs are not forked here.")


@forked
@pytest.mark.parametrize(
    ("opened", "held", "named"),
    [
        (lambda path: gzip.open(path, "wt"), csv.writer, "gzip"),  # noqa: SIM115
        (lambda path: gzip.open(path, "wb"), lambda file: file.write, "gzip"),  # noqa: SIM115
        (lambda path: h5py.File(path, "w"), lambda file: file, "h5py"),
        (lambda path: h5py.File(path, "w"), lambda file: file.create_dataset("a", 1, "f"), "h5py"),
        (lambda path: zipfile.ZipFile(path, "w"), lambda file: (file for _ in "a"), "zipfile"),
        (sqlite3.connect, lambda connection: connection.cursor(), "sqlite3"),
    ],
)
def test_a_study_refuses_an_open_file_that_is_not_plain(opened, held, named, tmp_path):
    with contextlib.closing(opened(tmp_path / "log")) as file:
        loss = holding(kept := held(file))
        with pytest.raises(digitlab.InputError, match=f"holds an open {named}"):
            quick_study(loss=loss)
        assert digitlab.runs() == []
    forking.check(Code("python:loss", "", {}, holding(kept)))


@forked
def test_a_started_pool_trains_alone_and_is_refused_in_a_study():
    with ThreadPoolExecutor(1) as pool:

        def loss(logits, labels):
            return cross_entropy(logits, labels) * pool.submit(int, 1).result(timeout=5)

        assert quick_study(loss=loss, seeds=1).status == "completed"
        pool.submit(int).result()
        assert quick(loss=loss).status == "completed"
        with pytest.raises(digitlab.InputError, match="holds a running thread"):
            quick_study(loss=loss)


@forked
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_study_refuses_a_data_loader_with_running_workers():
    with pytest.raises(digitlab.InputError, match="DataLoader"):
        quick_study(loss=holding(iter(DataLoader(range(9), num_workers=1))))


@forked
def test_a_process_ends_when_its_parent_is_gone():
    script = """
import os, time
from digitlab.running import isolation
isolation.call(lambda: (print(os.getpid()), time.sleep(30)))
"""
    with subprocess.Popen([sys.executable, "-uc", script], stdout=subprocess.PIPE) as parent:
        assert int(parent.stdout.readline()) != parent.pid
        parent.kill()
        # The fork shares this pipe, so the pipe ends only when the fork does.
        assert select.select([parent.stdout], [], [], 10)[0]


def test_no_process_outlives_its_study():
    before = set(psutil.Process().children())
    quick_study(loss=plain, seeds=2, jobs=2)
    assert set(psutil.Process().children()) <= before


def test_the_trial_step_leaves_no_trace_unless_it_fails(tmp_path, capsys, caplog):
    with (tmp_path / "log").open("w") as log:
        rows = csv.writer(log)

        def loss(logits, labels):
            print("printed")
            logging.getLogger("mine").warning("logged")
            rows.writerow(["row"])
            return cross_entropy(logits, labels)

        steps = quick(loss=loss).spec.total_steps
    assert (tmp_path / "log").read_text().count("row") == steps
    assert capsys.readouterr().out.count("printed") == len(caplog.messages) == steps
    with pytest.raises(digitlab.InputError, match="one number"):
        quick_study(loss=lambda logits, labels: print("a clue") or logits)
    assert "a clue" in capsys.readouterr().out


def test_a_log_record_keeps_an_extra_that_cannot_be_pickled_as_text(caplog):
    def measure(model, images, labels):
        logging.getLogger("mine").warning("logged", extra={"lock": threading.Lock(), "count": 3})
        return 1

    quick_study(track=measure, seeds=1)
    assert [("lock" in each.lock, each.count) for each in caplog.records] == [(True, 3)] * 2
