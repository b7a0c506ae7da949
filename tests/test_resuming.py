"""Work that is stopped or killed carries on, to the same bits."""

import errno
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from conftest import QUICK, hashes, quick, quick_study, spawn
from torch import nn

import digitlab
from digitlab.errors import InputError, StoreError
from digitlab.store import Store, files
from digitlab.store.run import StoredRun
from digitlab.training import loop
from digitlab.training.record import Epoch
from digitlab.training.request import RunRequest

KILLS = int(os.environ.get("DIGITLAB_KILLS", "8"))  # of a run, and as many of a study


def outcome(run):
    """All that must not depend on when it was stopped."""
    history = [{**epoch, "train_seconds": 0} for epoch in run.to_dict()["history"]]
    weights = run.weights_sha256, run.selected_weights_sha256
    return weights, run.hashes, run.test, run.selected_epoch, history, run.layers


def stop_at(count, kind=object):
    """An `on_event` that presses Ctrl-C at that event."""
    seen = itertools.count(1)

    def press(event):
        if isinstance(getattr(event, "event", event), kind) and next(seen) == count:
            signal.raise_signal(signal.SIGINT)

    return press


def stopped(verb, at, kind=object, **options):
    with pytest.raises(KeyboardInterrupt):
        verb(on_event=stop_at(at, kind), **options)
    return digitlab.load("latest")


@pytest.fixture
def single_steps(monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_PER_CALL", 0)


@pytest.mark.usefixtures("single_steps")
@pytest.mark.parametrize(
    "backend", ["native", "reference", pytest.param("torch", marks=pytest.mark.gpu)]
)
@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "tiny", "drop_branches": "all", "calibrate": True, "lr": 0.3},
        {"preset": "elastic", "widths": [24], "dropout": 0.2, "lr": 0.1},
        {"preset": "classic", "widths": [8], "convolutions": "2x23,pool", "norm": "batch"},
    ],
    ids=["residual", "distorted", "convolutional"],
)
def test_a_run_that_is_stopped_at_every_event_in_turn_ends_alike(backend, settings):
    settings = settings | {"backend": backend, "epochs": 3, "train_images": 300, "batch_size": 128}
    events = []
    unbroken = quick(on_event=events.append, **settings)
    for at in range(1, len(events)):
        run = stopped(quick, at, **settings)
        assert run.status == "stopped"
        again = []
        resumed = digitlab.resume(run.id, on_event=again.append)
        assert (resumed.id, outcome(resumed)) == (run.id, outcome(unbroken))
        assert (again[0].resume_from is not None) == (at > 2)
        assert {path.name for path in resumed.folder.iterdir()} == {
            path.name for path in unbroken.folder.iterdir()
        }


def test_a_short_run_saves_no_resume_point_and_a_long_one_does(monkeypatch):
    saved = []
    monkeypatch.setattr(Store, "save_resume_point", lambda _, point: saved.append(point))
    quick()
    assert not saved
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0)
    quick()
    assert {len(point.record.history) for point in saved} == {0, 1, 2}


def test_a_damaged_resume_point_costs_only_time():
    run = stopped(quick, 1, Epoch)
    content = bytearray((run.folder / "resume.npz").read_bytes())
    content[5000] ^= 1
    (run.folder / "resume.npz").write_bytes(content)
    assert outcome(digitlab.resume()) == outcome(quick())


def test_a_run_that_started_from_weights_in_python_needs_them_no_more():
    start = quick().weights()
    run = stopped(quick, 1, Epoch, start_from=start)
    assert outcome(digitlab.resume(run.id)) == outcome(quick(start_from=start))


def test_what_has_finished_or_is_training_is_not_resumed(command):
    def meddle(event):
        if isinstance(event, RunRequest):
            for verb in (digitlab.resume, digitlab.delete):
                with pytest.raises(InputError, match="is training"):
                    verb("mine")
            assert "training" in command("runs").out
            live = digitlab.load("mine")
            assert (live.status, live.message) == ("training", None)
            assert command("runs", "--json").json[0]["status"] == "training"
            digitlab.rename("mine", "ours")

    run = quick(name="mine", on_event=meddle)
    assert run.name == digitlab.load(run.id).name == "ours"
    assert "has finished" in command("resume", "ours").err


class WarmingUp(nn.Module):
    def __init__(self, height, width, classes):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(), nn.Linear(height * width, 8), nn.BatchNorm1d(8), nn.Dropout(0.3)
        )
        self.last, self.steps = nn.Linear(8, classes), 0

    def forward(self, images):
        self.steps += self.training
        return self.last(self.layers(images)) * (1 if self.steps > 12 else 0.5)


