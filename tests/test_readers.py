import gzip
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
from datafiles import (
    WRITERS,
    assert_same,
    digits,
    frame,
    idx_bytes,
    write_csv,
    write_folders,
    write_idx,
    write_npz,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from digitlab.data import own
from digitlab.errors import InputError

IMAGES, LABELS = digits()
TABLE = frame(IMAGES, LABELS)
TEXT = TABLE.to_csv(index=False)
PIXELS = TABLE.drop(columns="label")
LABEL_LAST = TABLE[[*PIXELS, "label"]]


@pytest.mark.parametrize("write", WRITERS)
@given(st.integers(0, 2**32), st.integers(3, 12), st.integers(3, 12), st.integers(2, 40))
def test_every_format_round_trips(tmp_path_factory, write, seed, height, width, classes):
    random = np.random.default_rng(seed)
    images = random.integers(256, size=(12, height, width), dtype=np.uint8)
    labels = np.arange(12) * 7 % classes
    labels[0] = classes
    data = own.load(
        write(tmp_path_factory.mktemp("data"), images, labels),
        (images, labels),
        image_size=(height, width),
    )
    assert (data.pool.images == images.reshape(12, -1)).all()
    assert [data.info.class_names[label] for label in data.pool.labels] == list(map(str, labels))


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.quick
def test_the_same_digits_load_alike(tmp_path, write):
    data = own.load(write(tmp_path, IMAGES, LABELS))
    assert_same(data)
    assert data.info.preparation.kind == "digit"
    assert "60 images of 28 × 28 in 10 classes" in data.info.reading
    assert "9 were held out" in data.info.reading


@pytest.mark.parametrize("write", [*WRITERS, lambda *data: write_idx(*data, zipped=True)])
@given(st.data())
def test_a_corrupted_file_is_refused_by_name_or_still_gives_whole_images(
    tmp_path_factory, write, draws
):
    path = write(tmp_path_factory.mktemp("data"), *digits(12))
    file = draws.draw(
        st.sampled_from(sorted(path.rglob("*-*")) + sorted(path.rglob("*.png")) or [path])
    )
    content = bytearray(file.read_bytes())
    at = draws.draw(st.integers(0, 20) | st.integers(0, len(content) - 1)) % len(content)
    cut = draws.draw(st.booleans())
    content[at:] = (
        b"" if cut else bytes([content[at] ^ draws.draw(st.integers(1, 255))]) + content[at + 1 :]
    )
    file.write_bytes(content)
    try:
        data = own.load(path)
    except InputError as error:
        assert path.name in str(error)  # noqa: PT017
        return
    assert data.pool.images.shape[1] == 784
    if file.suffix in (".gz", ".npz"):  # these have checksums
        assert_same(data, own.load(digits(12)))
    assert not cut or file.suffix in (".csv", ".png")


def with_title(text, title):
    return f"{title}\n\n{text}"


ORDINARY = {
    "no header": TABLE.to_csv(index=False, header=False),
    "label last": LABEL_LAST.to_csv(index=False),
    "label last, no header": LABEL_LAST.to_csv(index=False, header=False),
    "an index": TABLE.to_csv(),
    "an index, no header": TABLE.to_csv(header=False),
    "an index as R writes it": TABLE.to_csv(index_label=False),
    "pandas' column numbers": pd.DataFrame(TABLE.to_numpy()).to_csv(index=False),
    "column numbers and an index": pd.DataFrame(LABEL_LAST.to_numpy()).to_csv(),
    "column numbers and a target": pd.DataFrame(PIXELS.to_numpy())
    .join(TABLE.label.rename("target"))
    .to_csv(index=False),
    "a label by another name": TABLE.rename(columns={"label": "Ziffer"}).to_csv(index=False),
    "columns sorted by name": TABLE[sorted(TABLE)].to_csv(index=False),
    "columns reversed": TABLE.iloc[:, ::-1].to_csv(index=False),
    "an ID and remarks": pd.concat([TABLE.index.to_series(name="sample_id") + 500, TABLE], axis=1)
    .assign(Remarks="ok")
    .to_csv(index=False),
    "saved twice with its index": TABLE.reset_index(names="Unnamed: 0").to_csv(),
    "a shuffled index, no header": TABLE.set_axis(np.arange(60) * 7 % 61).to_csv(header=False),
    "capitals": TEXT.upper(),
    "semicolons and decimal commas": frame(IMAGES / 255, LABELS * 1.0).to_csv(
        index=False, sep=";", decimal=","
    ),
    "quoted decimal commas": frame(IMAGES / 255, LABELS).to_csv(index=False, decimal=","),
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", "|"),
    "spaces": TEXT.replace(",", "  "),
    "spaces after commas": TEXT.replace(",", ", "),
    "everything quoted": TABLE.to_csv(index=False, quoting=1),
    "numpy's savetxt": "# " + TABLE.astype(float).to_csv(index=False, float_format="%.18e"),
    "from -1 to 1": frame(IMAGES / 127.5 - 1, LABELS).to_csv(index=False),
    "sixteen bits": frame(IMAGES.astype(int) * 257, LABELS).to_csv(index=False),
    "Windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "an old Mac": TEXT.replace("\n", "\r"),
    "empty rows": TEXT.replace("\n", "\n\n" + "," * 784 + "\n"),
    "a separator at each end": TEXT.replace("\n", ",\n"),
    "a title": with_title(TEXT, "Digits of class 7b, March 2026"),
    "a title as Excel pads it": with_title(TEXT, "Digits" + "," * 784),
    "Excel's hint": with_title(TEXT.replace(",", ";"), "sep=;"),
    "a label and its character": LABEL_LAST.assign(character=LABELS + 65).to_csv(index=False),
    "one-hot, last": PIXELS.join(pd.DataFrame(np.eye(10, dtype=int)[LABELS])).to_csv(
        index=False, header=False, sep=" "
    ),
    "one-hot, first": pd.DataFrame(np.eye(10)[LABELS])
    .join(PIXELS)
    .to_csv(index=False, header=False),
    "pandas' dummies": pd.get_dummies(TABLE, columns=["label"]).to_csv(index=False),
    "a label among the pixels": TABLE[[*PIXELS.columns[:9], "label", *PIXELS.columns[9:]]].to_csv(),
    "remarks of two lines": TABLE.assign(remarks="faint,\nredrawn").to_csv(index=False),
    "two files joined": TABLE[:30].to_csv(index=False) + TABLE[30:].to_csv(index=False),
}


@pytest.mark.parametrize("quirk", ORDINARY)
def test_an_ordinary_table_reads_like_a_clean_one(tmp_path, quirk):
    (tmp_path / "t.csv").write_bytes(ORDINARY[quirk].encode())
    assert_same(own.load(tmp_path / "t.csv"))


def test_a_sorted_gzipped_table_with_bright_corners(tmp_path):
    images, labels = digits(400)
    images, labels = images[np.argsort(labels)], np.sort(labels)
    images[::9, 0, :2] = 30
    text = frame(images, labels)[[*PIXELS, "label"]].to_csv(index=False, header=False)
    (tmp_path / "t.csv").write_bytes(gzip.compress(text.encode()))
    data = own.load(tmp_path / "t.csv")
    assert_same(data, own.load((images, labels)))
    assert "labels from column 785" in data.info.reading


def edited(line, column, value):
    rows = [row.split(",") for row in TEXT.splitlines()]
    rows[line - 1][column - 1 : column] = value
    return "\n".join(map(",".join, rows))


NOISE = np.random.default_rng(0).integers(10, size=(60, 17))
BROKEN = {
    "line 5: it has 784 cells": edited(5, 9, []),
    "line 2: it has 786 cells": edited(2, 9, ["0", "0"]),
    "line 50, column 9: 'x' is not a number": edited(50, 9, ["x"]),
    "line 7, column 300: the cell is empty": edited(7, 300, [""]),
    "line 7: the pixel 300 is above 255": edited(7, 300, ["300"]),
    "line 7: the pixel -1 is negative": edited(7, 300, ["-1"]),
    "line 7, column 300: 'nan' is not a number": edited(7, 300, ["NaN"]),
    "line 8: its label is missing": edited(8, 1, [""]),
    "line 8: the label 2.5 is a quantity": edited(8, 1, ["2.5"]),
    "line 8: the label 'about 8' is not a number": edited(8, 1, ["about 8"]),
    "line 9: its label is missing": edited(9, 1, ["#DIV/0!"]),
    "it has no labels; name their file": PIXELS.to_csv(header=False),
    "IDs and not classes": frame(IMAGES, [f"{n}.png" for n in range(60)]).to_csv(index=False),
    "there is one class": frame(IMAGES[:, 6:15, 6:15], LABELS * 0 + 3).to_csv(
        index=False, header=False
    ),
    "line 61: it has": TEXT[:-500],
    "no labels": PIXELS.to_csv(index=False),
    "no column can be an input": "ImageId,Label\n1,2\n2,0\n",
    "no rows of data": TEXT.splitlines()[0],
    "two classes or more": frame(IMAGES, LABELS * 0).to_csv(index=False),
    "one class or none": frame(IMAGES, LABELS * 0).to_csv(index=False, header=False),
    "each of column 1, .* could be the label": pd.DataFrame(NOISE).to_csv(
        index=False, header=False
    ),
    "no square image": TABLE.iloc[:, :700].to_csv(index=False),
    "spelt in two ways, Cat and cat": frame(
        IMAGES, np.array(["cat", "Cat", "dog"])[LABELS % 3]
    ).to_csv(index=False),
    "line 62: 'Total' marks it as a summary": frame(
        IMAGES, np.array(["a", "b"])[LABELS % 2]
    ).to_csv(index=False)
    + "Total"
    + ",0" * 784,
    "line 4: a quote is opened": edited(4, 1, ['"4']),
    "web page": "<!DOCTYPE html><title>404</title>",
    "not UTF-8": TEXT.encode("utf-16"),
    "cut short": gzip.compress(TEXT.encode())[:-100],
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_table_is_refused_with_the_place_and_the_cause(tmp_path, message):
    content = BROKEN[message]
    (tmp_path / "t.csv.gz").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=f"t.csv.gz.*{message}"):
        own.load(tmp_path / "t.csv.gz")


SMALL = frame(IMAGES[:, 8:20:3, 8:20:3] / 255, LABELS % 3)
WORDED = SMALL.assign(label=np.array(["cat", "dog", "hen"])[LABELS % 3])


def with_row(table, row, at=60, **cells):
    """The table's text, with one more row on line `at` + 2."""
    extra = pd.DataFrame([{**row, **cells}])
    return pd.concat([table[:at], extra, table[at:]])[table.columns].to_csv(index=False)


def numbered(table, pattern="{}"):
    return table.assign(id=list(map(pattern.format, range(60))))[["id", *table]]


SUMMARISED = {
    "totals behind an ID": (62, with_row(numbered(SMALL), SMALL.sum(), id="Total")),
    "totals in another language": (62, with_row(numbered(SMALL), SMALL.sum(), id="Итого")),
    "totals with no word": (62, with_row(SMALL, SMALL.sum())),
    "totals at the top": (2, with_row(TABLE, TABLE.sum(), 0)),
    "totals of signed pixels": (62, with_row(2 * SMALL - 1, (2 * SMALL - 1).sum())),
    "rounded means in the middle": (32, with_row(TABLE, TABLE.mean().round(), 30)),
    "means to two places": (62, with_row(SMALL, SMALL.mean().round(2), label=1)),
    "maxima behind file names": (62, with_row(numbered(SMALL, "{}.png"), SMALL.max(), id="MAX:")),
    "medians among worded labels": (12, with_row(WORDED, SMALL.median(), 10, label="Median")),
    "maxima with no word": (62, with_row(TABLE, TABLE.max())),
    "minima with no word": (62, with_row(SMALL, SMALL.min())),
    "medians with no word": (62, with_row(TABLE, TABLE.median())),
    "rounded deviations": (62, with_row(TABLE, TABLE.std().round())),
    "a subtotal": (4, with_row(WORDED, SMALL[:2].sum(), 2, label="cat Total")),
}


@pytest.mark.parametrize("kind", SUMMARISED)
def test_a_row_that_sums_up_the_others_is_refused_in_either_part(tmp_path, kind):
    line, text = SUMMARISED[kind]
    (tmp_path / "t.csv").write_text(text, "utf-8")
    training = IMAGES if len(text) > 60 * 784 else IMAGES[:, 8:20:3, 8:20:3]
    for parts in ([tmp_path / "t.csv"], [(training, LABELS), tmp_path / "t.csv"]):
        with pytest.raises(InputError, match=f"t.csv, line {line}: .*other rows.*remove it"):
            own.load(*parts)


NO_SUMMARIES = {
    "a class called sum": SMALL.assign(label=["0", "1", "sum"] * 20),
    "a writer called Max": SMALL.assign(writer=["Ann"] * 59 + ["Max"]),
    "a remark": SMALL.assign(remarks=[""] * 59 + ["average"]),
    "a blank and a full image": frame(
        np.concatenate([IMAGES[2:], 0 * IMAGES[:1], 255 + 0 * IMAGES[:1]]), LABELS
    ),
    "evenly rising images": frame(np.arange(61 * 16).reshape(61, 4, 4) / 976, np.arange(61) % 2),
}


@pytest.mark.parametrize("kind", NO_SUMMARIES)
def test_a_row_that_only_resembles_a_summary_is_read(tmp_path, kind):
    NO_SUMMARIES[kind].to_csv(tmp_path / "t.csv", index=False)
    info = own.load(tmp_path / "t.csv").info
    assert info.pool_images + info.test_images == len(NO_SUMMARIES[kind])


@pytest.mark.parametrize(
    ("images", "stray"),
    [
        (IMAGES / 255, 255),
        (IMAGES / 255 * np.linspace(1, 0.3, 60)[:, None, None] ** 2, 30),
        (IMAGES // 16, 12),
        (IMAGES // 128, 9),
        (IMAGES / 127.5 - 1, 40),
    ],
    ids=["fractions", "uneven", "sixteen levels", "bits", "signed"],
)
def test_a_stray_image_never_sets_the_scale_of_the_rest(images, stray):
    images = images.copy()
    images[[7, 30]] *= stray
    with pytest.raises(InputError, match=r"image 7: its pixels reach .* most images"):
        own.load((images, LABELS))


def test_pixels_with_a_long_tail_are_read():
    standardised = (IMAGES - IMAGES.mean(axis=0)) / (IMAGES.std(axis=0) + 1e-9)
    assert own.load((standardised, LABELS)).info.pool_images == 51


def test_a_bright_image_that_leaves_the_scale_alone_is_read():
    images = np.concatenate([IMAGES[:1], IMAGES[1:] // 4])
    assert own.load((images, LABELS)).info.pixel_range == (0, 255)


@pytest.mark.parametrize(
    ("name", "first", "levels"),
    [
        ("batch.bin", 1, (1, 256)),
        ("bright.bin", 1, (100, 256)),
        ("grey.bin", 128, (100, 256)),
        ("dark.bin", 1, (1, 100)),
        ("misnamed.csv", 1, (1, 256)),
    ],
)
def test_a_binary_file_gets_no_advice_for_another_format(tmp_path, name, first, levels):
    pixels = np.random.default_rng(0).integers(*levels, 3072, np.uint8)
    (tmp_path / name).write_bytes(bytes([first]) + pixels.tobytes())
    with pytest.raises(InputError, match="data must be IDX, CSV"):
        own.load(tmp_path / name)


def test_idx_as_unzippers_and_torchvision_leave_it(tmp_path):
    expected = own.load((IMAGES, LABELS), digits(20, 60))
    for zipped in (False, True):
        raw = write_idx(tmp_path / "a/MNIST/raw", IMAGES, LABELS, zipped=zipped)
        write_idx(raw, *digits(20, 60), "t10k", zipped=zipped)
    dotted = write_idx(
        write_idx(tmp_path / "b", IMAGES, LABELS, joint="."), *digits(20, 60), "T10K", "."
    )
    for file in list(dotted.iterdir()):
        (dotted / file.name.replace(".", "-")).mkdir()
        file.rename(dotted / file.name.replace(".", "-") / file.name)
    for path in (tmp_path / "a", raw, raw / "train-images-idx3-ubyte.gz", dotted):
        assert_same(own.load(path), expected)
    with pytest.raises(InputError, match="holds 2 data sets"):
        own.load(tmp_path)


def test_emnist_and_fashion_come_out_right(tmp_path):
    letters = own.load(
        write_idx(tmp_path / "e", IMAGES.transpose(0, 2, 1), LABELS + 1, "emnist-letters-train")
    )
    assert_same(letters, own.load((IMAGES, LABELS), class_names=list("ABCDEFGHIJ")))
    labels = np.concatenate([[9, 0, 0, 3, 0, 2, 7, 2, 5, 5], LABELS[10:]])
    assert own.load(write_idx(tmp_path / "f", IMAGES, labels)).info.class_names[::9] == (
        "T-shirt/top",
        "Ankle boot",
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx_bytes(IMAGES)[:-1], "cut short"),
        (idx_bytes(IMAGES) + b"\0", "goes on past"),
        (idx_bytes(IMAGES[1:]), "59 images but train-labels-idx1-ubyte has 60"),
        (idx_bytes(LABELS), "dimensions"),
        (b"<html>", "web page"),
        (struct.pack(">4I", 0x803, 2**31, 28, 28), "the limit is 2,000,000"),
    ],
    ids=range(6),
)
def test_broken_idx(tmp_path, content, message):
    (write_idx(tmp_path, IMAGES, LABELS) / "train-images-idx3-ubyte").write_bytes(content)
    with pytest.raises(InputError, match=f"train-images.*{message}"):
        own.load(tmp_path)


def test_arrays_in_their_usual_shapes():
    colour = np.repeat(IMAGES[..., None], 3, axis=3)
    for images in (
        IMAGES.reshape(60, -1),
        IMAGES[..., None] / 255,
        IMAGES[:, None].astype(np.float32),
        colour,
        PIXELS,
    ):
        assert_same(own.load((images, LABELS)))
    for labels in (
        np.eye(10)[LABELS],
        LABELS[:, None],
        LABELS.astype(str),
        LABELS.tolist(),
        pd.Series(LABELS * 1.0),
    ):
        assert_same(own.load((IMAGES, labels)))
    assert own.load((IMAGES // 16, LABELS)).pool.images.max() == 255
    with pytest.raises(InputError, match="60 images but 59 labels"):
        own.load((IMAGES, LABELS[1:]))


def test_npz_is_never_unpickled_and_is_sized_before_it_is_read(tmp_path):
    with pytest.raises(InputError, match="Python objects"):
        own.load(write_npz(tmp_path, IMAGES, LABELS.astype(object)))
    with (
        zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive,
        archive.open("x_train.npy", "w") as file,
    ):
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 28, 28)}
        )
    with pytest.raises(InputError, match="the limit is"):
        own.load(tmp_path / "huge.npz")


def test_photos_of_mixed_sizes_are_prepared(tmp_path):
    for part, (images, labels) in (("Train", digits(30)), ("test", digits(10, 30))):
        photos = [
            np.asarray(Image.fromarray(255 - image).resize((90 + n, 100)))
            for n, image in enumerate(images)
        ]
        write_folders(tmp_path, photos, labels).rename(tmp_path / part)
    Image.new("L", (50, 50), 200).save(tmp_path / "Train/5/blank.png")
    (tmp_path / "Train/5/Thumbs.db").write_text("")
    data = own.load(tmp_path)
    assert (data.info.pool_images, data.info.test_images, data.info.preparation.kind) == (
        30,
        10,
        "drawing",
    )
    assert np.corrcoef(data.pool.images.ravel(), IMAGES[:30].ravel())[0, 1] > 0.8
    assert "blank.png" in data.info.warnings[0]


def test_the_held_out_part_is_stratified_and_overlap_is_warned_of(tmp_path):
    data = own.load((digits(400)[0], np.repeat([0, 1], [300, 100])))
    assert (np.bincount(data.test.labels).tolist(), data.info.warnings) == ([45, 15], ())
    overlapping = own.load(write_csv(tmp_path, IMAGES, LABELS), digits(20, 55))
    assert "5 of the 20 test images are also among the training" in overlapping.info.warnings[0]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("zip/mnist/training", "zip/mnist/testing"),
        ("train/train", "test/test"),
    ],
)
def test_parts_are_not_taken_for_classes(tmp_path, train, test):
    for name, part in ((train, (IMAGES, LABELS)), (test, digits(20, 60))):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write_folders(tmp_path, *part).rename(tmp_path / name)
    assert_same(own.load(tmp_path), own.load((IMAGES, LABELS), digits(20, 60)))


