"""The network's layers, which the visitor can change there, with their gates while it trains."""

from typing import Any

from digitlab.settings.kinds import MAX_LAYERS, MAX_WIDTH
from digitlab.studies.network_text import describe
from digitlab.web.lab.form import Experiment
from digitlab.web.lab.page_state import PageState

SHAPING = ("convolutions", "widths")


def _shapes_in(form: Experiment) -> set[object]:
    specs = [each.spec for each in form.layout.configurations] if form.layout else [form.spec]
    return {(spec.convolutions, spec.widths, spec.residual) for spec in specs}


def values(page: PageState) -> dict[str, Any] | None:
    """Describe the network that is training, or else the one in the film, or else the form's."""
    opened, form = page.opened, page.experiment
    spec, data, gates, title = form.spec, page.data.info, [], None
    layout = opened.study.layout if opened else form.layout
    if opened:
        live = opened.session if opened.running else None
        cell = (
            live.watched if live and live.gates and live.study.record.size > 1 else None
        ) or page.filmed_cell
        spec, data = opened.study.layout.spec(cell), opened.study.record.data_of(cell.configuration)
        gates = live.gates if live else []
        title = opened.label(cell) if opened.study.record.size > 1 else opened.study.record.name
    shapes = (
        {
            (each.spec.convolutions, each.spec.widths, each.spec.residual)
            for each in layout.configurations
        }
        if layout
        else set()
    )
    has_one_shape = len(shapes) < 2
    is_next = data.id == page.data.info.id and shapes <= _shapes_in(form)
    is_free = "widths" not in (*form.fixed, *form.overridden)
    return {
        "spec": spec,
        "described": describe(spec, data),
        "noun": data.noun,
        "title": title,
        "gates": gates,
        "is_editable": has_one_shape and is_next and is_free and not page.busy,
        "has_other_shapes": not has_one_shape,
        "next_shape": not (is_next or page.busy) and describe(form.spec, page.data.info).name,
        "most_layers": MAX_LAYERS,
        "most_units": MAX_WIDTH,
        "problem": not opened and " ".join(form.sentence(n) for n in SHAPING if n in form.errors),
    }
