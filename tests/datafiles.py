"""Writes labelled images in each format that digitlab reads."""

import gzip
import io
import struct

import numpy as np
import pandas as pd
from PIL import Image

from digitlab.data import mnist, own


def digits(count=60, first=0):
    images, labels = mnist.load().pool.take(np.arange(first, first + count))
    return images.reshape(-1, 28, 28), labels


def assert_same(data, expected=None):
    """By default, as the first 60 digits."""
    expected = expected or own.load(digits())
    assert data.info.class_names == expected.info.class_names
    for ours, theirs in zip(
        (*data.pool, *data.test), (*expected.pool, *expected.test), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
    assert data.info.sha256 == expected.info.sha256


def png(image):
    Image.fromarray(image).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def idx_bytes(array):
    return (
        struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        + array.astype(np.uint8).tobytes()
    )


def write_idx(folder, images, labels, prefix="train", joint="-", zipped=False):
    folder.mkdir(parents=True, exist_ok=True)
    for kind, array in (("images", images), ("labels", labels)):
        path = folder / f"{prefix}-{kind}{joint}idx{array.ndim}-ubyte{'.gz' * zipped}"
        path.write_bytes(gzip.compress(idx_bytes(array)) if zipped else idx_bytes(array))
    return folder


def frame(images, labels):
    table = pd.DataFrame(images.reshape(len(images), -1)).add_prefix("pixel")
    return pd.concat([pd.DataFrame({"label": labels}), table], axis=1)


def write_csv(folder, images, labels):
    frame(images, labels).to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


def write_npz(folder, images, labels):
    np.savez_compressed(folder / "data.npz", x_train=images, y_train=labels)
    return folder / "data.npz"


def write_folders(folder, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / "pictures" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / "pictures" / str(label) / f"{number}.png")
    return folder / "pictures"


WRITERS = [write_idx, write_csv, write_npz, write_folders]
