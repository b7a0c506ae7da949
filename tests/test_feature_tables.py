"""Tables of named features, and pictures of 16 bits."""

import csv

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits, load_iris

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
    np.testing.assert_allclose(np.sort(read, axis=0), np.sort(values, axis=0), atol=1e-6)


@pytest.mark.parametrize("name", ["id", "PatientID", "sample_id", "userId"])
def test_an_id_is_no_feature(name, tmp_path):
    values = np.column_stack([RANDOM.permutation(200), VALUES[:, :4]])
    info = own.load(table(tmp_path / "t.csv", [name, *"abcd"], values)).info
    assert info.features == tuple("abcd")
    assert info.warnings == (f"Columns left out: {name} (IDs or names).",)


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


@pytest.mark.parametrize("length", [64, 100, 300])
def test_a_smooth_signal_is_not_folded_into_a_picture(length):
    phases = np.arange(length) * (0.1 + 0.05 * LABELS[:, None]) + 6 * VALUES[:, 1:2]
    signals = 37 + 0.2 * np.sin(phases)
    run = digitlab.train(data=(signals, LABELS), test_data=(signals[:50] + 0.01, LABELS[:50]))
    assert (run.data.shape, run.test.selected.accuracy) == ((1, length), 1)
    assert digitlab.Classifier().fit(signals, LABELS).score(signals, LABELS) == 1


def test_standardised_rows_of_pixels_are_still_folded():
    (images, labels), _ = digitlab.mnist()
    rows = (images[:200].reshape(200, -1) - 33.3) / 78.6
    assert own.load((rows, labels[:200])).info.shape == (28, 28)


def test_counts_with_a_long_tail_are_no_pixels():
    counts = RANDOM.poisson(0.3, (200, 100))
    counts[5, 7] = 61
    assert own.load((counts, LABELS)).info.scaling


def test_a_small_difference_far_from_zero_survives(tmp_path):
    times = 1_700_000_000 + 20 * LABELS + RANDOM.integers(10, size=200)
    values = np.column_stack([times, 1e5 * VALUES[:, 1:4]])
    for data in (table(tmp_path / "t.csv", list("abcd"), values), (values, LABELS)):
        assert digitlab.train(data=data).test.selected.accuracy == 1


def test_a_data_frame_s_columns_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(VALUES[:, :5], columns=list("abcde"))
    other = frame[list("edcba")].assign(remark="none")
    run = digitlab.train(data=(frame, LABELS), test_data=(other, LABELS), epochs=20)
    expected = run.logits(VALUES[:, :5])
    np.testing.assert_array_equal(run.logits(other), expected)
    np.testing.assert_array_equal(run.logits(frame[list("edcba")].iloc[0]), expected[:1])
    assert run.test.selected.accuracy == (expected.argmax(axis=1) == LABELS).mean() > 0.9
    other.assign(count=range(200, 0, -1)).to_csv(tmp_path / "more.csv", index=False)
    for given in (other, tmp_path / "more.csv"):
        assert [int(each.label) for each in run.predict(given)] == expected.argmax(axis=1).tolist()
    frame.drop(columns="c").to_csv(tmp_path / "fewer.csv", index=False)
    assert "lacks the training data's column c" in run.predict(tmp_path / "fewer.csv")[0].problem
    with pytest.raises(digitlab.InputError, match="lacks the training data's column c"):
        run.predict(frame.drop(columns="c"))


@pytest.mark.filterwarnings("ignore:.*check its unit")
def test_starting_weights_answer_alike_on_data_of_another_scale(tmp_path):
    values = VALUES[:, :4] * [1, 100, 0.01, 5] + [0, 1000, 0, 40]
    first = digitlab.train(data=table(tmp_path / "a.csv", list("abcd"), values), epochs=3)
    others = table(tmp_path / "b.csv", list("abcd"), values * [4, 0.5, 8, 1] + 0.5)
    second = digitlab.train(data=others, start_from=first, epochs=1)
    assert second.data.scaling != first.data.scaling
    for logits in (
        second.logits(values, "initial"),
        second.with_weights(first.weights()).logits(values),
    ):
        np.testing.assert_allclose(logits, first.logits(values), atol=2e-3)
    with pytest.raises(digitlab.InputError, match="column a where this data has b"):
        digitlab.train(data=table(tmp_path / "c.csv", list("bacd"), values + 1), start_from=first)


def test_a_stray_value_does_not_squeeze_the_rest_of_its_column():
    values = VALUES[:, None, :6].copy()
    values[7] = 99_999
    rest = np.delete(numbers.scaled(values, numbers.scaling_for(values, ())), 7, axis=0)
    np.testing.assert_allclose(rest.std(axis=0), 1, atol=0.05)


@pytest.mark.parametrize("unknown", [1, 10])
def test_a_zero_for_unknown_leaves_a_column_of_years_centred(unknown):
    years = RANDOM.integers(2015, 2024, 200) * (np.arange(200) >= unknown)
    values = np.column_stack([VALUES[:, :4], years])[:, None]
    assert abs(np.median(numbers.scaled(values, numbers.scaling_for(values, ()))[:, 0, 4])) < 5


