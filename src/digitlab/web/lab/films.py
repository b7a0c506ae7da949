"""The frames of one run, as they arrive from its training or from training it again."""

from digitlab.data.dataset import Dataset
from digitlab.engines.selection import engine_for
from digitlab.model.initializers import initial_weights
from digitlab.running import replaying
from digitlab.settings.spec import Spec
from digitlab.store.run import StoredRun
from digitlab.training.observers.frames import Frame, FrameRecorder, frame_steps
from digitlab.training.record import Result, Score, new_id


class Film:
    def __init__(self, spec: Spec) -> None:
        self.id, self.spec, self.steps = new_id(), spec, frame_steps(spec)
        self.frames: list[Frame] = []
        self.earlier: list[tuple[int, Score]] = []  # the last try's validation scores, by step
        self.is_growing = True  # More frames may come.
        self.is_abandoned = False  # Other work interrupted its replay.
        self.differs = False  # whether its final weights differ from the stored run's


def untrained_frame(spec: Spec, data: Dataset) -> Frame:
    """Return the frame with which this network's film would begin."""
    network = data.info.network(spec)
    weights = initial_weights(network, spec.initializer, spec.seed)
    engine, gains = engine_for(network, weights), network.gains_without()
    recorder = FrameRecorder(spec, data, data.pool)
    return recorder.frame(0, lambda images: engine.logits(images, gains), weights)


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
