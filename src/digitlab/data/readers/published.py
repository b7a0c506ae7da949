"""What is known about published data sets that their files do not say."""

import string
from pathlib import Path

from digitlab.data.readers.source import Source

FASHION = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)
FASHION_BEGINS = ("9 0 0 3 0 2 7 2 5 5", "9 2 1 1 6 1 4 6 5 7")  # its training and its test labels
_MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"
EMNIST = {
    "letters": dict(enumerate(string.ascii_uppercase, 1)),
    "balanced": dict(enumerate(_MERGED)),
    "bymerge": dict(enumerate(_MERGED)),
    "byclass": dict(enumerate(string.digits + string.ascii_uppercase + string.ascii_lowercase)),
}


def recognise(source: Source) -> None:
    """Turns EMNIST upright, and names its classes and Fashion-MNIST's."""
    if source.pixels.shape[1:] != (28, 28):
        return
    file, names = Path(source.name).name.lower(), {}
    begins = "" if source.labels is None else " ".join(map(str, source.labels[:10].tolist()))
    if file.startswith("emnist") and ".npz" not in file and not Path(source.name).is_dir():
        source.pixels = source.pixels.transpose(0, 2, 1)
        source.notes.append("EMNIST's images turned upright")
        names = next((known for split, known in EMNIST.items() if split in file), {})
    elif begins in FASHION_BEGINS or ("fashion" in file and "mnist" in file):
        names = dict(enumerate(FASHION))
    source.class_names = source.class_names or {str(label): name for label, name in names.items()}