def test_a_constant_column_does_not_magnify_rounding():
    values = np.column_stack([VALUES[:, :4] * [1, 10, 100, 1000], np.full(200, 0.1)])
    fitted = digitlab.Classifier(epochs=20).fit(values, LABELS)
    single = fitted.predict_proba(values.astype(np.float32))
    np.testing.assert_allclose(single, fitted.predict_proba(values), atol=1e-4)


@pytest.mark.parametrize("shape", [(8, 8), (64,)])
@pytest.mark.parametrize("scaled", [lambda x: x / 16, lambda x: (x - 4.9) / 6])
def test_small_pictures_on_any_scale_are_pixels(shape, scaled):
    images, labels = load_digits(return_X_y=True)
    info = own.load((scaled(images).reshape(-1, *shape), labels)).info
    assert (info.shape, info.scaling) == ((8, 8), None)


@pytest.mark.parametrize("length", [192, 256])
def test_a_signal_in_whole_counts_is_one_line_whatever_its_period(length):
    phases = np.arange(length) * 2 * np.pi / 16 + 6 * VALUES[:, 1:2]
    info = own.load(((128 + 8 * np.sin(phases)).round().astype(int), LABELS)).info
    assert info.scaling
    assert info.shape == (1, length)


@pytest.mark.parametrize(("separator", "marks"), [(",", ",."), (";", ",."), (";", ".,")])
@pytest.mark.parametrize("decimals", [0, 1])
def test_separators_of_thousands_are_read(separator, marks, decimals, tmp_path):
    values = np.column_stack([VALUES[:, :4].round(2), RANDOM.integers(500, 1500, 200)])
    swap, path = str.maketrans(",.", marks), tmp_path / "money.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            [[*"abcde", "label"]]
            + [
                [text.translate(swap) for text in (*map(str, row[:4]), f"{row[4]:,.{decimals}f}")]
                + [label]
                for row, label in zip(values, LABELS, strict=True)
            ]
        )
    np.testing.assert_array_equal(
        own.load(path).pool.images, own.load((values, LABELS)).pool.images
    )


def test_a_comma_that_may_mark_thousands_or_decimals_is_refused(tmp_path):
    rows = [[at, 2, 3, '"1,065"'] for at in range(200)]
    with pytest.raises(digitlab.InputError, match="line 2: the comma in 1,065 may mark"):
        own.load(table(tmp_path / "t.csv", list("abcd"), rows))


def test_words_are_no_labels_by_default_if_the_last_column_could_be(tmp_path):
    rows = [[*("mf"[at % 2], *VALUES[at, :4]), LABELS[at]] for at in range(200)]
    (path := tmp_path / "t.csv").write_text(
        "\n".join(",".join(map(str, row)) for row in [["sex", *"abcd", "kind"], *rows])
    )
    with pytest.raises(digitlab.InputError, match="--labels"):
        own.load(path)
    assert own.load(path, labels="kind").info.features == ("sex = f", "sex = m", *"abcd")


def test_a_linear_network_learns_a_few_features_by_default():
    iris = load_iris(return_X_y=True)
    assert digitlab.Classifier("none").fit(*iris).score(*iris) > 0.75


@pytest.mark.parametrize(
    ("row", "last"),
    [
        ("0.25;5.040;see rows 3,4", 5.04),
        ("0,25;14 807,26;01.01.2024", 14807.26),
        ("1;6.778.064;x", 6778064),
    ],
)
def test_only_whole_cells_of_numbers_show_the_decimal_mark(row, last, tmp_path):
    lines = [f"{at % 2};{at % 7};{at % 5};{row}" for at in range(60)]
    (path := tmp_path / "t.csv").write_text("\n".join(["label;a;b;c;d;note", *lines]))
    data = own.load(path)
    assert numbers.unscaled(data.pool.images, data.info.scaling)[0, 3] == pytest.approx(last)


def test_a_row_that_looks_like_one_large_number_keeps_its_commas(tmp_path):
    values = RANDOM.integers(100, 1000, (200, 4))
    data = own.load(table(tmp_path / "t.csv", list("abcd"), values, LABELS + 100))
    assert (data.info.features, data.info.class_names) == (tuple("abcd"), ("100", "101"))


@pytest.mark.parametrize(
    ("cell", "says"),
    [
        ("16.777", "the point in 16.777 may mark"),
        ("(16.4)", "not a plain number"),
        ("16-", "not a plain"),
    ],
)
def test_a_number_that_cannot_be_read_for_sure_is_refused(cell, says, tmp_path):
    lines = [f"{at % 2};{at % 7};{at % 5};{at % 3};{at % 11};{cell}" for at in range(60)]
    (path := tmp_path / "t.csv").write_text("\n".join(["label;a;b;c;d;e", *lines]))
    with pytest.raises(digitlab.InputError, match=says):
        own.load(path)


def test_a_wide_table_may_have_separators_of_thousands_too(tmp_path):
    values = RANDOM.uniform(500, 1500, (200, 301)).round()
    cells = [[f'"{value:,.0f}"' for value in row[:-1]] + [row[-1] + 0.5] for row in values]
    names, values[:, -1] = [f"band{at}" for at in range(301)], values[:, -1] + 0.5
    read = own.load(table(tmp_path / "t.csv", names, cells))
    np.testing.assert_array_equal(read.pool.images, own.load((values, LABELS)).pool.images)
