"""Data sets as people hold them: several files, archives, and labels apart from their images."""

import gzip
import io
import json
import os
import pickle
import shutil
import struct
import subprocess
import sys
import tarfile
import zipfile

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import torch
from datafiles import assert_same, digits, frame, idx_bytes, png, write_folders
from PIL import Image
from sklearn.datasets import dump_svmlight_file

from digitlab.data import own
from digitlab.data.readers.formats import archives
from digitlab.errors import InputError

(X, Y), (X_TEST, Y_TEST) = TRAIN, TEST = digits(60), digits(20, 60)
BOTH = own.load(TRAIN, TEST)


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def npz(*arrays, **named):
    np.savez(content := io.BytesIO(), *arrays, **named)
    return content.getvalue()


def csv(table, **options):
    return pd.DataFrame(table).to_csv(**{"index": False} | options).encode()


def bare(array):
    return csv(array.reshape(len(array), -1), header=False)


def unlabelled(images):
    return frame(images, np.zeros(len(images))).drop(columns="label")


def hugging_face(images, labels, names=None):
    table = pa.table({"image": [{"bytes": png(x), "path": None} for x in images], "label": labels})
    features = {"label": {"names": names or list("0123456789"), "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), content := io.BytesIO())
    return content.getvalue()


def pictures(folder, images, first=0):
    return {f"{folder}/{n}.png": png(image) for n, image in enumerate(images, first)}


def listing(labels, pattern="{}.png", first=0):
    names = [pattern.format(n) for n in range(first, first + len(labels))]
    return pd.DataFrame({"filename": names, "label": labels})


def json_lines(table):
    return table.to_json(orient="records", lines=True).encode()


def in_batches(folder, images, labels, name="metadata.jsonl", write=json_lines, column="label"):
    """Hugging Face's layout, with the pictures in folders that are no classes."""
    names = [f"batch{n % 2}/{n}.png" for n in range(len(images))]
    files = {f"{folder}/{each}": png(image) for each, image in zip(names, images, strict=True)}
    return files | {f"{folder}/{name}": write(pd.DataFrame({"file_name": names, column: labels}))}


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, each in files.items():
            archive.writestr(name, each)
    return content.getvalue()


def qmnist(labels):
    wide = np.column_stack([labels, np.arange(7 * len(labels)).reshape(-1, 7) % 9])
    return struct.pack(">4B2I", 0, 0, 0x0C, 2, *wide.shape) + wide.astype(">i4").tobytes()


def laid_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


SPLIT = ["train"] * 60 + ["Test"] * 20
CLASS_FOLDERS = {f"{y}/{n}.png": png(x) for n, (x, y) in enumerate(zip(X, Y, strict=True))}
WITH_A_TEST_PART = {
    "Kaggle's tables": {"mnist_train.csv": csv(frame(*TRAIN)), "mnist_test.csv": csv(frame(*TEST))},
    "UCI's suffixes": {"digits.tra": csv(frame(*TRAIN)), "digits.tes": csv(frame(*TEST))},
    "a validation table": {
        "train.csv": csv(frame(X[:50], Y[:50])),
        "val.csv": csv(frame(X[50:], Y[50:])),
        "test.csv": csv(frame(*TEST)),
    },
    "x beside x_test": {"d.npz": npz(x=X, y=Y, x_test=X_TEST, y_test=Y_TEST)},
    "MedMNIST": {
        "d.npz": npz(
            train_images=X[:50],
            train_labels=Y[:50, None],
            val_images=X[50:],
            val_labels=Y[50:, None],
            test_images=X_TEST,
            test_labels=Y_TEST[:, None],
        )
    },
    "four .npy files, one-hot": {
        "trainX.npy": npy(X),
        "trainY.npy": npy(np.eye(10)[Y]),
        "testX.npy": npy(X_TEST),
        "testY.npy": npy(np.eye(10)[Y_TEST]),
    },
    "four .npz files": {
        f"k-{part}-{kind}.npz": npz(array)
        for part, pair in (("train", TRAIN), ("test", TEST))
        for kind, array in zip(("imgs", "labels"), pair, strict=True)
    },
    "four tables": {
        "csvTrainImages 60 x 784.csv": bare(X),
        "csvTrainLabel 60 x 1.csv": bare(Y),
        "csvTestImages 20 x 784.csv": bare(X_TEST),
        "csvTestLabel 20 x 1.csv": bare(Y_TEST),
    },
    "four tables as pandas writes them": {
        "X_train.csv": csv(X.reshape(60, -1)),
        "y_train.csv": csv(Y),
        "X_test.csv": csv(X_TEST.reshape(20, -1), index=True),
        "y_test.csv": csv(Y_TEST, index=True),
    },
    "IDX under other names, and QMNIST's labels": {
        "X_k_train-idx3-ubyte.gz": gzip.compress(idx_bytes(X)),
        "y_k_train-idx1-ubyte.gz": gzip.compress(idx_bytes(Y)),
        "k-test-images-idx3-ubyte": idx_bytes(X_TEST),
        "k-test-labels-idx2-int": qmnist(Y_TEST),
    },
    "Parquet in shards": {
        "m/train-00000-of-00002.parquet": hugging_face(X[:25], Y[:25]),
        "m/train-00001-of-00002.parquet": hugging_face(X[25:], Y[25:]),
        "m/test-00000-of-00001.parquet": hugging_face(*TEST),
    },
    "Parquet of pixels and of lists": {
        "train.parquet": frame(*TRAIN).to_parquet(),
        "test.parquet": pd.DataFrame({"image": X_TEST.tolist(), "label": Y_TEST}).to_parquet(),
    },
    "flat folders and one table": {
        **pictures("train", X),
        **pictures("test", X_TEST, 60),
        "labels.csv": csv(listing([*Y, *Y_TEST]).sample(frac=1, random_state=0)),
    },
    "flat folders, each with a table of bare IDs": {
        **pictures("Images/train", X),
        **pictures("Images/test", X_TEST),
        "train.csv": csv(listing(Y, "{}").rename(columns={"filename": "id"})),
        "test.csv": csv(listing(Y_TEST, "{}"), sep=";", header=False),
    },
    "a column that gives the part": {
        "d.csv": csv(frame(np.concatenate([X, X_TEST]), [*Y, *Y_TEST]).assign(split=SPLIT))
    },
    "one folder, and a column that gives the part": {
        **pictures("images", [*X, *X_TEST]),
        "labels.csv": csv(listing([*Y, *Y_TEST]).assign(Split=SPLIT)),
    },
    "one folder, and a table for each part": {
        **pictures("images", [*X, *X_TEST]),
        "train.csv": csv(listing(Y)),
        "test.csv": csv(listing(Y_TEST, first=60)),
    },
    "folders that both count from 0, and a column that gives the part": {
        **pictures("train", X),
        **pictures("test", X_TEST),
        "labels.csv": csv(pd.concat([listing(Y), listing(Y_TEST)]).assign(split=SPLIT)),
    },
    "a file that is itself called test": {
        "my_test.npz": npz(x=X, y=Y, x_test=X_TEST, y_test=Y_TEST)
    },
    "IDX with no suffix": {
        f"{part}-{kind}": idx_bytes(array)
        for part, pair in (("train", TRAIN), ("test", TEST))
        for kind, array in zip(("images", "labels"), pair, strict=True)
    },
    "Parquet files that number their classes differently": {
        "train.parquet": hugging_face(*TRAIN),
        "test.parquet": hugging_face(X_TEST, 9 - Y_TEST, list("9876543210")),
    },
    "tables, with copies in folders of their names": {
        f"{folder}{part}.csv": csv(frame(*pair))
        for part, pair in (("train", TRAIN), ("test", TEST))
        for folder in ("", f"{part}/")
    },
    "metadata.jsonl": in_batches("train", *TRAIN) | in_batches("test", *TEST),
    "one table still packed": {
        "train.csv.zip": zipped({"train.csv": csv(frame(*TRAIN))}),
        "test.csv": csv(frame(*TEST)),
    },
    "zip files in a folder": {
        "train.csv.zip": zipped({"train.csv": csv(frame(*TRAIN))}),
        "test.csv.zip": zipped({"test.csv": csv(frame(*TEST))}),
    },
}
WITHOUT_A_TEST_PART = {
    "two .npy files": {"X_digits.npy": npy(X), "y_digits.npy": npy(Y)},
    "plainly named labels": {"digits.npy": npy(X), "labels.txt": bare(Y)},
    "a title above the labels": {
        "x.npy": npy(X),
        "y.csv": b"Class 7b, May\n\n" + csv({"Label": Y}),
    },
    "a table of pictures with pandas' row numbers": {
        **pictures("images", X),
        "labels.csv": csv(listing(Y, "{}")[::-1].reset_index(drop=True), index=True),
    },
    "class folders, with notes and other tables": {
        **CLASS_FOLDERS,
        "README.txt": b"Digits, by us, 2020.\nFree to use.\nNo warranty.\n",
        "counts.csv": csv({"label": range(10), "count": np.bincount(Y)}),
        "writers.csv": csv(listing(np.arange(60) % 7).rename(columns={"label": "writer"})),
    },
    "test pictures with only placeholders": {
        **pictures("train", X),
        **pictures("test", X_TEST, 60),
        "train.csv": csv(listing(Y)),
        "sample.csv": csv(listing(0 * Y_TEST, first=60)),
    },
    "a test table with only placeholders": {
        "train.csv": csv(frame(*TRAIN)),
        "test.csv": csv(frame(X_TEST, 0 * Y_TEST)),
    },
    "other arrays beside the images": {"d.npz": npz(x=X, y=Y, mean=X.mean(axis=0), classes=10)},
    "one-hot columns out of order": {
        "d.csv": csv(pd.concat([unlabelled(X), pd.get_dummies(Y).iloc[:, ::-1]], axis=1))
    },
    "pixels called by column and row": {
        "d.csv": csv(
            frame(*TRAIN).set_axis(["label", *(f"x{n % 28}y{n // 28}" for n in range(784))], axis=1)
        )
    },
    "Spark's parts": {
        "part-00000-a.snappy.parquet": frame(X[:25], Y[:25]).to_parquet(),
        "part-00001-b.snappy.parquet": frame(X[25:], Y[25:]).to_parquet(),
    },
    "metadata.csv": in_batches("set", *TRAIN, "metadata.csv", csv),
    "class folders, with captions": {
        **CLASS_FOLDERS,
        "metadata.jsonl": json_lines(
            pd.DataFrame({"file_name": list(CLASS_FOLDERS), "text": [f'a "{y}' for y in Y]}).assign(
                boxes=[[0, 0, 28, 28]] * 60
            )
        ),
    },
    "labels in the array": {"d.npy": npy(frame(*TRAIN).to_numpy())},
    "tables joined by ID": {
        "images.csv": csv(unlabelled(X).rename_axis("id"), index=True),
        "labels.csv": csv(pd.DataFrame({"id": range(60), "label": Y})[::-1]),
    },
    "a table with other people's paths and a flag": {
        **pictures("images", X),
        "list.csv": csv(listing(Y, r"..\data\images\{}.png").assign(flag=Y > 4), header=False),
    },
    "a competition": {
        **pictures("train", X),
        **pictures("test", X_TEST),
        "labels.csv": csv(listing(Y)),
        "sample_submission.csv": csv(listing(0 * Y_TEST, "test/{}.png")),
    },
    "a competition's tables": {
        "train.csv": csv(frame(*TRAIN)),
        "test.csv": csv(unlabelled(X_TEST).rename_axis("id"), index=True),
        "sample_submission.csv": csv({"id": range(20), "label": 0}),
    },
    "Parquet whose test labels are withheld": {
        "train.parquet": hugging_face(*TRAIN),
        "test.parquet": hugging_face(X_TEST, np.full(20, -1)),
    },
}


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
@pytest.mark.parametrize("layout", WITH_A_TEST_PART | WITHOUT_A_TEST_PART)
def test_every_layout_gives_the_same_data(tmp_path, layout, packing):
    path = laid_out(tmp_path / "set", (WITH_A_TEST_PART | WITHOUT_A_TEST_PART)[layout])
    if packing:
        path = shutil.make_archive(tmp_path / "download", packing, tmp_path, "set")
    assert_same(own.load(path), BOTH if layout in WITH_A_TEST_PART else None)


def test_one_file_of_a_set_brings_the_rest(tmp_path):
    laid_out(tmp_path, WITH_A_TEST_PART["four .npy files, one-hot"] | {"y_pred.npy": npy(Y)})
    assert_same(own.load(tmp_path / "trainX.npy"), BOTH)
    assert_same(own.load(tmp_path / "testX.npy"), own.load(TEST))


def test_whatever_is_left_out_is_named(tmp_path):
    files = WITHOUT_A_TEST_PART["a competition"] | {"notes.md": b"hello", ".DS_Store": b""}
    del files["train/59.png"]
    warnings = " ".join(own.load(laid_out(tmp_path / "a", files)).info.warnings)
    for name in ("sample_submission.csv", "notes.md", "59.png", "20 pictures with no label"):
        assert name in warnings
    assert "DS_Store" not in warnings
    extra = laid_out(tmp_path / "b", {"d.npz": npz(x=X, y=Y, writers=np.arange(60))})
    assert own.load(extra / "d.npz").info.warnings == ("Not used: writers of d.npz.",)


def test_one_array_for_each_class(tmp_path):
    names = ["hot_dog", "train", "x", "y"]
    files = {f"full_bitmap_{name}.npy": npy(X[n == Y % 4]) for n, name in enumerate(names)}
    order = np.argsort(Y % 4, kind="stable")
    expected = own.load((X[order], np.array(names)[Y[order] % 4]))
    assert_same(own.load(laid_out(tmp_path, files)), expected)


def test_a_class_called_train_is_no_part(tmp_path):
    vehicles = np.array(["bus", "car", "train"])[Y % 3]
    assert_same(own.load(write_folders(tmp_path, X, vehicles)), own.load((X, vehicles)))


def test_parquet_brings_its_class_names_and_rows_need_not_be_square(tmp_path):
    laid_out(tmp_path, {"d.parquet": hugging_face(X, Y % 2, ["shoe", "bag"])})
    assert own.load(tmp_path / "d.parquet").info.class_names == ("shoe", "bag")
    signals = own.load((X.reshape(60, -1)[:, 300:340], Y)).info
    assert (signals.height, signals.width) == (1, 40)


BY_FOLDER = {f"{n % 2}/{n}.png": png(image) for n, image in enumerate(X)}
AMBIGUOUS = {
    "no table names them.*--labels": pictures("train", X) | pictures("test", X_TEST),
    "different classes.*--labels": BY_FOLDER | {"labels.csv": csv(listing(Y))},
    "labels the same pictures.*--labels": pictures("p", X)
    | {"a.csv": csv(listing(Y)), "b.csv": csv(listing(Y % 2))},
    "0.png is labelled a second time": pictures("p", X)
    | {"a.csv": csv(pd.concat([listing(Y), listing(Y[:1])]))},
    "could hold its labels.*--labels": {"x.npy": npy(X), "y.npy": npy(Y), "labels.csv": bare(Y)},
    "60 images but y.npy has 59": {"x.npy": npy(X), "y.npy": npy(Y[1:])},
    "no labels.*--labels": {"x.npy": npy(X), "y_predicted.npy": npy(Y)},
    r"different classes.*animal.*--labels": in_batches("p", X, Y, column="animal"),
    "line 1: its label holds several values": in_batches("p", X, [[1, 2]] * 60),
    "metadata.jsonl, line 2: it is not a JSON": in_batches("p", X, Y)
    | {"p/metadata.jsonl": b'{"file_name": "batch0/0.png", "label": 5}\n{"file_name": "ba'},
    "2 data sets": {"a.csv": csv(frame(*TRAIN)), "b.csv": csv(frame(*TEST))},
}


@pytest.mark.parametrize("message", AMBIGUOUS)
def test_what_is_ambiguous_is_refused_with_the_cause(tmp_path, message):
    with pytest.raises(InputError, match=message):
        own.load(laid_out(tmp_path, AMBIGUOUS[message]))


def test_each_folder_may_have_its_own_metadata(tmp_path):
    for folder, rows in (("a", Y == 1), ("b", Y != 1)):
        table = json_lines(listing(Y[rows]).rename(columns={"filename": "file_name"}))
        laid_out(tmp_path, pictures(folder, X[rows]) | {f"{folder}/metadata.jsonl": table})
    data = own.load(tmp_path)
    read = np.concatenate([data.pool.labels, data.test.labels])
    assert (sorted(read), data.info.warnings) == (sorted(Y), ())


def without_every_fourth(labels, blank=-1):
    return [blank if n % 4 == 0 else label for n, label in enumerate(labels.tolist())]


@pytest.mark.parametrize("blank", [-1, None])
def test_rows_that_hugging_face_marks_as_unlabelled_are_left_out(tmp_path, blank):
    names, parts = ["even", "odd"], {"train": TRAIN, "test": TEST}
    for part, (images, labels) in parts.items():
        content = hugging_face(images, without_every_fourth(labels % 2, blank), names)
        laid_out(tmp_path, {f"{part}.parquet": content})
    rest = [(np.delete(x, np.s_[::4], 0), np.delete(y, np.s_[::4]) % 2) for x, y in parts.values()]
    data = own.load(tmp_path)
    assert_same(data, own.load(*rest, class_names=names))
    assert [warning.partition(" with")[0] for warning in data.info.warnings] == [
        "Left out 15 images of train.parquet",
        "Left out 5 images of test.parquet",
    ]


@pytest.mark.parametrize(
    ("labels", "names", "classes"),
    [
        ([-1, 1], None, "-1 1"),
        ([-1, 1], "no,yes", "no yes"),
        ([-1, 0, 1], None, "-1 0 1"),
        ([-1, 0, 1], "cat,dog", "cat dog"),
        ([-2, -1, 0, 1, 2], None, "-2 -1 0 1 2"),
        ([-1, 0, 1, 2], None, "0 1 2"),
        ([-1.0, 1.0, 2.0], None, "1 2"),
        ([-1, 0, 1, 2], "other,a,b,c", "other a b c"),
        ([-1, 0, 1, 2], "0=a,1=b,2=c", "a b c"),
    ],
)
def test_minus_one_is_a_class_where_it_is_named_or_labels_are_signed(labels, names, classes):
    info = own.load((X, np.resize(labels, 60)), class_names=names).info
    assert info.class_names == tuple(classes.split())
    assert info.pool_images + info.test_images == 60 * len(info.class_names) // len(labels)


def with_encoded_names(path, files, encoding):
    """A folder, a tar, or a zip that does not say how its names are encoded."""
    encoded = {name.encode(encoding): content for name, content in files.items()}
    if path.suffix == ".zip":
        stand_ins = {name: str(n).rjust(len(name), "~") for n, name in enumerate(encoded)}
        content = zipped({stand_ins[name]: each for name, each in encoded.items()})
        for name in sorted(encoded, key=len, reverse=True):
            content = content.replace(stand_ins[name].encode(), name)
        path.write_bytes(content)
    elif path.suffix == ".tar":
        with tarfile.open(path, "w", format=tarfile.GNU_FORMAT, encoding=encoding) as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    elif sys.platform == "linux":
        laid_out(path, {os.fsdecode(name): content for name, content in encoded.items()})
    else:
        pytest.skip("Only Linux lets a file's name be any bytes.")
    return path


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "folder"])
def test_names_are_utf8_and_only_a_class_is_refused_for_being_otherwise(tmp_path, name):
    def load(pattern, classes, encoding, **others):
        files = {pattern.format(classes[y % 2], n): png(X[n]) for n, y in enumerate(Y)}
        path = tmp_path / f"{encoding}{classes[0]}{name}"
        return own.load(with_encoded_names(path, files | others, encoding)).info

    assert load("p/{}/{}.png", ["Bär", "猫"], "utf-8").class_names == ("Bär", "猫")
    with pytest.raises(InputError, match=r"B\\xe4r.* is not UTF-8"):
        load("p/{}/{}.png", ["Bär", "Hund"], "latin-1")
    info = load("Übung/{}/ä{}.png", ["cat", "dog"], "latin-1", Grüße=b"hello")
    assert (info.class_names, info.warnings) == (("cat", "dog"), (r"Not used: Gr\xfc\xdfe.",))


