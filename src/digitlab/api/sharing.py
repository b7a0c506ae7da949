"""The exports, reports and figures that runs and studies both offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from digitlab import exports
from digitlab.api.settings import FigureOptions
from digitlab.errors import DigitlabError, InputError, SettingError, suggestion
from digitlab.exports import images, printing
from digitlab.exports.privacy import for_others
from digitlab.exports.writing import check_not_input, write
from digitlab.running.replaying import early_frames
from digitlab.settings.options import FIGURE_SETTINGS
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRuns, as_study
from digitlab.views import report
from digitlab.views.figures import Figure, adjusted
from digitlab.views.verdicts import Naming, as_keyword


class Shareable(ABC):
    naming: Naming = staticmethod(as_keyword)  # how any verdicts name an option

    @abstractmethod
    def at_checkpoint(self, checkpoint: str | None) -> tuple[StoredRun | StudyRuns, str]:
        """Return the object to read for a checkpoint, and whether to read "selected" or "final"."""

    def _as_study(self, checkpoint: str | None) -> tuple[StudyRuns, str]:
        found, own = self.at_checkpoint(checkpoint)
        return as_study(found), own

    def export(
        self,
        path: str | Path,
        format: str | None = None,
        *,
        figure: str | None = None,
        checkpoint: str | None = None,
        table: str | None = None,
        with_data: bool | None = None,
        with_code: bool | None = None,
        **options: Unpack[FigureOptions],
    ) -> Path:
        """Write a file for another tool, or one figure. Without a format, the suffix names it.

        The other options are those of `figure`, and `size`, which is a figure's, in inches.
        A .digitlab file is for another digitlab, and holds your own images only `with_data`.
        It, and JSON, hold the text of your own code only `with_code`.
        """
        path, chosen = Path(path).expanduser(), parse_figure_options(options)
        study, own = self._as_study(checkpoint)
        if figure is None:
            if chosen or path.suffix.lower() in images.SUFFIXES:
                raise SettingError("figure", "must name the chart to draw, such as validation-loss")
            named = checkpoint and own
            return exports.export(study, path, format, named, table, with_data, with_code)[0]
        check_not_input(path, study)
        x, by = chosen.pop("x", None), chosen.pop("by", None)
        return write_figure(
            report.figure_named(for_others(study), figure, own, x, by), path, **chosen
        )

    def report(
        self,
        path: str | Path,
        *,
        checkpoint: str | None = None,
        image: int | None = None,
        with_code: bool = False,
    ) -> Path:
        """Write one self-contained .html or .pdf file. `image` is the test image to explain."""
        path, (study, own) = Path(path).expanduser(), self._as_study(checkpoint)
        suffix = _suffix(path, ".html", ".pdf")
        check_not_input(path, study)
        html = exports.report(study, own, image, with_code=with_code)
        try:
            return write(path, [printing.to_pdf(html) if suffix == ".pdf" else html.encode()])
        except printing.NoBrowser as error:
            remedy = (
                "write the report as .html, open it in any browser, "
                "and print it to PDF in landscape"
            )
            raise DigitlabError(f"{error}; {remedy}") from error

    def figures(self, checkpoint: str | None = None) -> dict[str, Any]:
        """Return the usual charts as Plotly figures, by name."""
        study, own = self._as_study(checkpoint)
        return {n: as_plotly(f) for n, f in report.figures_of(for_others(study), own).items()}

    def figure(
        self, name: str, checkpoint: str | None = None, **options: Unpack[FigureOptions]
    ) -> Any:
        """Return any chart as a Plotly figure, such as "train-accuracy,validation-accuracy".

        `x` is a curve's axis, step or epoch; or with `by`, a setting of the figure "sweep".
        `log` names the logarithmic axes, and `x_label` and `y_label` replace their titles.
        """
        (study, own), chosen = self._as_study(checkpoint), parse_figure_options(options)
        x, by, _ = (chosen.pop(each, None) for each in ("x", "by", "size"))
        found = report.figure_named(for_others(study), name, own, x, by)
        return as_plotly(adjusted(found, **chosen))

    def _repr_html_(self) -> str:
        study, own = self._as_study(None)
        return report.fragment(for_others(study), own, early_frames(study.single_run, own))


def parse_figure_options(options: Mapping[str, object]) -> dict[str, Any]:
    for name in options.keys() - FIGURE_SETTINGS.keys():
        raise InputError(f"no option is called {name!r}{suggestion(name, FIGURE_SETTINGS)}")
    return {n: FIGURE_SETTINGS[n].parse(value) for n, value in options.items() if value is not None}


def as_plotly(figure: Figure) -> Any:
    from plotly import graph_objects

    return graph_objects.Figure(figure.data, figure.alone).update_layout(
        title=figure.title, margin_t=80, height=420, showlegend=bool(figure.legend)
    )


def write_figure(
    figure: Figure, path: Path, size: tuple[float, float] | None = None, **axes: str
) -> Path:
    suffix = _suffix(path, *images.SUFFIXES)
    try:
        return write(path, [images.drawn(adjusted(figure, **axes), suffix, size)])
    except printing.NoBrowser as error:
        raise DigitlabError(f"{error}; install one, or save the chart in the lab") from error


def _suffix(path: Path, *allowed: str) -> str:
    if path.suffix.lower() not in allowed:
        raise InputError(f"{path} must end in {' or '.join(allowed)}")
    return path.suffix.lower()
