"""Trains a stored run again to see it learn. Runs repeat to the bit, so no frame is stored."""

from collections.abc import Iterator, Sequence

from digitlab.engines.selection import Requirements, select_backend
from digitlab.errors import InputError
from digitlab.runs.starts import Starts
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.training import loop
from digitlab.training.observers.frames import Frame
from digitlab.training.request import RunRequest


def obstacle(run: StoredRun) -> str | None:
    if run.record.spec.code:
        return "it has your own code, which digitlab never runs from its store"
    return None if run.has_data else "it came without its images"


def request_for(run: StoredRun, frame_steps: Sequence[int]) -> RunRequest:
    if problem := obstacle(run):
        raise InputError(f"run {run.record.id} cannot be replayed: {problem}")
    run.check_runnable()
    record, spec, starts = run.record, run.record.spec, Starts(Store(run.folder.parents[1]))
    starts.take(spec.start_from)
    backend = "reference" if record.backend == "reference" else "auto"
    selected = select_backend(backend, Requirements.of(spec, record.data))
    return RunRequest(
        spec,
        run.dataset,
        selected,
        selected.threads(record.network),
        start=starts.weights_for(spec, record.data),
        frame_steps=frame_steps,
    )


def frames_at(run: StoredRun, steps: Sequence[int]) -> Iterator[Frame]:
    """It trains no further than the last of these."""
    for event in loop.train(request_for(run, steps)):
        if isinstance(event, Frame):
            yield event
            if event.step == steps[-1]:
                return
