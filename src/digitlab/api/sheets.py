"""The tables with figures that `evaluate` and `compare` return."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Unpack

import msgspec

from digitlab.analysis.evaluation import Evaluation
from digitlab.api.settings import FigureOptions
from digitlab.api.sharing import as_plotly, parse_figure_options, write_figure
from digitlab.errors import InputError, SettingError
from digitlab.exports import documents, images
from digitlab.exports.latex import latex
from digitlab.exports.markdown import markdown
from digitlab.exports.writing import check_not_input, write
from digitlab.views import report, tables
from digitlab.views.sheets import ResultSheet


class Results:
    """A table with its figures. It prints as text, and shows as a table in a notebook."""

    def __init__(self, lay_out: Callable[[], ResultSheet], inputs: Iterable[Path] = ()) -> None:
        self._lay_out, self._inputs = lay_out, list(inputs)

    @functools.cached_property
    def sheet(self) -> ResultSheet:
        return self._lay_out()

    def records(self) -> list[dict[str, Any]]:
        """Return rows for a DataFrame."""
        return self.sheet.rows

    def figures(self) -> dict[str, Any]:
        """Return the charts as Plotly figures, by name."""
        return {name: as_plotly(each) for name, each in self.sheet.figures.items()}

    def export(
        self, path: str | Path, *, figure: str | None = None, **options: Unpack[FigureOptions]
    ) -> Path:
        """Write the table as .csv, .json, .md or .tex, or a figure as .svg, .pdf or .png."""
        path, (table, rows, figures, notes, encoding) = Path(path).expanduser(), self.sheet
        check_not_input(path, None, self._inputs)
        chosen, suffix = parse_figure_options(options), path.suffix.lower()
        if suffix in images.SUFFIXES and figures:
            if (name := (figure or next(iter(figures))).replace("_", "-")) not in figures:
                raise SettingError("figure", f"must be one of {', '.join(figures)}")
            if unused := chosen.keys() & {"x", "by"}:
                raise SettingError(min(unused), "is for the figures of a run or a study")
            return write_figure(figures[name], path, **chosen)
        writers = {
            ".csv": lambda: documents.as_csv(rows, encoding),
            ".json": lambda: msgspec.json.encode(rows),
            ".md": lambda: markdown([table], notes).encode(),
            ".tex": lambda: latex([table], notes).encode(),
        }
        if suffix not in writers:
            raise InputError(
                f"{path} must end in {', '.join([*writers, *images.SUFFIXES * bool(figures)])}"
            )
        if figure or chosen:
            raise SettingError(min(chosen or ["figure"]), "is for a file of .svg, .pdf or .png")
        return write(path, [writers[suffix]()])

    def __str__(self) -> str:
        table = self.sheet.table
        lines = tables.lines_of(table.headers, table.rows, table.align)
        return "\n".join(filter(None, [table.title, *lines, table.note, *self.sheet.notes]))

    def _repr_html_(self) -> str:
        return report.table_fragment(self.sheet.table, self.sheet.notes)


class ComparisonTable(Results):
    """Runs and studies side by side."""

    def __repr__(self) -> str:
        return str(self)


class Evaluations(Results, list[Evaluation]):
    """A list of evaluations, one for each run and condition."""

    def __init__(self, found: Iterable[Evaluation], lay_out: Callable[[], ResultSheet]) -> None:
        Results.__init__(self, lay_out)
        self.extend(found)
