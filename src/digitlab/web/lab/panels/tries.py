"""The visitor's single runs, each beside the one before."""

from itertools import islice, zip_longest
from typing import Any, NamedTuple

from digitlab.settings.description import as_text
from digitlab.settings.spec import SETTINGS
from digitlab.studies.record import StudyRuns
from digitlab.studies.side_by_side import ComparedEntry, differing_settings, entries_of
from digitlab.views import sketches
from digitlab.views.figures import Key, style_of
from digitlab.views.film import PREVIOUS
from digitlab.web.lab.page_state import PageState

SHOWN = 8


class Try(NamedTuple):
    entry: ComparedEntry
    changes: list[str] | None  # None for the first of all
    accuracy: float | None  # on validation, unless it diverged
    gain: float | None


def values(page: PageState) -> dict[str, Any] | None:
    data = page.opened.study.record.data if page.opened else page.data.info
    studies = list(islice(page.shelf.tries(data.sha256, page.student_key), SHOWN + 1))
    entries = [entry for study in studies for entry in entries_of(study, "selected")]
    if not entries:
        return None
    ids = [each.id for each in entries]
    at = ids.index(page.opened.id) if page.opened and page.opened.id in ids else 0
    return {
        "tries": [_try(*pair) for pair in zip_longest(entries, entries[1:])][:SHOWN],
        "fields": {study.record.id: page.fields_for(study) for study in studies},
        "chart": _chart(entries[at].name, *studies[at : at + 2]),
    }


def _try(entry: ComparedEntry, before: ComparedEntry | None) -> Try:
    accuracy = entry.mean("validation_accuracy").mean
    if before is None:
        return Try(entry, None, accuracy, None)
    names = differing_settings([entry, before])
    changes = [
        f"{SETTINGS[name].title or name}: {as_text(getattr(before.spec, name))} → "
        f"{as_text(getattr(entry.spec, name))}"
        for name in names
    ]
    theirs = before.mean("validation_accuracy").mean
    gain = None if accuracy is None or theirs is None else 100 * (accuracy - theirs)
    return Try(entry, changes, accuracy, gain)


def _chart(name: str, *studies: StudyRuns) -> sketches.Sketch:
    records = [study.run_records()[0] for study in studies]
    clock = "step" if any(each.spec.steps for each in records) else "epoch"
    lines = [
        sketches.Line(
            key,
            [row[clock] for row in record.history],
            [100 * row.validation_accuracy for row in record.history],
        )
        for key, record in zip((Key(name, *style_of(0)), PREVIOUS), records, strict=False)
    ]
    return sketches.over_time("Validation accuracy", clock, lines[::-1], "%")
