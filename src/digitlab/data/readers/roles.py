"""Infers what a file or an array holds from its name, such as X_train or t10k-labels-idx1-ubyte."""

import functools
import re
from typing import NamedTuple

PARTS = {
    **dict.fromkeys(("train", "training", "tra", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "tes", "tst", "t10k"), "test"),
}
KINDS = {
    **dict.fromkeys(("x", "image", "images", "img", "imgs", "features", "pixels"), "images"),
    **dict.fromkeys(("y", "label", "labels", "lbl", "lbls", "target", "targets"), "labels"),
}
SHARD = re.compile(r"(-\d+-of-\d+(-[0-9a-f]+)?|^\d{4,}|^part-\d+.*)(?=\.parquet$)")
# Formats, sizes such as 60k x 784, and a browser's "(1)" say nothing of which set a file is in.
FORMAT_MARKS = re.compile(r"idx\d[-._][a-z]+|\d+k? ?x ?\d+|\(\d+\)|^arr_\d+$")
FILLERS = {
    *("data", "set", "csv", "tsv", "txt", "jsonl", "npy", "npz", "parquet"),
    *("gz", "bz2", "xz", "zip"),
}
WORD = re.compile(r"t10k|[a-z]+|\d+|[^\W_]+")
GLUED = re.compile(r"(train(?:ing)?|(?<!la)(?<!con)test(?:ing)?|labels?(?!l?ed)|images?)")


class Role(NamedTuple):
    part: str | None  # train, validation or test
    kind: str | None  # images or labels
    set: frozenset[str]  # the other words, which the files of one data set share


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    plain = GLUED.sub(r" \1 ", FORMAT_MARKS.sub(" ", SHARD.sub("", spaced)))
    return [word for word in WORD.findall(plain) if word not in FILLERS]


@functools.lru_cache(maxsize=4096)
def role_of(*names: str) -> Role:
    """Work out a role from the names on a path, outermost first. The innermost prevails."""
    part = kind = None
    others: set[str] = set()
    for words in map(_words, names):
        parts = {PARTS[word] for word in words if word in PARTS}
        kinds = {KINDS[word] for word in words if word in KINDS}
        if len(parts) == 1:
            part = parts.pop()
        if kinds:
            kind = "labels" if "labels" in kinds else "images"
        others.update(word for word in words if word not in PARTS and word not in KINDS)
    return Role(part, kind, frozenset(others))