@pytest.mark.parametrize("packed", [False, True])
def test_what_a_run_records_of_its_data_names_no_parent_folder(tmp_path, packed):
    table = listing(Y, "/home/alice/set/p/{}.png")
    table.loc[60] = [r"C:\Users\alice\lost.png", 1]
    files = pictures("p", [*X[1:], X[0][:9]], 1) | {"labels.csv": csv(table), "notes.md": b"hi"}
    path = laid_out(tmp_path / "alice" / "set", files | {"p/7.png": png(X[7][:9])})
    if packed:
        (path / "latest").symlink_to("p")
        with tarfile.open(tmp_path / "set.tar", "w") as archive:
            archive.add(path)
        path = tmp_path / "set.tar"
    recorded = repr(own.load(path).info)
    assert all(name in recorded for name in ("lost.png", "notes.md", "p/7.png", "p/60.png"))
    assert "alice" not in recorded
    assert tmp_path.name not in recorded


def test_the_user_can_name_the_labels_file(tmp_path):
    answers = csv({"writer": Y % 3, "answer": Y})
    laid_out(tmp_path, {"a.npy": npy(X), "b.csv": answers, "c.npy": npy(X_TEST), "d": bare(Y_TEST)})
    options = {"labels": f"{tmp_path / 'b.csv'}:answer", "test_labels": tmp_path / "d"}
    assert_same(own.load(tmp_path / "a.npy", tmp_path / "c.npy", **options), BOTH)
    laid_out(tmp_path, {"p.zip": zipped(BY_FOLDER | {"labels.csv": csv(listing(Y))})})
    data = own.load(tmp_path / "p.zip", labels="labels.csv")
    assert_same(data)
    assert data.info.warnings == ()


