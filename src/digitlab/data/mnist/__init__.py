"""The MNIST files that ship inside the package."""

import contextlib
import functools
import hashlib
import threading
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from digitlab.arrays import Pixels
from digitlab.data.dataset import DataInfo, Dataset, Part
from digitlab.errors import StoreError

FOLDER = Path(__file__).parent
CREDIT = (
    "MNIST is by Yann LeCun, Corinna Cortes and Christopher J. C. Burges, from NIST's Special "
    "Databases 1 and 3, under the licence CC BY-SA 3.0."
)
SHA256 = {  # of the unzipped files
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
INFO = DataInfo(
    name="MNIST",
    sha256=hashlib.sha256("".join(SHA256.values()).encode()).hexdigest(),
    height=28,
    width=28,
    class_names=tuple("0123456789"),
    pool_images=60_000,
    test_images=10_000,
)


_copies: list[Dataset] = []
_loading = threading.Lock()


def load() -> Dataset:
    with _loading:
        return _copies[-1] if _copies else _from_files()


def load_in_background() -> None:
    """Start loading MNIST in a thread, beside the imports. `load` reports any error."""

    def quietly() -> None:
        with contextlib.suppress(StoreError):
            load()

    threading.Thread(target=quietly, daemon=True).start()


def use_copy(data: Dataset) -> None:
    """Make `load` return this copy. A browser tab has no files, and downloads MNIST."""
    _copies.append(data)


@functools.cache
def _from_files() -> Dataset:
    return Dataset(INFO, _part("train", INFO.pool_images), _part("t10k", INFO.test_images))


def _part(prefix: str, count: int) -> Part:
    images = _read(f"{prefix}-images-idx3-ubyte", 16, count * INFO.size.inputs)
    labels = _read(f"{prefix}-labels-idx1-ubyte", 8, count)
    return Part(images.reshape(count, -1), labels.astype(np.int32))


def _read(name: str, header: int, size: int) -> Pixels:
    path = FOLDER / f"{name}.gz"
    try:
        content = zlib.decompress(path.read_bytes(), wbits=31, bufsize=header + size)  # 31 is gzip
    except (OSError, zlib.error) as error:
        raise StoreError(f"{path} cannot be read ({error}); reinstall digitlab") from error
    if hashlib.sha256(content).hexdigest() != SHA256[name]:
        raise StoreError(f"{path} does not match MNIST's hash; reinstall digitlab")
    return np.frombuffer(content, np.uint8, offset=header)


def with_info(info: DataInfo) -> Dataset:
    """Return MNIST as a run describes it, which may withhold some images."""
    data = load()
    return data if data.info == info else replace(data, info=info)
