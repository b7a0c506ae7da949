"""Trains a stored run again to see it learn. Runs repeat to the bit, so no frame is stored."""

from collections.abc import Iterator, Sequence
from itertools import islice

from digitlab.analysis.model import ready_model
from digitlab.errors import InputError
from digitlab.running.prepare import prepare
from digitlab.running.trainer import Batch, Update
from digitlab.running.user_objects import UserObjects
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.training.observers.frames import Frame, FrameRecorder

EARLY_STEPS = (0, 5, 50)


def obstacle(run: StoredRun) -> str | None:
    if run.record.spec.code:
        return "it has your own code, which digitlab never runs from its store"
    return None if run.has_data else "it came without its images"


def replay(run: StoredRun, frame_steps: Sequence[int]) -> Iterator[Update]:
    """Train a stored run again, storing nothing, with a Frame after each of these steps."""
    if problem := obstacle(run):
        raise InputError(f"run {run.record.id} cannot be replayed: {problem}")
    run.check_runnable()
    record, objects = run.record, UserObjects(Store(run.folder.parents[1]))
    objects.starts.take(record.spec.start_from)
    backend = "reference" if record.backend == "reference" else "auto"
    request = prepare(record.spec.changed(track=()), run.dataset, backend, objects)
    return Batch([request._replace(frame_steps=frame_steps)]).run()


def frames_at(run: StoredRun, steps: Sequence[int]) -> list[Frame]:
    """Return the frames after these steps, and train no further than the last of them."""
    events = (update.event for update in replay(run, steps))
    return list(islice((each for each in events if isinstance(each, Frame)), len(steps)))


def early_frames(run: object, checkpoint: str) -> list[Frame]:
    """Return frames of a completed run's first steps and its checkpoint, if it can replay."""
    if not (isinstance(run, StoredRun) and run.record.test) or run.unstored:
        return []
    spec, last = run.record.spec, run.record.row_at(checkpoint).step
    try:
        frames = frames_at(run, [step for step in EARLY_STEPS if step < last])
    except InputError:  # The run that it started from may be gone, or it has the user's code.
        return []
    model = ready_model(run, checkpoint)
    recorder = FrameRecorder(spec, run.dataset, run.dataset.pool)
    return [*frames, recorder.frame(last, model.logits, model.weights)]