def test_transposed_images_are_turned_in_every_form(tmp_path):
    upright = X[:, ::2]
    turned, expected = upright.transpose(0, 2, 1), own.load((upright, Y))
    laid_out(tmp_path, {"t.csv": csv(frame(turned, Y))})
    for data in ((turned, Y), tmp_path / "t.csv", write_folders(tmp_path, turned, Y)):
        assert_same(own.load(data, transpose=True, image_size=(14, 28)), expected)
    laid_out(tmp_path, {"emnist-digits.csv": csv(frame(X.transpose(0, 2, 1), Y))})
    for transpose in (None, True):
        assert_same(own.load(tmp_path / "emnist-digits.csv", transpose=transpose))


def test_each_picture_is_decoded_once(tmp_path, monkeypatch):
    photos = [
        np.kron(255 - image, np.ones((1 + 5 * (n % 2),) * 2, np.uint8)) for n, image in enumerate(X)
    ]
    folder, decoded, prepare = write_folders(tmp_path, photos, Y), [], Image._getdecoder
    monkeypatch.setattr(Image, "_getdecoder", lambda *given: decoded.append(1) or prepare(*given))
    own.load(folder)
    assert len(decoded) == 60


def test_an_archive_stays_inside_its_scratch_folder_and_its_limits(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    table = csv(frame(*TRAIN))
    laid_out(tmp_path, {"up.zip": zipped({"../../escaped.csv": table})})
    with pytest.raises(InputError, match="leads outside"):
        own.load(tmp_path / "up.zip")
    with tarfile.open(tmp_path / "links.tar", "w") as archive:
        link, member = tarfile.TarInfo("out"), tarfile.TarInfo("out/escaped.csv")
        link.type, link.linkname, member.size = tarfile.SYMTYPE, str(tmp_path), len(table)
        archive.addfile(link)
        archive.addfile(member, io.BytesIO(table))
    assert own.load(tmp_path / "links.tar").info.warnings == ("Not used: the link out.",)
    monkeypatch.setattr(archives, "MAX_BYTES", 1_000_000)
    laid_out(tmp_path, {"bomb.zip": zipped({"a.zip": zipped({"b.csv": bytes(2_000_000)})})})
    with pytest.raises(InputError, match="more than the limit"):
        own.load(tmp_path / "bomb.zip")
    assert [*scratch.iterdir(), *tmp_path.rglob("escaped.csv")] == []


@pytest.mark.parametrize("packing", ["zip", "gztar", "xztar"])
def test_an_archive_that_is_cut_short_is_refused(tmp_path, packing):
    path = tmp_path / shutil.make_archive(tmp_path / "a", packing, write_folders(tmp_path, X, Y))
    whole = path.read_bytes()
    for length in (len(whole) // 2, len(whole) - 5):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="cut short"):
            own.load(path)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["train/data"], file["train/target"] = X.reshape(60, -1) / 255, Y
        file["test/data"], file["test/target"] = X_TEST.reshape(20, -1) / 255, Y_TEST


def write_new_matlab(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["X"], file["y"] = X.reshape(60, -1).T, Y[None]
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def write_arff(path):
    head = "".join(f"@attribute input{n} integer\n" for n in range(784))
    head += "@attribute class {0,1,2,3,4,5,6,7,8,9}\n"
    rows = bare(np.column_stack([X.reshape(60, -1), Y])).decode()
    path.write_text(f"% Digits\n@relation digits\n{head}@data\n{rows}")


ONLY_NAMED = {
    "a.mat": lambda path: scipy.io.savemat(path, {"data": X.reshape(60, -1).T, "label": Y[None]}),
    "b.mat": write_new_matlab,
    "both.h5": write_hdf5,
    "a.arff": write_arff,
    "a.libsvm": lambda path: dump_svmlight_file(
        X.reshape(60, -1) / 255, Y, str(path), zero_based=False
    ),
    "a.xlsx": lambda path: frame(*TRAIN).to_excel(path, index=False),
    "both.pkl.gz": lambda path: path.write_bytes(
        gzip.compress(pickle.dumps(((X[:50], Y[:50]), (X[50:], Y[50:]), TEST), protocol=2))
    ),
    "a.pkl": lambda path: path.write_bytes(pickle.dumps({"x": X, "y": Y})),
    "a.pt": lambda path: torch.save((torch.tensor(X), torch.tensor(Y)), path),
}


@pytest.mark.parametrize("name", ONLY_NAMED)
def test_the_remedy_for_a_format_that_is_only_named_converts_it(tmp_path, command, name):
    ONLY_NAMED[name](tmp_path / name)
    status, _, printed = command("train", "--data", tmp_path / name)
    message, _, script = printed.partition(":\n\n")
    assert (status, "CSV UTF-8" in message) == (2, False)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_same(own.load(tmp_path / message.split()[-1]), BOTH if "both" in name else None)


def test_test_pictures_never_take_the_training_pictures_labels(tmp_path):
    tables = {
        "train.csv": csv(listing(Y)),
        "all.csv": csv(listing(Y)),
        "test.csv": csv(listing(Y_TEST)),
    }
    laid_out(tmp_path, {**pictures("train", X), **pictures("test", X_TEST), **tables})
    folders = tmp_path / "train", tmp_path / "test"
    assert_same(own.load(*folders, labels="train.csv", test_labels="test.csv"), BOTH)
    for table in ("train.csv", "all.csv"):
        with pytest.raises(InputError, match="--test-labels"):
            own.load(*folders, labels=table)


@pytest.mark.parametrize("numbers", ["", "ImageId"])
def test_labels_that_are_numbered_in_another_order_are_refused(tmp_path, numbers):
    labels = pd.DataFrame({"label": Y}).rename_axis(numbers)[::-1]
    files = {"X.csv": csv(unlabelled(X), index=not numbers), "y.csv": csv(labels, index=True)}
    with pytest.raises(InputError, match="numbered in another order"):
        own.load(laid_out(tmp_path, files))


def test_naming_one_shard_reads_them_all(tmp_path):
    laid_out(tmp_path, WITH_A_TEST_PART["Parquet in shards"])
    assert_same(own.load(tmp_path / "m/train-00001-of-00002.parquet"))


@pytest.mark.parametrize(
    ("train", "test", "says"),
    [
        (TRAIN, (X_TEST // 4, Y_TEST), "reach only 63"),
        (((X / 255 - 0.13) / 0.31, Y), (X_TEST / 127.5 - 1, Y_TEST), "standardise these alike"),
        (TRAIN, (X, Y + 1), "start at different numbers"),
    ],
)
def test_a_test_part_that_does_not_go_with_the_training_part_is_refused(train, test, says):
    with pytest.raises(InputError, match=says):
        own.load(train, test)