def test_two_levels_that_could_be_the_class_are_refused(tmp_path):
    for writer in ("anna", "ben"):
        write_folders(tmp_path, IMAGES, LABELS).rename(tmp_path / writer)
    with pytest.raises(InputError, match="either level could be the class"):
        own.load(tmp_path)


def test_wide_rows_are_read(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(6, 300, 300))
    data = own.load(write_csv(tmp_path, images, np.arange(6) % 2))
    assert_same(data, own.load((images, np.arange(6) % 2)))


def test_a_header_that_promises_too_much_is_refused_before_memory_is_taken(tmp_path):
    with (tmp_path / "x.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (1_900_000, 32, 32)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="bytes, and the limit is"):
        own.load(tmp_path / "x.npy")


def test_the_user_can_name_the_labels_column(tmp_path):
    TABLE.rename(columns={"label": "a"}).assign(b=LABELS % 2).to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"column 2 \(a\), column 787 \(b\).*--labels"):
        own.load(tmp_path / "t.csv")
    for column in ("a", "A", "2"):
        assert_same(own.load(tmp_path / "t.csv", labels=column))
    with pytest.raises(InputError, match="no column c for --labels"):
        own.load(tmp_path / "t.csv", labels="c")
    pd.DataFrame(NOISE).to_csv(tmp_path / "t.csv", index=False, header=False)
    data = own.load(tmp_path / "t.csv", labels="17")
    np.testing.assert_equal(data.pool, own.load((NOISE[:, :16], NOISE[:, 16])).pool)
