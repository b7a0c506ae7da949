"""The same verbs as the command line's."""

import warnings
from collections.abc import Callable

from digitlab.analysis.model import Evaluation
from digitlab.api.interrupt import deferred_interrupt
from digitlab.api.run import Run
from digitlab.data import mnist
from digitlab.engines.choice import choose
from digitlab.settings import THREADS
from digitlab.spec import resolve
from digitlab.store import Store
from digitlab.training import loop
from digitlab.training.record import Epoch, Result

TrainingEvent = loop.Job | loop.Progress | Epoch | Run


def train(
    *,
    backend: str = "auto",
    threads: int | None = None,
    on_event: Callable[[TrainingEvent], None] = lambda _: None,
    **settings: object,
) -> Run:
    """Trains one network and stores the run.

    `settings` are the command line's, such as `preset="small", drop_branches=[1, 3]`. `on_event`
    hears of the Job, of its Progress, of each Epoch, and last of the stored Run. A run that
    diverges or fails is returned with that status. Ctrl-C stores the run as stopped, then raises.
    """
    spec, store = resolve(settings, mnist.INFO.size), Store()
    threads = None if threads is None else THREADS.parse(threads)
    choice = choose(backend)
    store.check_writable()
    data = mnist.load()
    job = loop.Job(spec, data, choice, choice.threads(data.info.network(spec), threads))
    with deferred_interrupt() as interrupted:
        on_event(job)
        for event in loop.train(job, interrupted):
            if isinstance(event, Result):
                run = Run.of(store.save_run(event))
                on_event(run)
            else:
                on_event(event)
    return run


def load(id: str = "latest") -> Run:
    """A stored run, by its ID, any unique prefix of it, or "latest"."""
    return Run.of(Store().run(id))


def runs() -> list[Run]:
    """Every stored run, newest first. Each one that cannot be read is named in a warning."""
    found, problems = Store().runs()
    for problem in problems:
        warnings.warn(problem, stacklevel=2)
    return [Run.of(run) for run in reversed(found)]


def evaluate(
    id: str = "latest", remove_branches: object = (), checkpoint: str = "selected"
) -> Evaluation | list[Evaluation]:
    """See Run.evaluate."""
    return load(id).evaluate(remove_branches, checkpoint)


def delete(id: str) -> list[str]:
    """Deletes a run, even a damaged one. Returns the IDs that are gone."""
    store = Store()
    folder = store.locate(id)
    store.remove(folder)
    return [folder.name]
