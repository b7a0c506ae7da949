"""What is known about published data sets that their files do not say."""

import string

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


def name_published_classes(source: Source, file_name: str) -> None:
    """Name the classes of EMNIST and of Fashion-MNIST."""
    if source.pixels.shape[1:] != (28, 28) or source.labels is None or source.class_names:
        return
    file_name, names = file_name.lower(), {}
    begins = " ".join(map(str, source.labels[:10].tolist()))
    if file_name.startswith("emnist"):
        names = next((known for split, known in EMNIST.items() if split in file_name), {})
    elif begins in FASHION_BEGINS or ("fashion" in file_name and "mnist" in file_name):
        names = dict(enumerate(FASHION))
    source.class_names = {str(label): name for label, name in names.items()}
