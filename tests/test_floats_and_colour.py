"""Inputs reach the model as they were given: with their sign, their precision and their colour."""

import runpy

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from datafiles import digits
from PIL import Image
from torch import nn

import digitlab
from digitlab.data import own
from digitlab.errors import InputError, SettingError

(X, Y), _ = digitlab.mnist()
RANDOM = np.random.default_rng(0)
SIGNS = RANDOM.integers(2, size=600)
SIGNALS = (RANDOM.normal(size=(600, 40)) + (2 * SIGNS[:, None] - 1) / 2).astype(np.float32)
FEATURES = SIGNALS[:, :7] * np.float32([1e-3, 1, 40, 3, 3, 900, 1]) + np.float32(
    [0, 13, 0, 50, -80, 0, 0]
)
SMALL = {"widths": [16], "epochs": 8, "lr": 0.01}


def discs(side=16, count=120, ground=255):
    """Red and green discs that are equally bright."""
    rows, columns = np.indices((side, side)) / side
    images = np.full((count, side, side, 3), ground, np.uint8)
    for number, image in enumerate(images):
        top, left = np.random.default_rng(number).uniform(0.35, 0.65, 2)
        image[np.hypot(rows - top, columns - left) < 0.3] = [(230, 40, 40), (17, 156, 29)][
            number % 2
        ]
    return images, np.arange(count) % 2


def in_ink(images, colours):
    return (255 - images[..., None] / 255 * (255 - np.asarray(colours))).round().astype(np.uint8)


def in_folders(folder, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / str(label) / f"{number}.png")
    return folder


def by_hand(run, inputs):
    (first, first_bias), (last, last_bias) = run.weights()
    return np.maximum(inputs @ first + first_bias, 0) @ last + last_bias


@pytest.mark.parametrize("backend", ["native", "reference", "torch"])
def test_signed_values_reach_the_first_layer_as_they_are(backend):
    run = digitlab.train(data=(SIGNALS, SIGNS), backend=backend, **SMALL)
    assert run.test.selected.accuracy > 0.95
    assert np.allclose(run.logits(SIGNALS), by_hand(run, SIGNALS), atol=1e-4)


def test_features_in_their_own_units_are_scaled_without_losing_a_bit(tmp_path):
    table = pd.DataFrame(FEATURES, columns=list("abcdefg")).assign(quality=SIGNS)
    table.to_csv(tmp_path / "t.csv", index=False)
    run = digitlab.train(data=tmp_path / "t.csv", **SMALL)
    assert run.test.selected.accuracy > 0.8
    assert 0.5 < run.dataset.pool.images.std(axis=0).min() < 2
    # Another part of the table gets another scaling, and its rows must still be known.
    later = own.load(
        (np.concatenate([FEATURES[:200], 9 * FEATURES[:200]]), np.tile(SIGNS[:200], 2))
    )
    assert later.info.scaling != run.data.scaling
    assert np.isin(later.hashes, run.trained_on()).sum() > 100
    with pytest.warns(UserWarning, match="trained on 459 of these 600"):
        run.evaluate(data=(FEATURES, SIGNS))
    with pytest.raises(InputError, match="same units"):
        run.evaluate(data=(1000 * FEATURES, SIGNS), prepare=True)


def test_a_column_of_whole_numbers_is_no_label_where_the_labels_come_apart(tmp_path):
    pd.DataFrame(FEATURES).assign(sex=1 - SIGNS[::-1]).to_csv(
        tmp_path / "x.csv", index=False, header=False
    )
    pd.DataFrame({"label": SIGNS}).to_csv(tmp_path / "y.csv", index=False)
    assert own.load(tmp_path).info.shape == (1, 8)


@pytest.mark.parametrize(
    ("images", "floats", "pixels"),
    [
        (X[:200] / 255, False, True),
        ((X[:200] / 255).round(3), False, True),
        ((X[:200] / 255 - 0.1307) / 0.3081, False, True),
        ((X[:200] / 255) ** 1.5, True, True),
        (X[:200] * 200.0, True, True),
        (X[:200] / 255 + RANDOM.normal(0, 0.2, (200, 28, 28)), True, False),
        (RANDOM.normal(size=(200, 64)), True, False),
        (RANDOM.normal(size=(200, 64)) * (RANDOM.random((200, 64)) < 0.02), True, False),
        (RANDOM.choice([-1, 1], (200, 64)), True, False),
        (RANDOM.integers(-1, 2, (200, 64)), True, False),
    ],
)
def test_only_what_bytes_hold_in_full_becomes_bytes(images, floats, pixels):
    info = own.load((images, Y[:200])).info
    assert (info.floats, info.scaling is None) == (floats, pixels)


@pytest.mark.parametrize("deskew", [False, True])
def test_a_change_smaller_than_a_grey_level_reaches_the_model(deskew):
    run = digitlab.train(train_images=300, test_images=50, deskew=deskew, **SMALL)
    clean = X[:20] / np.float32(255)
    nudged = (clean + 0.0001 * RANDOM.choice([-1, 1], clean.shape)).clip(0, 1)
    assert np.array_equal(run.logits(clean), run.logits(X[:20]))
    expected = run.module()(torch.tensor(nudged[:, None], dtype=torch.float32)).detach().numpy()
    moved = np.abs(run.logits(nudged) - run.logits(clean)).max()
    assert moved > 10 * np.abs(run.logits(nudged) - expected).max()


@pytest.mark.parametrize("setting", ["deskew", "augment", "upstrokes"])
def test_what_needs_pictures_is_refused_by_name_for_a_signal(setting):
    with pytest.raises(SettingError, match=f"{setting} needs pictures"):
        digitlab.train(data=(SIGNALS, SIGNS), **{setting: 1})


