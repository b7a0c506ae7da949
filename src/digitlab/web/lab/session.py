"""A study while it trains: what has happened so far, for the page to draw."""

from collections import deque
from time import perf_counter

from digitlab.errors import DigitlabError
from digitlab.store.run import StoredRun
from digitlab.studies.runner import Runner
from digitlab.training.loop import Progress
from digitlab.training.record import Epoch

RECENT_STEPS = 24


class Session:
    """One thread advances it while others read it."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.study = runner, runner.study
        self.histories: list[list[Epoch]] = [[] for _ in runner.study.slots]
        self.fraction, self.running, self.stopping = 0.0, True, False
        self.error: str | None = None
        self.watched: int | None = None  # the slot whose gates are shown
        self.gates: list[list[bool]] = []  # (recent steps, layers)
        self._training: set[int] = set()
        self._recent: deque[list[bool]] = deque(maxlen=RECENT_STEPS)
        self._started = perf_counter()
        self._updates = runner.run(lambda: self.stopping)

    @property
    def seconds_left(self) -> float | None:
        elapsed = perf_counter() - self._started
        return (
            elapsed * (1 - self.fraction) / self.fraction
            if self.fraction and elapsed > 0.3
            else None
        )

    def advance(self) -> bool:
        """Takes in one event. Returns whether more will come."""
        try:
            slot, event, self.fraction = next(self._updates)
        except StopIteration:
            self.running = False
        except DigitlabError as error:
            self.error, self.running = str(error), False
        except Exception as error:  # the page must not wait for ever on a study that has died
            self.error, self.running = f"{type(error).__name__}: {error}", False
        else:
            self._record(slot, event)
        return self.running

    def _record(self, slot: int, event: Progress | Epoch | StoredRun) -> None:
        if isinstance(event, Epoch):
            self.histories[slot].append(event)
        elif isinstance(event, StoredRun):
            self._training.discard(slot)
        else:
            self._training.add(slot)
            # Of the runs side by side, the one with most droppable branches has most to show.
            if self.watched not in self._training or self._droppable(slot) > self._droppable(
                self.watched
            ):
                self.watched = slot
                self._recent.clear()
            if slot == self.watched:
                self._recent.extend((event.gains[-RECENT_STEPS:] != 0).tolist())
                self.gates = list(self._recent)

    def _droppable(self, slot: int) -> int:
        return len(self.runner.requests[slot].spec.drop_branches)
