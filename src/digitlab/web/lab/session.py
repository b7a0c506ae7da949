"""A study while it trains: what has happened so far, for the page to draw."""

from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter

from digitlab.errors import DigitlabError
from digitlab.running.trainer import Batch, Update
from digitlab.store.run import StoredRun
from digitlab.studies.design.layout import Cell
from digitlab.studies.record import StudyRuns
from digitlab.studies.runner import InterimAnalysis, Runner
from digitlab.training.observers import Progress
from digitlab.training.observers.frames import Frame
from digitlab.training.record import Epoch
from digitlab.web.lab.films import Film

RECENT_STEPS = 24
FILMED = Cell(0, 0)  # It is the first to train.


class Session:
    """A run or a study as it trains. One thread advances it while others read it."""

    def __init__(self, runner: Runner | Batch, at_the_end: Callable[[StudyRuns], None]) -> None:
        """Take a study, or a batch of one run, that has been claimed."""
        self.runner, self._at_the_end, self.fraction = runner, at_the_end, 0.0
        if isinstance(runner, Runner):
            self.study, self._cells, self.stage = runner.study, runner.cells, runner.batch.title
            is_filmed = runner.filmed is not None
        else:
            (run,), (request,) = filter(None, runner.runs), runner.requests
            self.study = StudyRuns(StudyRuns.of_run(run).record, [[None]])
            self._cells, self.stage = {request.id: FILMED}, runner.title
            is_filmed = bool(request.frame_steps)
        self.histories: dict[Cell, list[Epoch]] = {}
        self.running, self.stopping = True, False
        self.error: str | None = None
        self.look: InterimAnalysis | None = None  # the latest
        self.ended = len(self.study.run_records())  # runs, with the trials of tuning
        self.watched: Cell | None = None  # whose gates are shown
        self.gates: list[list[bool]] = []  # (recent steps, layers)
        self.film = Film(self.study.layout.spec(FILMED)) if is_filmed else None
        self._training: set[Cell] = set()
        self._recent: deque[list[bool]] = deque(maxlen=RECENT_STEPS)
        self._stage_began: tuple[float, float] | None = None  # when, and how far it then was
        self._updates = self._run()

    def _run(self) -> Iterator[object]:
        try:
            yield from self.runner.run(lambda: self.stopping)
            self._at_the_end(self.study)
        finally:
            self.runner.close()
            if self.film:
                self.film.is_growing = False

    @property
    def seconds_left(self) -> float | None:
        """The seconds that the current batch still needs, or None until that can be estimated."""
        if self._stage_began is None:
            return None
        elapsed, gained = (
            perf_counter() - self._stage_began[0],
            self.fraction - self._stage_began[1],
        )
        return elapsed * (1 - self.fraction) / gained if gained > 0 and elapsed > 0.3 else None

    def advance(self) -> bool:
        """Take in one event, and return whether more will come."""
        try:
            update = next(self._updates)
        except StopIteration:
            self.running = False
        except DigitlabError as error:
            self.error, self.running = str(error), False
        except Exception as error:  # the page must not wait for ever on a study that has died
            self.error, self.running = f"{type(error).__name__}: {error}", False
        else:
            if isinstance(update, Update):
                self._record(update)
            elif isinstance(update, InterimAnalysis):
                self.look = update
        return self.running

    def _record(self, update: Update) -> None:
        id, event, self.fraction, stage = update
        if isinstance(event, StoredRun) and id == self.study.record.id:
            self.study.record, self.study.results = StudyRuns.of_run(event).record, [[event]]
        if stage != self.stage or self._stage_began is None:
            self.stage, self._stage_began = stage, (perf_counter(), self.fraction)
        self.ended += update.is_last
        if (cell := self._cells.get(id)) is None:
            return
        if isinstance(event, Epoch):
            self.histories.setdefault(cell, []).append(event)
        elif isinstance(event, Progress):
            self._watch(cell, event)
        elif isinstance(event, Frame) and self.film:
            self.film.spec = self.study.layout.spec(cell)  # Tuning may have changed it.
            self.film.frames.append(event)
        else:
            self._training.discard(cell)

    def _watch(self, cell: Cell, progress: Progress) -> None:
        """Follow the gates of the run that has most droppable branches, of those that train."""
        self._training.add(cell)
        if self.watched not in self._training or self._droppable(cell) > self._droppable(
            self.watched
        ):
            self.watched = cell
            self._recent.clear()
        if cell == self.watched:
            self._recent.extend((progress.gains[-RECENT_STEPS:] != 0).tolist())
            self.gates = list(self._recent)

    def _droppable(self, cell: Cell) -> int:
        return len(self.study.layout.configurations[cell.configuration].spec.drop_branches)