def test_colour_is_the_same_in_every_form(tmp_path):
    images, labels = discs()
    wanted = own.load((images, labels))
    assert wanted.info.shape == (3, 16, 16)
    planar = np.moveaxis(images, 3, 1)
    for name, form in {"last": images, "first": planar}.items():
        table = pd.DataFrame(form.reshape(120, -1)).add_prefix("pixel").assign(label=labels)
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        for given in (
            (form, labels),
            (form.reshape(120, -1) / 255, labels),
            tmp_path / f"{name}.csv",
        ):
            assert own.load(given).info.sha256 == wanted.info.sha256
    tiny = X[:120, 2:26:3, 2:26:3]
    assert (
        own.load((tiny.repeat(3).reshape(120, -1), labels)).info.id
        == own.load((tiny, labels)).info.id
    )
    assert own.load((images, labels), grey=True).info.shape == (16, 16)


@pytest.mark.parametrize("side", [16, 150])
def test_pictures_that_differ_only_in_colour_are_told_apart(tmp_path, side):
    folder = in_folders(tmp_path / "discs", *discs(side, 60))
    run = digitlab.train(data=folder, batch_size=8, **SMALL | {"lr": 0.001}, select="last")
    assert run.test.selected.accuracy == 1
    assert {each.label for each in run.predict(folder / "1")} == {"1"}


def test_ink_on_paper_is_read_as_ink_unless_its_colour_is_the_class(tmp_path):
    blue = in_ink(X[:120], (20, 40, 160))
    for given in ((blue, Y[:120]), in_folders(tmp_path, blue, Y[:120])):
        info = own.load(given).info
        assert (info.channels, info.inverted, "--no-grey" in info.reading) == (1, True, True)
        assert own.load(given, grey=False).info.channels == 3
    pens = np.array([(200, 0, 0), (0, 110, 0)])[SIGNS[:120], None, None]
    assert own.load((in_ink(X[:120], pens), SIGNS[:120])).info.channels == 3


@pytest.mark.parametrize("kind", ["colour", "features"])
def test_the_exports_and_the_report_follow(tmp_path, kind):
    given, labels = discs(ground=0) if kind == "colour" else (FEATURES, SIGNS)
    more = {"preset": "best"} if kind == "colour" else {}
    run = digitlab.train(data=(given, labels), keep={1: 0.5}, **SMALL | more)
    wanted = np.array([each.probabilities for each in run.predict(given[:9])])
    inputs = np.float32(np.moveaxis(given[:9], 3, 1) if kind == "colour" else given[:9, None])
    session = onnxruntime.InferenceSession(run.export(tmp_path / "m.onnx"))
    assert np.allclose(session.run(None, {"pixels": inputs})[0], wanted, atol=1e-4)
    script = runpy.run_path(str(run.export(tmp_path / "m.py")))
    assert np.allclose(
        script["load"]()(torch.tensor(inputs)).softmax(1).detach(), wanted, atol=1e-4
    )
    assert ("colours that excite" if more else "row of 7 bars") in run._repr_html_()
    if more:
        Image.fromarray(given[0]).resize((64, 64)).save(picture := tmp_path / "p.png")
        exported = runpy.run_path(str(tmp_path / "predict.py"))["predict"](session, picture)
        assert np.allclose(
            exported["probabilities"], run.predict(picture)[0].probabilities, atol=1e-4
        )


def test_a_model_gets_colour_if_it_names_channels_and_otherwise_the_run_says_grey():
    def colour(height, width, classes, channels):
        return nn.Sequential(nn.Conv2d(channels, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())

    def grey(height, width, classes, channels=8):
        return nn.Sequential(nn.Conv2d(1, channels, 1), colour(height, width, classes, channels))

    images, labels = discs()
    seeing, blind = (
        digitlab.train(data=(images, labels), model=each, epochs=20, lr=0.1, batch_size=16)
        for each in (colour, grey)
    )
    assert seeing.test.selected.accuracy == 1
    assert ["as grey" in str(each.warnings) for each in (seeing, blind)] == [False, True]
    inputs = torch.tensor(np.moveaxis(images, 3, 1) / 255).float()
    assert np.allclose(blind.module()(inputs).detach(), blind.logits(images), atol=1e-5)


def test_a_module_that_a_colour_run_starts_from_keeps_its_answers():
    images, labels = discs()
    module = nn.Sequential(nn.Flatten(), nn.Linear(768, 5), nn.ReLU(), nn.Linear(5, 2))
    run = digitlab.train(data=(images, labels), start_from=module, epochs=1, lr=1e-12)
    inputs = torch.tensor(np.moveaxis(images, 3, 1) / 255).float()
    assert np.allclose(run.logits(images), module(inputs).detach(), atol=1e-4)


@pytest.mark.parametrize(("ground", "centre"), [(0, 0), (120, 0.5), (255, 1)])
def test_a_plain_ground_reaches_the_first_layer_near_zero(ground, centre):
    run = digitlab.train(data=discs(ground=ground), epochs=1)
    assert run.network.centre == centre


def test_light_strokes_on_grey_are_no_ink_on_paper():
    images, labels = digits(300)
    colours = np.random.default_rng(0).integers(130, 256, (300, 1, 1, 3))
    coloured = 150 + images.reshape(-1, 28, 28, 1) / 255 * (colours - 150)
    assert digitlab.train(data=(coloured.astype(np.uint8), labels), epochs=1).data.channels == 3
