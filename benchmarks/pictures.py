"""Scores `predict` on folders of real pictures, and says how far its confidence can be trusted.

A folder's SOURCES.tsv may give each picture's text: as `digits`, where a slash ends a row, or as
`text`, where a bar does. Otherwise a file's name begins with its digit, and any other name means
that it shows none. Spaces and rows are not compared, nor a point at the end of `text`, and a mark
that is no digit or sign must be read as ?.
"""

import argparse
import csv
import re
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import digitlab
from digitlab.analysis.prediction import Prediction

SURE = 0.9
AMBIGUOUS = ("dot", "minus", "slash", "z")  # Alone, each of these may fairly pass for a digit.


class Outcome(NamedTuple):
    group: str
    prediction: Prediction
    is_right: bool


def listed_texts(folder: Path) -> dict[str, dict[str, str]]:
    listing = folder / "SOURCES.tsv"
    lines = listing.read_text("utf-8").splitlines() if listing.exists() else []
    return {row["file"]: row for row in csv.DictReader(lines, delimiter="\t")}


def judged(prediction: Prediction, listed: dict[str, dict[str, str]]) -> Outcome:
    name, found = Path(prediction.file or "").name, "".join((prediction.label or "").split())
    row = listed.get(name, {})
    if "digits" in row:
        return Outcome("numbers", prediction, found == re.sub(r"\D", "", row["digits"]))
    if "text" in row:
        wanted = re.sub(r"[^-+/.,\d]", "?", re.sub(r"[|^\s]", "", row["text"]))
        group = "several rows" if "|" in row["text"] else "cells" if wanted.isdigit() else "sums"
        return Outcome(group, prediction, wanted in (found, found.removesuffix(".")))
    if name[0].isdigit():
        return Outcome("one digit", prediction, found == name[0])
    group = "no digit, but like one" if name.split("-")[0] in AMBIGUOUS else "no digit"
    return Outcome(group, prediction, prediction.label is None)


def score(folder: Path, run: str | None) -> list[Outcome]:
    started, listed = time.perf_counter(), listed_texts(folder)
    outcomes = [judged(each, listed) for each in digitlab.predict(folder, run)]
    print(f"{folder}, in {time.perf_counter() - started:.2f} s")
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.group].append(outcome)
    for group, own in groups.items():
        print(f"  {group}: {sum(each.is_right for each in own)} of {len(own)} right")
        for found in (each.prediction for each in own if not each.is_right):
            answer = (
                f"{found.label!r:.60} at {found.confidence:.2f}" if found.label else found.problem
            )
            print(f"    {Path(found.file or '').relative_to(folder)}: {answer}")
    return outcomes


def report_confidence(outcomes: list[Outcome]) -> None:
    answers = [
        (each.is_right, each.prediction.confidence or 0)
        for each in outcomes
        if each.prediction.label
    ]
    is_right, is_sure = np.array([(right, confidence > SURE) for right, confidence in answers]).T
    print(
        f"Of the {is_sure.sum()} answers above {SURE}, {is_right[is_sure].mean():.1%} are right. "
        f"Of the {is_right.sum()} right answers, {is_sure[is_right].mean():.1%} are above {SURE}."
    )


def score_mnist(run: str | None) -> None:
    """Read MNIST's test digits as pictures: four times as large, and dark on white."""
    _, (images, labels) = digitlab.mnist()
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(images):
            picture = Image.fromarray(255 - image).resize((112, 112), Image.Resampling.BICUBIC)
            picture.save(Path(folder, f"{number}.png"))
        started = time.perf_counter()
        found = np.array([each.label for each in digitlab.predict(folder, run)])
    right, declined = np.mean(found == labels.astype(str)), np.mean([not each for each in found])
    seconds = time.perf_counter() - started
    print(f"MNIST as pictures, in {seconds:.1f} s: {right:.2%} right, and {declined:.2%} declined")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--run", help="by default, the reader that predict would use")
    parser.add_argument("--mnist", action="store_true", help="also read MNIST's test digits")
    arguments = parser.parse_args()
    if found := [each for folder in arguments.folders for each in score(folder, arguments.run)]:
        report_confidence(found)
    if arguments.mnist:
        score_mnist(arguments.run)
