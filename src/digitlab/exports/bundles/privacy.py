"""Takes out of a record whatever would tell of the machine that it was made on."""

import re
from typing import Any

import msgspec

from digitlab.settings.options import STORED
from digitlab.store.run import StoredRun
from digitlab.studies import resuming
from digitlab.studies.record import StudyRuns

ROOT = r"(?:~?/|[A-Za-z]:[\\/]+|\\\\+)(?=[^\W\d]|\.)"
# The folders of an absolute path. They may hold spaces, so they end at its last separator.
FOLDERS = re.compile(rf"""(?<![^\s=(,"']){ROOT}(?:(?!\s{ROOT})[^"'\n])*[\\/]""")
# Elsewhere in code, a slash is a division.
STRINGS_AND_COMMENTS = re.compile(r"""("{3}|'{3})(?s:.*?)\1|"[^"\n]*"|'[^'\n]*'|#.*""")
WHOLE_HOME = re.compile(r"(?:/home|/Users|[A-Za-z]:\\+Users)[\\/]+[^\s\\/\"']+")
THE_USERS_WORDS = ("class_names", "labels")


class Censor:
    """Paths become the names of their files, alike in all the records of one run or study."""

    def __init__(self, subject: StoredRun | StudyRuns) -> None:
        self._data = subject.record.data
        references = resuming.code_needed(subject)
        files = [each.rpartition(":")[0] for each in references if not each.startswith("python:")]
        # Files of one name in two folders must stay apart.
        self._files: dict[str, str] = {}
        for file in dict.fromkeys(files):
            name = re.split(r"[\\/]", file)[-1]
            alike = sum(each.rpartition("/")[2] == name for each in self._files.values())
            self._files[file] = f"{alike + 1}/{name}" if alike else name

    def __call__(self, record: object) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(record))
        document["data"]["inputs"] = []  # A path could be guessed from its fingerprint.
        if "traceback" in document:
            document["traceback"] = None
        if "design" in document and not self._data.bundled:
            document["design"]["data"] = {"data": STORED + self._data.id}
        public = dict(self._without_paths(document))
        for setting, source in document.get("sources", {}).items():
            public["sources"][setting] = STRINGS_AND_COMMENTS.sub(
                lambda found: self._without_paths(found[0]), source
            )
        return public

    def _without_paths(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: each if key in THE_USERS_WORDS else self._without_paths(each)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return list(map(self._without_paths, value))
        if not isinstance(value, str):
            return value
        if self._files:
            longest_first = sorted(self._files, key=len, reverse=True)
            known = "|".join(map(re.escape, longest_first))
            value = re.sub(known, lambda found: self._files[found[0]], value)
        return FOLDERS.sub("", WHOLE_HOME.sub("~", value))
