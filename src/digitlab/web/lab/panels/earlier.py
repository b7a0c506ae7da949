"""The list of stored work, and whatever of it is ticked, side by side."""

import contextlib
import unicodedata
from typing import Any, NamedTuple

from digitlab.errors import InputError
from digitlab.exports.privacy import for_others
from digitlab.studies.record import StudyRecord
from digitlab.studies.side_by_side import entries_of, shape_of, told_apart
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


def _matches(record: Record | StudyRecord, words: list[str]) -> bool:
    if isinstance(record, Record):
        more = [shape_of(record.spec, record.data)]
    else:
        more = [shape_of(record.layout.configurations[0].spec, record.data)]
        more += [record.lesson.title] if record.lesson else []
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
    records = [each for each in shelf.records if each.id != our_own]
    found = [each for each in records if _matches(each, words)] if words else records
    items = []
    for record in found[: page.view.earlier]:
        study = shelf.with_runs(record)
        status = "training elsewhere" if record.id in training else record.status
        items.append(
            Item(
                record,
                title_of(study),
                study.record.size,
                outcome_of(study, study.criterion.checkpoint),
                status,
            )
        )
    return {
        "items": items,
        "found": len(found),
        "stored": len(records),
        "ticked": page.view.ticked.split(","),
        "problems": shelf.problems,
    }


def ticked_sheet(page: PageState) -> sheets.Sheet:
    ticked, checkpoint = page.view.ticked.split(","), page.view.checkpoint
    records = [each for each in reversed(page.shelf.records) if each.id in ticked]
    if not records:
        raise InputError("tick some runs or studies first")
    studies = (for_others(page.shelf.with_runs(each)) for each in records)
    entries = [entry for study in studies for entry in entries_of(study, checkpoint)]
    return sheets.side_by_side(told_apart(entries), checkpoint)


def together(page: PageState) -> dict[str, Any] | None:
    with contextlib.suppress(InputError):
        sheet = ticked_sheet(page)
        return {"sheet": sheet, "figures": list(sheet.figures.values())[:2]}
    return None