class Secretive(WarmingUp):
    def forward(self, images):
        vars(self).setdefault("seen", []).extend([1] * self.training)
        return super().forward(images) / (1 + len(self.seen))


def channels_last(height, width, classes):
    layers = nn.Conv2d(1, 8, 5, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(400, classes)).to(memory_format=torch.channels_last)


def fused(model, lr):
    return torch.optim.Adam(model.parameters(), lr, fused=True)


@pytest.mark.parametrize("optimizer", ["adam", fused])
@pytest.mark.gpu
def test_a_model_in_another_memory_layout_carries_on_to_the_same_bits(optimizer):
    settings = {"preset": "classic", "model": channels_last, "optimizer": optimizer}
    run, events = stopped(quick, 1, Epoch, **settings), []
    code = list(filter(callable, settings.values()))
    resumed = digitlab.resume(run.id, code=code, on_event=events.append)
    assert events[0].resume_from is not None
    assert outcome(resumed) == outcome(quick(**settings))


@pytest.mark.parametrize(
    "source",
    [
        "from helpers.sizes import SCALE\ndef loss(a, b):\n    return SCALE * a.square().mean()",
        "def loss(a, b):\n    import middle\n    return middle.SCALE * a.square().mean()",
        "from importlib import import_module\ndef loss(a, b, name='sizes'):\n"
        "    return import_module(f'helpers.{name}').SCALE * a.square().mean()",
    ],
    ids=["at the top", "through another module, inside a function", "by name"],
)
def test_a_study_is_not_resumed_after_a_change_to_what_its_code_imports(tmp_path, source):
    (tmp_path / "helpers").mkdir()
    (sizes := tmp_path / "helpers/sizes.py").write_text("SCALE = 1")
    (tmp_path / "middle.py").write_text("from helpers import sizes\nSCALE = sizes.SCALE")
    (tmp_path / "mine.py").write_text(source)
    code = f"{tmp_path}/mine.py:loss"
    for name in ("helpers", "helpers.sizes", "middle"):  # An earlier case has left its own.
        sys.modules.pop(name, None)
    study = stopped(quick_study, 1, StoredRun, loss=code, seeds=2, jobs=1)
    sizes.write_text("SCALE = 2")
    assert "module helpers.sizes" in spawn("resume", study.id, f"--code={code}").communicate()[1]


def test_a_callable_records_the_modules_of_the_users_that_it_uses():
    def loss(logits, labels):
        return nn.functional.cross_entropy(logits, labels) * bool(hashes)

    assert quick(loss=loss).imports["loss"].keys() == {"conftest", "classroom"}


def test_a_run_that_stopped_work_starts_from_is_not_deleted():
    source = quick_study(seeds=1)
    start = source.runs[0]
    study = stopped(quick_study, 1, Epoch, start_from=start, seeds=2)
    with pytest.raises(InputError, match=f"study {study.id} is not finished"):
        digitlab.delete(start.id)
    assert digitlab.delete(source.id) == [source.id]
    assert digitlab.resume(study.id).status == "completed"
    assert digitlab.delete(start.id) == [start.id]


def rmsprop(model, lr):
    return torch.optim.RMSprop(model.parameters(), lr, momentum=0.5)


@pytest.mark.parametrize(("model", "carries_on"), [(WarmingUp, True), (Secretive, False)])
def test_own_code_carries_on_unless_it_hides_its_state(model, carries_on):
    settings = {"preset": "classic", "model": model, "optimizer": rmsprop, "schedule": "one-cycle"}
    run, events = stopped(quick, 1, Epoch, **settings), []
    with pytest.raises(InputError, match=r"only when you name it: digitlab\.resume"):
        digitlab.resume(run.id)
    resumed = digitlab.resume(run.id, code=[model, rmsprop], on_event=events.append)
    assert (events[0].resume_from is not None) == carries_on
    assert outcome(resumed) == outcome(quick(**settings))


def test_code_in_a_file_must_be_named_and_unchanged(tmp_path, command):
    file = tmp_path / "mine.py"
    file.write_text(source := "import torch\nloss = torch.nn.functional.multi_margin_loss\n")
    study = stopped(quick_study, 1, Epoch, loss=f"{file}:loss", seeds=2)
    hint = f"digitlab resume {study.id} --code={file}:loss"
    assert hint in command("show").out
    assert hint in command("resume").err
    file.write_text(source + "changed = True\n")
    assert "has changed" in command(*hint.split()[1:]).err
    file.write_text(source)
    assert command(*hint.split()[1:]).status == 0


