"""Trains one run that is in no study."""

import contextlib
from collections.abc import Iterator

from digitlab.runs.executors import Stopped
from digitlab.store import Store, locks
from digitlab.studies.design.layout import Cell
from digitlab.studies.record import StudyRuns
from digitlab.studies.runner import Update
from digitlab.training import loop
from digitlab.training.record import Record, Result
from digitlab.training.request import RunRequest
from digitlab.training.resuming import ResumePoint


class SingleRun:
    """From its making until it is closed, the run is in the store and cannot be deleted."""

    def __init__(self, request: RunRequest, record: Record, store: Store) -> None:
        """`record` gives the run its ID and its name, and stands for it until there is more."""
        self.requests, self.store, self._id = [request], store, record.id
        store.check_writable()
        stopped = Result(record.as_stopped())
        with locks.exclusive(store.root), contextlib.ExitStack() as claim:
            claim.enter_context(locks.training(store.root, record.id))
            store.save_data(request.data, repair=True)
            self.study = StudyRuns.of_run(store.save_run(stopped, request.data, request.inherited))
            self._claim = claim.pop_all()
        self.study.results[0][0] = None

    def close(self) -> None:
        self._claim.close()

    def run(self, stopped: Stopped) -> Iterator[Update]:
        (request,), fraction = self.requests, 0.0
        for event in loop.train(request, stopped):
            if isinstance(event, ResumePoint):
                event.record.id = self._id
                self.store.save_resume_point(event)
            elif isinstance(event, Result):
                event.record.id = self._id
                run = self.store.save_run(event, request.data)
                run.model_code = request.code.get("model")
                self.study.record, self.study.results = StudyRuns.of_run(run).record, [[run]]
                yield Update(Cell(0, 0), run, fraction, "Training")
            else:
                fraction = (
                    event.step / event.steps if isinstance(event, loop.Progress) else fraction
                )
                yield Update(Cell(0, 0), event, fraction, "Training")
