"""The list of stored work, and whatever of it is ticked, side by side."""

import contextlib
import unicodedata
from typing import Any, NamedTuple

from digitlab.errors import InputError
from digitlab.exports.privacy import for_others
from digitlab.studies.network_text import describe
from digitlab.studies.record import StudyRecord, StudyRuns
from digitlab.studies.side_by_side import entries_of, told_apart
from digitlab.training.record import Record
from digitlab.views import sheets
from digitlab.web.lab.page_state import PageState
from digitlab.web.lab.shelf import outcome_of, title_of


class Item(NamedTuple):
    record: Record | StudyRecord
    title: str
    runs: int
    outcome: str
    status: str


def _matches(study: StudyRuns, words: list[str]) -> bool:
    record, lesson = study.stored_record, study.record.lesson
    more = [describe(study.layout.configurations[0].spec, record.data).name]
    more += [lesson.title] if lesson else []
    text = " ".join([record.id, record.name or "", record.description, record.status, *more])
    return all(word in _plain(f"{text} {'imported' * bool(record.imported)}") for word in words)


def _plain(text: str) -> str:
    """Drop letter case and accents, so that zoe finds Zoë."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(each for each in letters if not unicodedata.combining(each))


def values(page: PageState) -> dict[str, Any] | None:
    shelf, training, words = (
        page.shelf,
        page.store.in_training(),
        _plain(page.view.search).split(),
    )
    our_own = page.session.study.record.id if page.session and page.busy else None
    studies = [each for each in shelf.studies if each.record.id != our_own]
    found = [each for each in studies if _matches(each, words)] if words else studies
    items = []
    for study in found[: page.view.earlier]:
        record, outcome = study.stored_record, outcome_of(study, study.criterion.checkpoint)
        status = "training elsewhere" if record.id in training else record.status
        items.append(Item(record, title_of(study), study.record.size, outcome, status))
    return {
        "items": items,
        "found": len(found),
        "stored": len(studies),
        "ticked": page.view.ticked.split(","),
        "problems": shelf.problems,
    }


def ticked_sheet(page: PageState) -> sheets.ResultSheet:
    ticked, checkpoint = page.view.ticked.split(","), page.view.checkpoint
    studies = [for_others(each) for each in page.shelf.studies[::-1] if each.record.id in ticked]
    if not studies:
        raise InputError("tick some runs or studies first")
    entries = [entry for study in studies for entry in entries_of(study, checkpoint)]
    return sheets.side_by_side(told_apart(entries), checkpoint)


def together(page: PageState) -> dict[str, Any] | None:
    with contextlib.suppress(InputError):
        sheet = ticked_sheet(page)
        return {"sheet": sheet, "figures": list(sheet.figures.values())[:2]}
    return None
