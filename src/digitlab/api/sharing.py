"""What runs and studies can both be turned into."""

from pathlib import Path

from digitlab import exports
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRuns


class Shareable:
    @property
    def _subject(self) -> StoredRun | StudyRuns:
        assert isinstance(self, StoredRun | StudyRuns)
        return self

    def export(
        self,
        path: str | Path,
        format: str | None = None,
        *,
        checkpoint: str | None = None,
        table: str = "results",
    ) -> Path:
        """Writes a file for another tool. Without a format, the path's suffix names it."""
        path = Path(path).expanduser()
        return exports.write(
            path, exports.render(self._subject, exports.format_for(path, format), checkpoint, table)
        )
