"""The network's layers, with their gates and scores while it trains."""

from typing import Any

from digitlab.studies.design.layout import Cell
from digitlab.web.lab.page_state import PageState


def values(page: PageState) -> dict[str, Any] | None:
    """Describe the network that is training, or else the inspected one, or else the form's."""
    opened, spec, data = page.opened, page.experiment.spec, page.data.info
    shown: dict[str, Any] = {"title": None, "history": None, "gates": []}
    if opened:
        live = opened.session if opened.running else None
        cell = (live.watched if live else page.cell) or Cell(0, 0)
        spec, data = opened.study.layout.spec(cell), opened.study.record.data_of(cell.configuration)
        shown = {
            "title": opened.label(cell),
            "history": opened.histories().get(cell, []),
            "gates": live.gates if live else [],
        }
    return {"spec": spec, "network": data.network(spec), "noun": data.noun, **shown}
