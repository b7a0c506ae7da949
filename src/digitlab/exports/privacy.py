"""Takes the user's folders and code out of whatever leaves the store."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from digitlab.settings.kinds import is_code
from digitlab.settings.python_text import without_secrets
from digitlab.store.migrations import restore_nans
from digitlab.store.run import StoredRun
from digitlab.studies.design.data_choices import by_stored_ids
from digitlab.studies.record import AnyRecord, Results, StudyRecord, StudyRuns
from digitlab.training.record import Record

ROOT = r"(?:~?/|[A-Za-z]:[\\/]+|\\\\+)(?=[^\W\d]|\.)"
# The folders of an absolute path. They may hold spaces, so they end at its last separator.
FOLDERS = re.compile(rf"""(?<![^\s=(,"']){ROOT}(?:(?!\s{ROOT})[^"'\n])*[\\/]""")
# Elsewhere in code, a slash is a division.
STRINGS_AND_COMMENTS = re.compile(r"""("{3}|'{3})(?s:.*?)\1|"[^"\n]*"|'[^'\n]*'|#.*""")
WHOLE_HOME = re.compile(r"(?:/home|/Users|[A-Za-z]:\\+Users)[\\/]+[^\s\\/\"']+")
LEFT_AS_THEY_ARE = (
    "class_names",
    "labels",
    "columns",
    "withheld",
    "history",
    "layers",
    "slots",
    "lesson",
    "sources",
)


def for_others(study: StudyRuns, *, with_code: bool = False) -> StudyRuns:
    """Return a run or a study as it may be shown to other people. Every export begins here."""
    redact = _Redactor(_code_in(study.record), with_code)

    def public(run: StoredRun) -> StoredRun:
        record = redact(run.record)
        return run if record is run.record else run.with_record(record)

    results: Results = [[run and public(run) for run in runs] for runs in study.results]
    return StudyRuns(redact(study.record), results, study.by_image)


def run_for_others(record: Record) -> Record:
    return _Redactor(record.spec.all_code.values())(record)


def study_for_others(record: StudyRecord) -> StudyRecord:
    return _Redactor(_code_in(record))(record)


def _code_in(record: StudyRecord) -> list[str]:
    specs = [each.spec for each in record.layout.configurations]
    measures = [each.measure for each in (record.design, record.declared or record.design)]
    return [
        *(name for spec in specs for name in spec.all_code.values()),
        *filter(is_code, measures),
    ]


class _Redactor:
    """Shortens each path to its file's name, the same way in all the records of one study."""

    def __init__(self, code: Iterable[str], with_code: bool = False) -> None:
        self._with_code = with_code
        self._names = _public_names(sorted(set(code)))
        longest_first = sorted(self._names, key=len, reverse=True)
        self._known = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def __call__(self, record: AnyRecord) -> AnyRecord:
        encoded = msgspec.json.encode(record)
        if all(each.bundled for each in record.datasets) and not (
            self._names or b"/" in encoded or b"\\" in encoded
        ):
            return record
        if isinstance(record, StudyRecord):
            design = by_stored_ids(record.design, record.data_by_choice)
            encoded = msgspec.json.encode(msgspec.structs.replace(record, design=design))
        document: dict[str, Any] = self._without_paths(msgspec.json.decode(encoded))
        for data in [document["data"], *document.get("other_data", ())]:
            data["inputs"] = []  # A path could be guessed from its fingerprint.
        if self._with_code:
            document["sources"] = {
                setting: STRINGS_AND_COMMENTS.sub(lambda text: self._without_paths(text[0]), source)
                for setting, source in record.sources.items()
            }
        else:
            document |= {"sources": {}, "imports": {}, "traceback": None}
        restore_nans(document)
        return msgspec.convert(document, type(record))

    def _without_paths(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: each if key in LEFT_AS_THEY_ARE else self._without_paths(each)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return list(map(self._without_paths, value))
        if not isinstance(value, str):
            return value
        return _without_folders(self._known.sub(lambda found: self._names[found[0]], value))


def _without_folders(text: str) -> str:
    return FOLDERS.sub("", WHOLE_HOME.sub("~", text))


def _public_names(references: Iterable[str]) -> dict[str, str]:
    """Map each file or callable of the user's code to a unique name with no path or secret."""
    names: dict[str, str] = {}
    for reference in references:
        if reference.startswith("python:"):
            private, public = reference, without_secrets(reference)
            numbered = f"{public}#{len(names) + 1}"
        else:
            private = reference.rpartition(":")[0]
            public = re.split(r"[\\/]", private)[-1]
            numbered = f"{len(names) + 1}/{public}"
        names.setdefault(private, numbered if public in names.values() else public)
    return names
