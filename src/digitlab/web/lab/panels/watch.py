"""The film of a network learning. The page's player shows its frames, which are sent separately."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from digitlab.data.dataset import DataInfo
from digitlab.running import replaying
from digitlab.settings.kinds import NONE
from digitlab.settings.spec import Spec
from digitlab.training.observers.frames import Frame, watched_images
from digitlab.training.record import Score
from digitlab.views import film, html
from digitlab.web.lab.films import untrained_frame
from digitlab.web.lab.host import FOLDER
from digitlab.web.lab.page_state import PageState

FRAMES_AT_A_TIME = 8
MOST_UNASKED_PRODUCTS = 1_000_000  # Initialising more weights would make typing lag.
UNASKED_REPLAY_SECONDS = 4.0  # A run that took longer is trained again only when the visitor asks.


def values(page: PageState) -> dict[str, Any] | None:
    opened, cell = page.opened, page.filmed_cell
    attempt = opened and opened.study.record.lesson
    if page.view.tab == "lessons" and not (attempt and attempt.lesson == page.view.lesson):
        return None
    if opened is None:
        return _untrained(page)
    run = opened.study[cell]
    has_full_film = page.film and (
        page.film.is_growing or len(page.film.frames) == len(page.film.steps)
    )
    return {
        "film": page.film,
        "title": opened.label(cell),
        "run": run and run.record,
        "obstacle": run and replaying.obstacle(run),
        "can_replay": _can_replay(page) and not has_full_film,
        "others": [
            (each.record.id, opened.label(at))
            for at, each in opened.study.placed()
            if each.record.test
        ],
    }


def _untrained(page: PageState) -> dict[str, Any]:
    spec, data = page.experiment.spec, page.data
    found = {"spec": spec, "network": data.info.network(spec), "first_frame": ""}
    if data.info.network(spec).products > MOST_UNASKED_PRODUCTS or spec.start_from != NONE:
        return found
    if data.info.bundled:
        page.host.require(pool=np.concatenate(watched_images(spec, data)))
    frame = untrained_frame(spec, data)
    return found | {"first_frame": Markup(_drawn([frame], spec, data.info, is_still=True))}


def _drawn(
    frames: Sequence[Frame],
    spec: Spec,
    data: DataInfo,
    earlier: Sequence[tuple[int, Score]] = (),
    *,
    is_still: bool = False,
) -> str:
    template = html.environment(FOLDER / "templates").get_template("frame.html")
    values = film.template_values(frames, spec, data, earlier)
    return template.render(spec=spec, is_still=is_still, **values)


def _can_replay(page: PageState) -> bool:
    run = page.opened and page.opened.study[page.filmed_cell]
    return bool(run and run.record.test and not page.busy and not replaying.obstacle(run))


def film_update(page: PageState, held: tuple[str, int] | None) -> dict[str, Any]:
    """Return the frames that the player lacks, given which film it holds and how many of them."""
    shown, opened = page.film, page.opened
    if shown is None or opened is None:
        run = opened and opened.study[page.filmed_cell]
        is_quick = run and run.record.train_seconds < UNASKED_REPLAY_SECONDS
        return {
            "id": "",
            "replays": run.record.id if run and is_quick and _can_replay(page) else "",
        }
    is_growing, frames = shown.is_growing, list(shown.frames)
    first = held[1] if held and held[0] == shown.id else 0
    wanted = range(first, min(len(frames), first + FRAMES_AT_A_TIME)) if held else ()
    data = opened.study.record.data_of(page.filmed_cell.configuration)
    return {
        "id": shown.id,
        "total": len(shown.steps) if is_growing else len(frames),
        "first": first,
        "frames": [_drawn(frames[: at + 1], shown.spec, data, shown.earlier) for at in wanted],
    }
