"""The exports, reports and figures that runs and studies both offer."""

from pathlib import Path
from typing import Any

from digitlab import exports
from digitlab.errors import DigitlabError, InputError, SettingError
from digitlab.exports import images, printing
from digitlab.exports.privacy import for_others
from digitlab.exports.writing import check_not_input, write
from digitlab.running.replaying import early_frames
from digitlab.settings.options import CHECKPOINT, SIZE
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
        table: str | None = None,
        x: str | None = None,
        by: str | None = None,
        size: tuple[float, float] | str | None = None,
        with_data: bool | None = None,
        with_code: bool | None = None,
    ) -> Path:
        """Write a file for another tool, or one figure. Without a format, the suffix names it.

        `x` and `by` are the settings of the figure "sweep", and `size` is a figure's, in inches.
        A .digitlab file is for another digitlab, and holds your own images only `with_data`.
        It, and JSON, hold the text of your own code only `with_code`.
        """
        path, subject = Path(path).expanduser(), self._subject
        if figure is None:
            if x or by or size or path.suffix.lower() in images.SUFFIXES:
                raise SettingError("figure", "must name the chart to draw, such as validation-loss")
            return exports.export(subject, path, format, checkpoint, table, with_data, with_code)[0]
        suffix, inches = _suffix(path, *images.SUFFIXES), SIZE.parse(size) if size else None
        check_not_input(path, subject)
        usual = subject.criterion.checkpoint if isinstance(subject, StudyRuns) else "selected"
        chosen = report.figure_named(
            for_others(subject), figure, CHECKPOINT.parse(checkpoint or usual), x, by
        )
        try:
            return write(path, [images.drawn(chosen, suffix, inches)])
        except printing.NoBrowser as error:
            raise DigitlabError(f"{error}; install one, or save the chart in the lab") from error

    def report(
        self,
        path: str | Path,
        *,
        checkpoint: str = "selected",
        image: int | None = None,
        with_code: bool = False,
    ) -> Path:
        """Write one self-contained .html or .pdf file. `image` is the test image to explain."""
        path = Path(path).expanduser()
        suffix = _suffix(path, ".html", ".pdf")
        check_not_input(path, self._subject)
        html = exports.report(
            self._subject, CHECKPOINT.parse(checkpoint), image, with_code=with_code
        )
        try:
            return write(path, [printing.to_pdf(html) if suffix == ".pdf" else html.encode()])
        except printing.NoBrowser as error:
            remedy = (
                "write the report as .html, open it in any browser, "
                "and print it to PDF in landscape"
            )
            raise DigitlabError(f"{error}; {remedy}") from error

    def figures(self, checkpoint: str = "selected") -> dict[str, Any]:
        """Return the charts as Plotly figures, by name."""
        from plotly.graph_objects import Figure

        found = report.figures_of(for_others(self._subject), CHECKPOINT.parse(checkpoint))
        return {
            name: Figure(each.plot).update_layout(
                title=each.title, margin_t=80, height=420, showlegend=bool(each.legend)
            )
            for name, each in found.items()
        }

    def _repr_html_(self) -> str:
        return report.fragment(for_others(self._subject), early_frames(self._subject, "selected"))


def _suffix(path: Path, *allowed: str) -> str:
    if path.suffix.lower() not in allowed:
        raise InputError(f"{path} must end in {' or '.join(allowed)}")
    return path.suffix.lower()
