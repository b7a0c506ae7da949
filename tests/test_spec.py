import numpy as np
import pytest

from digitlab.data.mnist import INFO
from digitlab.errors import InputError, SettingError
from digitlab.settings import PRESET_NAMES, SETTINGS, as_text
from digitlab.spec import PRESETS, Spec, resolve


def spec(**settings):
    return resolve(settings, INFO.size)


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
    assert tuple(SETTINGS) == Spec.__struct_fields__
    assert tuple(PRESETS) == PRESET_NAMES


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
        ({"widths": []}, "widths", "such as 300,100"),
        ({"widths": [20_000, 20_000]}, "widths", "limit is 100,000,000"),
        ({"widths": [9_000], "batch_size": 50_000}, "batch_size", "at most"),
        ({"train_images": 60_000}, "train_images", "1 to 55,000"),
        ({"validation_images": 60_000}, "validation_images", "1 to 59,999"),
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
