"""The same verbs as the command line's."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import msgspec

from digitlab.analysis.model import Evaluation
from digitlab.analysis.prediction import Prediction, best_validated
from digitlab.api.data import take_data
from digitlab.api.interrupt import deferred_interrupt
from digitlab.api.run import Run
from digitlab.api.study import Study
from digitlab.engines.selection import Load, choose
from digitlab.errors import SettingError
from digitlab.settings import BACKEND, DATA_SETTINGS, FRESH, JOBS, THREADS, parse_settings
from digitlab.spec import resolve
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies import catalogue
from digitlab.studies.design import parse_design, with_study_file
from digitlab.studies.executors import Executor, LocalExecutor
from digitlab.studies.plans import lay_out
from digitlab.studies.runner import Runner, Update
from digitlab.training import loop
from digitlab.training.record import Epoch, Result

TrainingEvent = loop.RunRequest | loop.Progress | Epoch | Run
StudyEvent = Runner | Update | Study


def train(
    *,
    backend: str = "auto",
    threads: int | None = None,
    on_event: Callable[[TrainingEvent], None] = lambda _: None,
    **settings: object,
) -> Run:
    """Trains one network and stores the run.

    `settings` are the command line's, such as `preset="small", drop_branches=[1, 3]`, and `data`
    may also be a pair of arrays. `on_event` hears of the RunRequest, its Progress, each Epoch and
    last of the stored Run. A run that diverges or fails is returned with that status. Ctrl-C stores
    the run as stopped, then raises.
    """
    store, threads = Store(), None if threads is None else THREADS.parse(threads)
    parse_settings(
        {name: value for name, value in settings.items() if name not in DATA_SETTINGS},
        DATA_SETTINGS,
    )
    data, _ = take_data(settings, store)
    spec = resolve(settings, data.info.size)
    choice = choose(backend, Load.of(spec, data.info))
    store.check_writable()
    store.save_data(data, repair=True)
    job = loop.RunRequest(spec, data, choice, choice.threads(data.info.network(spec), threads))
    with deferred_interrupt() as interrupted:
        on_event(job)
        for event in loop.train(job, interrupted):
            if isinstance(event, Result):
                run = Run.of(store.save_run(event, data))
                on_event(run)
            else:
                on_event(event)
    return run


def study(
    file: str | Path | None = None,
    *,
    on_event: Callable[[StudyEvent], None] = lambda _: None,
    **options: Any,
) -> Study:
    """Trains every configuration of a plan on matched seeds, and compares them.

    `options` are the settings of `train`, and plan, order, vary, seeds, measure, jobs, scheduler
    and fresh; as in `study(preset="small", plan="baseline", vary={"lr": [0.01, 0.03]})`. They
    override those in a TOML `file`. `on_event` hears of the Runner, its Updates and the Study.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if file:
        options = with_study_file(Path(file), options)
    backend = BACKEND.parse(options.pop("backend", "auto"))
    scheduler = options.pop("scheduler", None)
    jobs, threads, fresh = (
        s.parse(options.pop(s.name)) if s.name in options else None for s in (JOBS, THREADS, FRESH)
    )
    design = parse_design(
        {name: value for name, value in options.items() if name not in DATA_SETTINGS}
    )
    store = Store()
    data, origin = take_data(options, store)
    design, layout = msgspec.structs.replace(design, data=origin), lay_out(design, data.info.size)
    with _executor(scheduler, jobs, threads) as executor:
        runner = Runner(design, layout, data, store, executor, backend, bool(fresh))
        on_event(runner)
        with deferred_interrupt() as interrupted:
            for update in runner.run(interrupted):
                on_event(update)
            finished = Study.of(runner.study)
            on_event(finished)
    return finished


def _executor(
    scheduler: object, jobs: int | None, threads: int | None
) -> AbstractContextManager[Executor]:
    if scheduler is None:
        return nullcontext(LocalExecutor(jobs, threads))
    if jobs:
        raise SettingError("jobs", "is for this machine; on a cluster, the workers' threads set it")
    from digitlab.studies import cluster

    return cluster.connect(scheduler, threads)


def load(id: str = "latest") -> Run | Study:
    """A stored run or study, by its ID, any unique prefix of it, or "latest"."""
    found = catalogue.find(Store(), id)
    return Run.of(found) if isinstance(found, StoredRun) else Study.of(found)


def load_run(id: str = "latest") -> Run:
    return Run.of(catalogue.find_run(Store(), id))


def runs() -> list[Run]:
    """Every stored run, newest first. Each one that cannot be read is named in a warning."""
    listing = Store().runs()
    for problem in listing.problems:
        warnings.warn(problem, stacklevel=2)
    return [Run.of(run) for run in reversed(listing.found)]


def evaluate(
    id: str = "latest", remove_branches: object = (), checkpoint: str = "selected", **options: Any
) -> Evaluation | list[Evaluation]:
    """See Run.evaluate."""
    return load_run(id).evaluate(remove_branches, checkpoint, **options)


def export(id: str, path: str | Path, format: str | None = None, **options: Any) -> Path:
    """See Run.export."""
    return load(id).export(path, format, **options)


def report(id: str, path: str | Path, **options: Any) -> Path:
    """See Run.report."""
    return load(id).report(path, **options)


def predictor(id: str | None = None) -> Run:
    """The named run, or else the MNIST run that did best on validation."""
    return load_run(id) if id else Run.of(best_validated(Store()))


def predict(
    pictures: object, run: str | None = None, checkpoint: str = "selected", **options: Any
) -> list[Prediction]:
    """See Run.predict. Each Prediction names the run that answered."""
    return predictor(run).predict(pictures, checkpoint, **options)


def delete(id: str) -> list[str]:
    """Deletes a run, a study with the runs that only it uses, or a data set ("stored:ID").

    Returns the IDs that are gone, among them that of a copy of data that no run needs any more.
    """
    return catalogue.delete(Store(), id)
