"""`--focus`: what it draws, and that it repeats and resumes."""

import signal

import numpy as np
import pytest
from conftest import quick, quick_study

import digitlab
from digitlab.settings.presets import PRESETS
from digitlab.training import focus, loop
from digitlab.training.observers import Progress

pytestmark = pytest.mark.quick


def test_each_image_is_drawn_in_proportion_to_its_capped_loss():
    spec = PRESETS["sprint"].changed(train_images=4000, batch_size=100)
    train, losses = np.arange(4000, dtype=np.int32)[::-1] + 7, np.zeros(4000, np.float32)
    losses[:3] = 1, 2, 50
    drawing = focus.Focus(spec, train)
    drawing.learn(train, losses)
    order = drawing.order(drawing.round_at(spec.steps_per_epoch))
    weights = np.array([1, 2**1.5, 2**1.5, *[0] * 3997]) + focus.LEAST_WEIGHT
    counts = np.bincount(order, minlength=4007)[train]
    assert len(order) == 800
    assert np.abs(counts - 800 * weights / weights.sum()).max() < 1


def test_the_first_epoch_is_plain():
    plain, focused = (quick(preset="classic", focus=each).history for each in (False, True))
    assert plain[0].validation_loss == focused[0].validation_loss
    assert focused[1].batch_loss > plain[1].batch_loss


@pytest.mark.parametrize("settings", [{"epochs": 3}, {"steps": 50, "drop_branches": "all"}])
@pytest.mark.parametrize("stop_at", [5, 10, 13, 14, 21])
def test_it_resumes_to_the_bit_in_the_midst_of_a_round(settings, stop_at, monkeypatch):
    settings = {"focus": True, "epochs": None} | settings
    unbroken = quick(**settings, threads=2)
    monkeypatch.setattr(loop, "SECONDS_PER_CALL", 0)

    def press(event):
        if isinstance(event, Progress) and event.step == stop_at:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        quick(**settings, threads=1, on_event=press)
    resumed = digitlab.resume()
    assert (resumed.weights_sha256, resumed.hashes) == (unbroken.weights_sha256, unbroken.hashes)


def test_a_study_says_that_the_order_is_not_shared():
    study = quick_study(focus=True, vary={"dropout": [0, 0.2]}, seeds=2)
    assert study.comparisons[0].unpaired == ["image order"]
    assert any("image order" in note for note in study.notes)
