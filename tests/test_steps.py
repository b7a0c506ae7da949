"""Runs by steps, their curves, and the training objective."""

import itertools
import signal

import numpy as np
import pytest
import torch
from conftest import QUICK
from torch.nn import functional

import digitlab
from digitlab.training import streams
from digitlab.training.observers import Progress

SIZES = {name: value for name, value in QUICK.items() if name != "epochs"} | {"widths": [16, 8]}


def by_steps(steps, **settings):
    return digitlab.train(**SIZES | settings, steps=steps)


@pytest.mark.parametrize("batch_size", [64, 100, 1000])
def test_whole_epochs_of_steps_train_as_epochs_do(batch_size, monkeypatch):
    settings = {"batch_size": batch_size, "schedule": "one-cycle", "augment": True}
    settings |= {"residual": True, "drop_branches": "all"}
    run = digitlab.train(**SIZES, **settings, epochs=7)
    monkeypatch.setattr(streams, "IMAGES_AT_A_TIME", 2000)
    same = by_steps(run.history[-1].step, **settings)
    assert (same.weights_sha256, same.hashes) == (run.weights_sha256, run.hashes)


def test_a_long_run_is_scored_now_and_then_and_shown_in_brief(command):
    run = by_steps(20_003, train_images=10, widths=[4])
    steps = [row["step"] for row in run.records("history")]
    assert (steps[:4], steps[-1], len(steps) < 50) == ([1, 2, 3, 4], 20_003, True)
    assert max(later / earlier for earlier, later in itertools.pairwise(steps)) <= 2
    assert len(command("show").out.splitlines()) < 35
    figure = run.figure("train-accuracy,validation-accuracy", y_label="<b>Right")
    assert [line.x for line in figure.data] == [tuple(steps)] * 2
    assert (figure.layout.xaxis.type, figure.layout.yaxis.title.text) == ("log", "&lt;b&gt;Right")
    axes = run.figure("train-loss", x="epoch", log="y").layout
    assert (axes.xaxis.type, axes.yaxis.type) == ("linear", "log")


def test_a_run_by_steps_resumes_in_the_midst_of_an_epoch_and_is_handed_on(tmp_path, monkeypatch):
    whole = by_steps(137, label_smoothing=0.1)

    def stop(event):
        if isinstance(event, Progress) and event.step > 20:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        by_steps(137, label_smoothing=0.1, on_event=stop)
    assert "of 137 steps" in digitlab.load().message
    resumed = digitlab.resume()
    assert (resumed.weights_sha256, resumed.hashes) == (whole.weights_sha256, whole.hashes)
    assert [row.objective for row in resumed.history] == [row.objective for row in whole.history]
    file = resumed.export(tmp_path / "r.digitlab")
    monkeypatch.setenv("DIGITLAB_HOME", str(tmp_path / "other"))
    assert digitlab.import_file(file).history[-1].epoch == 13.7


@pytest.mark.quick
def test_steps_take_the_place_of_epochs():
    with pytest.raises(digitlab.InputError, match="epochs has no effect while steps is set"):
        by_steps(5, epochs=5)
    with pytest.raises(digitlab.InputError, match="steps must be at most"):
        by_steps(10**8)
    assert by_steps(3).records()[0]["epochs"] is None


def test_the_objective_is_recorded_beside_the_cross_entropy():
    def smoothed(logits, labels):
        return functional.cross_entropy(logits, labels, label_smoothing=0.3)

    plain, built_in = by_steps(20), by_steps(20, label_smoothing=0.3)
    own = by_steps(20, loss=smoothed)
    assert [row.objective for row in plain.history] == [row.batch_loss for row in plain.history]
    for column in ("objective", "batch_loss"):
        ours, theirs = ([row[column] for row in each.history] for each in (built_in, own))
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    assert own.history[-1].objective > own.history[-1].batch_loss


def test_a_loss_gets_the_images_and_the_model_that_it_names():
    def recomputed(logits, labels, *, images, model):
        assert images.shape[1:] == (1, 28, 28)
        torch.testing.assert_close(model(images), logits)
        return functional.cross_entropy(model(images), labels)

    settings = {"deskew": True, "augment": True, "dropout": 0}
    own, built_in = by_steps(9, loss=recomputed, **settings), by_steps(9, **settings)
    assert own.test.final.loss == pytest.approx(built_in.test.final.loss, 1e-4)
