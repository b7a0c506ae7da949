import inspect

import numpy as np
import pytest

import digitlab
from digitlab.data.mnist import INFO
from digitlab.errors import InputError, SettingError
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.initializers import INITIALIZERS
from digitlab.model.schedules import SCHEDULES
from digitlab.settings.description import as_text
from digitlab.settings.optimizers import OPTIMIZERS
from digitlab.settings.options import DATA_SETTINGS, STUDY_SETTINGS
from digitlab.settings.presets import PRESETS
from digitlab.settings.resolving import spec_for
from digitlab.settings.spec import PRESET_NAMES, SETTINGS, Spec

pytestmark = pytest.mark.quick


def spec(**settings):
    return spec_for(settings, INFO.size)


def test_presets_have_their_published_sizes():
    sizes = {
        "classic": 235_146,
        "tiny": 124_090,
        "small": 294_250,
        "equal": 167_818,
        "wide": 772_810,
        "full": 11_972_510,
    }
    assert {name: INFO.network(spec(preset=name)).parameters for name in sizes} == sizes


def test_settings_presets_and_the_spec_agree():
    assert (*SETTINGS, "kept_images") == Spec.__struct_fields__
    assert tuple(PRESETS) == PRESET_NAMES


def test_the_model_defines_every_name_that_a_setting_offers():
    assert SETTINGS["activation"].kind.choices == tuple(ACTIVATIONS)
    assert SETTINGS["optimizer"].kind.choices == tuple(OPTIMIZERS)
    assert SETTINGS["init"].kind.choices == ("auto", *INITIALIZERS)
    assert SETTINGS["schedule"].kind.choices == tuple(SCHEDULES)


def test_the_python_signatures_follow_the_declarations():
    def names(function):
        return set(inspect.signature(function).parameters) - {"on_event", "file"}

    of_a_run = {*SETTINGS, *DATA_SETTINGS, "name", "backend", "threads"}
    assert names(digitlab.train) == of_a_run
    assert names(digitlab.study) == {
        *of_a_run,
        *STUDY_SETTINGS,
        "configurations",
        "vary",
        "tune",
        "jobs",
        "fresh",
        "scheduler",
    }
    not_for_an_estimator = {"name", "start_from", "test_images", "model", "loss", "code_version"}
    not_for_an_estimator.add("track")
    assert names(digitlab.Classifier) == of_a_run - {*DATA_SETTINGS, *not_for_an_estimator}


def test_a_named_optimiser_brings_its_usual_rate():
    assert spec(optimizer="sgd").lr == 0.01
    assert spec(preset="small", optimizer="adam").lr == 0.001
    assert spec(preset="elastic", optimizer="adam").lr == 0.003
    assert spec(optimizer="sgd", lr=0.5).lr == 0.5


@pytest.mark.parametrize(
    ("branches", "rate", "rates"),
    [
        ("all", "linear:0.4", {1: 0.1, 2: 0.2, 3: 0.3, 4: 0.4}),
        ("2,4", "linear:0.4", {2: 0.2, 4: 0.4}),
        ("3,1", "0.6,0.2", {1: 0.2, 3: 0.6}),
        ("1,2", [0.3, 0.3], {1: 0.3, 2: 0.3}),
    ],
)
def test_a_drop_rate_for_each_branch(branches, rate, rates):
    assert spec(preset="small", drop_branches=branches, drop_rate=rate).drop_rates == rates


@pytest.mark.parametrize("preset", PRESETS)
def test_a_spec_reads_back_from_its_values_and_from_its_text(preset):
    original = spec(
        preset=preset, lr=3e-5, drop_branches="all" if PRESETS[preset].residual else None
    )
    assert spec(**original.to_dict()) == original
    assert spec(**{name: as_text(value) for name, value in original.to_dict().items()}) == original


def test_values_as_people_type_them():
    typed = spec(
        preset=" Small",
        widths="[64, 32, 32]",
        train_images="4,000",
        optimizer="Adam",
        drop_branches="2, 1",
    )
    given = spec(
        preset="small",
        widths=np.array([64, 32, 32]),
        train_images=4e3,
        optimizer="adam",
        drop_branches={1, 2},
    )
    assert typed == given
    assert (typed.widths, typed.train_images, typed.drop_branches, typed.drop_rate) == (
        (64, 32, 32),
        4000,
        (1, 2),
        0.5,
    )


def test_training_images_make_room_for_validation():
    assert spec(validation_images=10_000).train_images == 50_000
    assert spec(preset="small", validation_images=1, train_images="all").train_images == 59_999


@pytest.mark.parametrize(
    ("settings", "name", "says"),
    [
        ({"epochs": 0}, "epochs", "from 1 to 2,000"),
        ({"epochs": 1.5}, "epochs", "whole number"),
        ({"epochs": True}, "epochs", "whole number"),
        ({"dropout": 1}, "dropout", "not including, 1"),
        ({"dropout": "0,2"}, "dropout", "a number"),
        ({"lr": float("nan")}, "lr", "above 0"),
        ({"lr": "inf"}, "lr", "above 0"),
        ({"seed": -1}, "seed", "from 0"),
        ({"preset": "smal"}, "preset", "did you mean small"),
        ({"preset": "small", "drop_branches": [5]}, "drop_branches", "1,2,3,4, not 5"),
        ({"preset": "small", "drop_branches": 0}, "drop_branches", "1,2,3,4, not 0"),
        ({"drop_branches": "all"}, "drop_branches", "plain"),
        ({"preset": "small", "drop_rate": 0.5}, "drop_rate", "no branch is droppable"),
        ({"preset": "small", "drop_branches": 1, "drop_rate": 1}, "drop_rate", "not including"),
        ({"residual": True, "widths": [64, 128]}, "widths", "grows"),
        ({"residual": True, "widths": 64}, "widths", "a branch"),
        ({"widths": ""}, "widths", "such as 300,100"),
        ({"widths": "1,024"}, "widths", "such as 300,100 or 1024"),
        ({"widths": "none", "activation": "tanh"}, "activation", "without a hidden layer"),
        ({"activation": "sigmiod"}, "activation", "did you mean sigmoid"),
        ({"momentum": 1}, "momentum", "not including, 1"),
        ({"weight_decay": -1}, "weight_decay", "from 0"),
        ({"label_noise": 20}, "label_noise", "from 0 to 1"),
        ({"augment": False, "distortion": 2}, "distortion", "augment is off"),
        (
            {"preset": "small", "drop_branches": "all", "drop_rate": "0.1,0.2"},
            "drop_rate",
            "one for each",
        ),
        ({"model": "net.py"}, "model", "FILE.py:NAME"),
        ({"model": "net.py:make", "widths": 30}, "widths", "on your own model"),
        ({"optimizer": "a.py:make", "weight_decay": 1}, "weight_decay", "on your own optimiser"),
        ({"code_version": "1"}, "code_version", "of your own"),
        ({"widths": [20_000, 20_000]}, "widths", "limit is 100,000,000"),
        ({"widths": [9_000], "batch_size": 50_000}, "batch_size", "at most"),
        ({"train_images": 60_000}, "train_images", "1 to 55,000"),
        ({"validation_images": 60_000}, "validation_images", "0 to 59,999"),
        ({"test_images": 10_001}, "test_images", "1 to 10,000"),
    ],
)
def test_a_bad_setting_is_refused_by_name_with_what_is_allowed(settings, name, says):
    with pytest.raises(SettingError, match=says) as refusal:
        spec(**settings)
    assert refusal.value.setting == name


def test_an_unknown_setting_is_refused():
    with pytest.raises(InputError, match="did you mean epochs"):
        spec(epoch=3)
