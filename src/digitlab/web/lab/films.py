"""The frames of one run, as they arrive from its training or from training it again."""

from digitlab.running import replaying
from digitlab.settings.spec import Spec
from digitlab.store.run import StoredRun
from digitlab.training.observers.frames import Frame, frame_steps
from digitlab.training.record import Result, new_id


class Film:
    def __init__(self, spec: Spec) -> None:
        self.id, self.spec, self.steps = new_id(), spec, frame_steps(spec)
        self.frames: list[Frame] = []
        self.is_growing = True  # More frames may come.
        self.is_abandoned = False  # Its replay gave way to other work before the end.
        self.differs = False  # whether it ended in other weights than the stored run did


class Replay:
    """A stored run that trains again for its film. It is advanced as a Session is."""

    def __init__(self, run: StoredRun) -> None:
        self.film, self._stored = Film(run.record.spec), run.record
        self._updates = replaying.replay(run, self.film.steps)

    def advance(self) -> bool:
        """Take in one event, and return whether more will come."""
        film = self.film
        event = None if film.is_abandoned else next(self._updates).event
        if isinstance(event, Frame):
            film.frames.append(event)
        elif isinstance(event, Result):
            film.differs = event.record.weights_sha256 != self._stored.weights_sha256
        film.is_growing = not (event is None or isinstance(event, Result))
        return film.is_growing
