"""Tables of named features, and pictures of 16 bits."""

import numpy as np
import pytest
from PIL import Image

import digitlab
from digitlab.data import numbers, own

pytestmark = pytest.mark.quick

RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(200, 30)).round(6)
LABELS = (VALUES[:, 0] > 0).astype(int)


def table(path, names, values, labels=LABELS):
    rows = [",".join(map(str, [*row, label])) for row, label in zip(values, labels, strict=True)]
    path.write_text("\n".join([",".join([*names, "label"]), *rows]))
    return path


@pytest.mark.parametrize(
    "names",
    [
        list("abcd"),
        list("abcde"),
        ["malic_acid", "lipid", "paid", "profile", "ash"],
        ["Time", *(f"V{n}" for n in range(1, 17)), "Amount"],
        [str(400 + 2 * n) for n in range(26)],
    ],
)
def test_every_named_column_is_a_feature(names, tmp_path):
    values = VALUES[:, : len(names)]
    data = own.load(table(tmp_path / "t.csv", names, values))
    assert (data.info.shape, data.info.features) == ((1, len(names)), tuple(names))
    read = numbers.unscaled(np.vstack([data.pool.images, data.test.images]), data.info.scaling)
    np.testing.assert_allclose(np.sort(read, axis=0), np.sort(values, axis=0), rtol=1e-6)


@pytest.mark.parametrize("name", ["id", "PatientID", "sample_id", "userId"])
def test_an_id_is_no_feature(name, tmp_path):
    values = np.column_stack([RANDOM.permutation(200), VALUES[:, :4]])
    info = own.load(table(tmp_path / "t.csv", [name, *"abcd"], values)).info
    assert info.features == tuple("abcd")
    assert f"IDs from column 1 ({name})" in info.reading


def test_whole_numbers_and_truths_are_features_of_their_own_scales(tmp_path):
    ages, heights, kids = (RANDOM.integers(*ends, 200) for ends in ((20, 70), (150, 200), (0, 5)))
    rows = zip(ages, heights, LABELS.astype(bool), kids, strict=True)
    run = digitlab.train(data=table(tmp_path / "t.csv", ["age", "height", "smoker", "kids"], rows))
    assert run.test.selected.accuracy == 1
    assert (run.spec.init, run.spec.select, run.spec.epochs) == ("glorot", "loss", 200)


def test_new_columns_are_matched_by_name(tmp_path):
    run = digitlab.train(data=table(tmp_path / "t.csv", list("abcde"), VALUES[:, :5]), epochs=5)
    turned = table(tmp_path / "turned.csv", list("EDCBA"), VALUES[:, 4::-1])
    expected = run.logits(VALUES[:, :5]).argmax(axis=1)
    assert [int(each.label) for each in run.predict(turned)] == expected.tolist()
    with pytest.raises(digitlab.InputError, match="lacks the training data's column e"):
        run.evaluate(data=table(tmp_path / "other.csv", list("abcdf"), VALUES[:, :5]))


def test_pictures_of_16_bits_are_read_as_their_arrays_are(tmp_path):
    images = (1000 + 5 * RANDOM.normal(size=(40, 12, 12))).astype(np.uint16)
    labels = np.repeat([0, 1], 20)
    images[:, 3:8, 3:8] += (40 + 40 * labels[:, None, None]).astype(np.uint16)
    files = [tmp_path / "set" / str(label) / f"{at:02}.png" for at, label in enumerate(labels)]
    for file, image in zip(files, images, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(file)
    run = digitlab.train(data=tmp_path / "set", epochs=2)
    assert run.data.sha256 == own.load((images, labels)).info.sha256
    assert run.predict(files[3])[0].probabilities == run.predict(images[3:4])[0].probabilities
