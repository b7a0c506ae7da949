"""The function `compare`."""

from pathlib import Path

from digitlab.api.run import Run
from digitlab.api.sheets import ComparisonTable
from digitlab.api.study import Study
from digitlab.api.verbs import load
from digitlab.errors import InputError
from digitlab.exports.bundles import importing
from digitlab.exports.privacy import for_others
from digitlab.settings.options import ANY_CHECKPOINT, CHECKPOINT
from digitlab.studies.coursework import HandIn
from digitlab.studies.record import as_study
from digitlab.studies.side_by_side import ComparedEntry, entries_of, told_apart
from digitlab.views import marks, sheets


def compare(*subjects: object, checkpoint: str = "selected") -> ComparisonTable:
    """Set runs, studies or .digitlab files side by side. Each may be an object, an ID or a path.

    Files that students handed in give a row for each student and lesson.
    """
    given = [x for each in subjects for x in (each if isinstance(each, list | tuple) else [each])]
    if not given:
        raise InputError("compare needs runs, studies or .digitlab files")
    checkpoint, files = ANY_CHECKPOINT.parse(checkpoint), []
    entries, hand_ins, others = list[ComparedEntry](), list[HandIn](), list[str]()
    refusals: list[InputError] = []
    for each in given:
        if not (isinstance(each, Path) or str(each).lower().endswith(".digitlab")):
            entries += _stored_entries(each, checkpoint)
            others.append(entries[-1].id)
            continue
        files.append(path := Path(str(each)).expanduser())
        try:
            with importing.looked_into(path) as found:
                if isinstance(found, HandIn):
                    hand_ins.append(found)
                else:
                    entries += entries_of(found, CHECKPOINT.parse(checkpoint), path.stem)
                    others.append(path.name)
        except InputError as error:
            refusals.append(error)
    if hand_ins:  # One student's damaged file must not hold up the marking of a class.
        return ComparisonTable(
            lambda: marks.sheet_of(hand_ins, others, list(map(str, refusals))), files
        )
    if refusals:
        raise refusals[0]
    return ComparisonTable(lambda: sheets.side_by_side(told_apart(entries), checkpoint), files)


def _stored_entries(given: object, checkpoint: str) -> list[ComparedEntry]:
    found = given if isinstance(given, Run | Study) else load(str(getattr(given, "id", given)))
    if isinstance(found, Run):  # Only a run can be compared at its initial weights.
        found, checkpoint = found.at_checkpoint(checkpoint)
    return entries_of(for_others(as_study(found)), CHECKPOINT.parse(checkpoint))
