"""What runs and studies can both be turned into."""

from pathlib import Path
from typing import Any

from digitlab import exports
from digitlab.errors import DigitlabError, InputError
from digitlab.exports import printing
from digitlab.exports.writing import check_not_input, write
from digitlab.settings.options import CHECKPOINT
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRuns
from digitlab.views import report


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
        figure: str | None = None,
        checkpoint: str | None = None,
        table: str = "results",
    ) -> Path:
        """Writes a file for another tool, or one figure. Without a format, the suffix names it."""
        path = Path(path).expanduser()
        if figure is None:
            return exports.export(self._subject, path, format, checkpoint, table)[0]
        suffix = _suffix(path, ".svg", ".pdf")
        check_not_input(path, self._subject.record.data)
        chosen = report.figure_named(
            self._subject, figure, CHECKPOINT.parse(checkpoint or "selected")
        )
        try:
            return write(path, [printing.for_a_column(chosen, suffix)])
        except printing.NoBrowser as error:
            raise DigitlabError(
                f"{error}; install one, or save the chart as SVG in the lab"
            ) from error

    def report(
        self, path: str | Path, *, checkpoint: str = "selected", image: int | None = None
    ) -> Path:
        """Writes one self-contained .html or .pdf file. `image` is the test image to explain."""
        path = Path(path).expanduser()
        suffix = _suffix(path, ".html", ".pdf")
        check_not_input(path, self._subject.record.data)
        html = report.report(self._subject, CHECKPOINT.parse(checkpoint), image)
        try:
            return write(path, [printing.to_pdf(html) if suffix == ".pdf" else html.encode()])
        except printing.NoBrowser as error:
            remedy = (
                "write the report as .html, open it in any browser, "
                "and print it to PDF in landscape"
            )
            raise DigitlabError(f"{error}; {remedy}") from error

    def figures(self, checkpoint: str = "selected") -> dict[str, Any]:
        """Plotly figures, by name."""
        from plotly.graph_objects import Figure

        found = report.figures_of(self._subject, CHECKPOINT.parse(checkpoint))
        return {
            name: Figure(each.plot).update_layout(title=each.title, margin_t=80, height=420)
            for name, each in found.items()
        }

    def _repr_html_(self) -> str:
        return report.fragment(self._subject)


def _suffix(path: Path, *allowed: str) -> str:
    if path.suffix.lower() not in allowed:
        raise InputError(f"{path} must end in {' or '.join(allowed)}")
    return path.suffix.lower()
