"""Scores `predict` on a folder of real pictures.

Each file's name begins with its digit; or a SOURCES.tsv has the columns `file` and `digits`, where
a slash ends a row. Several digits are scored by edit distance, and each picture weighs the same.
"""

import argparse
import csv
import statistics
from pathlib import Path

from digitlab.api.verbs import predictor


def edit_distance(found: str, wanted: str) -> int:
    row = list(range(len(wanted) + 1))
    for letter in found:
        above, row = row, [row[0] + 1]
        for at, other in enumerate(wanted):
            row.append(min(row[-1] + 1, above[at + 1] + 1, above[at] + (letter != other)))
    return row[-1]


def listed_digits(folder: Path) -> dict[str, str]:
    listing = folder / "SOURCES.tsv"
    lines = listing.read_text("utf-8").splitlines() if listing.exists() else []
    rows = csv.DictReader(lines, delimiter="\t")
    return {row["file"]: row["digits"] for row in rows if "digits" in row}


def digits_of(text: str) -> str:
    return "".join(text.replace("/", " ").split())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--run", help="by default, the one that predict would use")
    parser.add_argument("--without", nargs="+", default=[], help="names of files to leave out")
    arguments = parser.parse_args()
    run, listed, scores = predictor(arguments.run), listed_digits(arguments.folder), []
    for prediction in run.predict(arguments.folder):
        name = Path(prediction.file or "").name
        if name not in arguments.without:
            found, wanted = digits_of(prediction.label or ""), digits_of(listed.get(name, name[0]))
            scores.append(max(0, 1 - edit_distance(found, wanted) / len(wanted)))
            if found != wanted:
                print(f"  {prediction.file}: {found or prediction.problem}")
    print(
        f"{run}: {scores.count(1)} of {len(scores)} pictures without a mistake, "
        f"and {statistics.mean(scores):.1%} of the digits"
    )