@pytest.mark.parametrize("same_command", [True, False])
@pytest.mark.quick
def test_a_study_carries_on_under_its_id_through_tuning_and_looks(
    same_command, tmp_path, monkeypatch
):
    options = {"preset": "classic", "widths": [8], "vary": {"optimizer": ["sgd", "adam"]}}
    options |= {"seeds": "auto", "max_seeds": 6, "margin": 0.001, "jobs": 1}
    first = stopped(quick_study, 7, Epoch, name="rates", fresh=not same_command, **options)
    again = (lambda **more: quick_study(**options, **more)) if same_command else digitlab.resume
    assert stopped(again, 3, StoredRun).id == first.id
    study = again()
    assert (study.id, study.name, study.status, study.extends) == (
        first.id,
        "rates",
        "completed",
        None,
    )
    assert {run.status for run in digitlab.runs()} <= {"completed", "diverged"}
    count = len(digitlab.runs())
    monkeypatch.setenv("DIGITLAB_HOME", str(tmp_path / "unbroken"))
    unbroken = quick_study(**options)
    assert (hashes(study), study.verdicts) == (hashes(unbroken), unbroken.verdicts)
    assert count == len(digitlab.runs())


def test_resuming_a_study_trains_a_run_that_was_deleted(command):
    study = quick_study(seeds=2)
    assert "resuming it" in command("delete", study.runs[0].id).err
    assert hashes(digitlab.resume(study.id)) == hashes(study)


@pytest.mark.timeout(240 + 5 * KILLS)
@pytest.mark.parametrize(
    "command",
    [
        "train --preset=elastic --train-images=4000 --epochs=40 --dropout=0.1",
        "study --preset=tiny --plan=baseline --train-images=4000 --validation-images=500 "
        "--epochs=8 --seeds=auto --max-seeds=6 --margin=0.001",
    ],
    ids=["run", "study"],
)
def test_kills_at_random_moments_change_nothing(command, tmp_path, monkeypatch):
    saving_often = (
        "from digitlab import cli; from digitlab.training import loop; "
        "loop.SECONDS_BETWEEN_SAVES = 0.05; cli.main()"
    )

    def start(*words):
        return subprocess.Popen(
            [sys.executable, "-c", saving_often, *words], stdout=subprocess.DEVNULL
        )

    def result():
        found = digitlab.load("work")
        if isinstance(found, digitlab.Run):
            return outcome(found), len(digitlab.runs())
        return list(map(outcome, found.runs)), found.verdicts, len(digitlab.runs())

    first = [*command.split(), "--name=work"]
    assert start(*first).wait() == 0
    expected, moments, kills = result(), random.Random(14), 0
    while kills < KILLS:
        monkeypatch.setenv("DIGITLAB_HOME", tempfile.mkdtemp(dir=tmp_path))
        status = None
        while status != "completed":
            process = start(*(["resume", "work"] if status else first))
            try:
                assert process.wait(moments.uniform(0.2, 1.5) if kills < KILLS else None) == 0
            except subprocess.TimeoutExpired:
                process.send_signal(moments.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGHUP]))
                process.wait()
                kills += 1
            assert Store().runs().problems == []
            if any(Store().root.glob("[rs]*/*")):
                status = digitlab.load("work").status
        assert result() == expected


def test_a_model_that_cannot_be_moved_in_is_kept_for_the_next_command(monkeypatch):
    rename = os.replace

    def scanned(old, new):
        if Path(old).name == "final.npz":
            raise PermissionError(errno.EACCES, "Access is denied")
        rename(old, new)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", scanned)
        patch.setattr(files.time, "sleep", lambda _: None)
        with pytest.raises(StoreError, match="it is kept in"):
            quick()
        assert digitlab.load("latest").status == "stopped"
    assert outcome(digitlab.load("latest")) == outcome(quick())


def test_a_model_that_finds_the_disk_full_is_kept_on_another(home, tmp_path, monkeypatch):
    write = files.write

    def no_space(file, name, content):
        if name.endswith(".npz") and home in Path(file.name).parents:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(file, name, content)

    with monkeypatch.context() as patch:
        patch.setattr(files, "write", no_space)
        patch.setattr("tempfile.tempdir", str(tmp_path))
        with pytest.raises(StoreError, match=r"No space left.*it is kept in"):
            quick()
    (kept,) = tmp_path.glob("digitlab-*/*")
    shutil.copytree(kept, home / "runs" / kept.name, dirs_exist_ok=True)
    assert digitlab.load(kept.name).evaluate().images == QUICK["test_images"]
