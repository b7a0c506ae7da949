"""The top-level functions, such as `train` and `study`, which match the commands."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from digitlab.analysis.prediction import Prediction, Predictor
from digitlab.api import reader
from digitlab.api.interrupt import deferred_interrupt
from digitlab.api.run import Run
from digitlab.api.settings import (
    Code,
    ExportOptions,
    NewDataOptions,
    QuestionOptions,
    StudyOptions,
    TrainOptions,
    Under,
    showing,
)
from digitlab.api.sheets import ComparisonTable
from digitlab.api.study import Study
from digitlab.arrays import Pixels
from digitlab.data import mnist as bundled
from digitlab.errors import SettingError
from digitlab.exports.bundles import importing
from digitlab.running.datasets import data_options, load_data, without_data
from digitlab.running.executors import Executor, LocalExecutor
from digitlab.running.finding import find_run, means_latest
from digitlab.running.prepare import prepare_alone
from digitlab.running.trainer import Batch, Update
from digitlab.running.user_objects import UserObjects
from digitlab.settings.declaration import Setting
from digitlab.settings.kinds import BUILT_IN, NONE, is_code
from digitlab.settings.options import (
    BACKEND,
    CHECKPOINT,
    DATA_SETTINGS,
    FRESH,
    JOBS,
    NAME,
    THREADS,
)
from digitlab.settings.resolving import check_all_have_effect, parse_settings, resolve
from digitlab.settings.spec import SETTINGS
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies import catalogue, resuming
from digitlab.studies.coursework import list_hand_ins
from digitlab.studies.design.data_choices import with_data
from digitlab.studies.design.parsing import parse_design, with_pinned_starts
from digitlab.studies.design.plans import lay_out
from digitlab.studies.design.study_file import with_study_file
from digitlab.studies.record import StudyRuns
from digitlab.studies.runner import InterimAnalysis, Runner
from digitlab.studies.tuning import Tuning
from digitlab.training.observers import Progress
from digitlab.training.record import Epoch
from digitlab.training.request import RunRequest
from digitlab.views import marks

TrainingEvent = RunRequest | Progress | Epoch | Run
StudyEvent = Runner | Update | Tuning | InterimAnalysis | Study


@showing(TrainOptions)
def train(
    *, on_event: Callable[[TrainingEvent], None] = lambda _: None, **options: Unpack[TrainOptions]
) -> Run:
    """Train one network and store the run.

    The options are the command line's, such as `preset="small", drop_branches=[1, 3]`. `data` may
    also be a pair of arrays, and `model`, `optimizer` and `loss` may be callables. `on_event` is
    called with the RunRequest, its Progress, each Epoch, and last the stored Run. A run that
    diverges or fails is returned with that status. Ctrl-C stores the run as stopped, then raises.
    """
    store, given = Store(), _given(options)
    name, backend, threads = (_take(given, each) for each in (NAME, BACKEND, THREADS))
    objects = UserObjects(store)
    parsed = parse_settings(objects.named(without_data(given)), DATA_SETTINGS)
    settings, _ = objects.starts.pinned(parsed, {})
    data = load_data(data_options(given), store)
    spec = resolve(settings, data.info.size)
    check_all_have_effect(parsed, [spec])
    request = prepare_alone(spec, data, backend or "auto", objects)
    return _train_run(Batch([request], LocalExecutor(threads=threads), store).claim(name), on_event)


def _train_run(batch: Batch, on_event: Callable[[TrainingEvent], None]) -> Run:
    with deferred_interrupt() as interrupted, closing(batch):
        on_event(*batch.requests)
        for _, event, _, _ in batch.run(interrupted):
            if isinstance(event, StoredRun):
                if event.record.status == "stopped":
                    batch.close()  # It would otherwise still count as training.
                on_event(run := Run.of(event))
            elif isinstance(event, Progress | Epoch):
                on_event(event)
    return run


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _as_list(given: object) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given] * (given is not None)


def _take(options: dict[str, Any], setting: Setting) -> Any:
    return setting.parse(options.pop(setting.name)) if setting.name in options else None


@showing(StudyOptions)
def study(
    file: str | Path | None = None,
    *,
    on_event: Callable[[StudyEvent], None] = lambda _: None,
    **options: Unpack[StudyOptions],
) -> Study:
    """Train several configurations on matched seeds, and compare them.

    It takes the options of `train` and its own, as in `study(configurations={"adam": {}, "sgd":
    {"optimizer": "sgd"}}, seeds="auto")`. They override those in a TOML `file`. `on_event` hears of
    the Runner, its Updates, each Tuning and InterimAnalysis, and the Study.
    """
    objects = UserObjects(Store())
    given = objects.named(_given(options))
    if file:
        given = with_study_file(Path(file), given)
    backend, scheduler = _take(given, BACKEND) or "auto", given.pop("scheduler", None)
    jobs, threads, fresh = _take(given, JOBS), _take(given, THREADS), bool(_take(given, FRESH))
    name = _take(given, NAME)
    design = with_pinned_starts(parse_design(given), objects.starts)
    design, data = with_data(design, objects.store)
    layout = lay_out(design, *(each.info for each in data))
    with _executor(scheduler, jobs, threads) as executor:
        runner = Runner(
            design, layout, data, objects, executor, backend=backend, fresh=fresh, name=name
        )
        return _train_study(runner.claim(), on_event)


def _train_study(runner: Runner, on_event: Callable[[StudyEvent], None]) -> Study:
    with deferred_interrupt() as interrupted, closing(runner):
        on_event(runner)
        for update in runner.run(interrupted):
            on_event(update)
        if runner.record.status == "stopped":
            runner.close()  # It would otherwise still count as training.
        on_event(finished := Study.of(runner.study))
    return finished


def resume(
    id: str = "latest",
    *,
    code: Code | Sequence[Code] = (),
    jobs: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    on_event: Callable[[Any], None] = lambda _: None,
) -> Run | Study:
    """Resume a stopped run or study, with bit-identical results to an uninterrupted one.

    `code` names again each model, optimiser and loss of your own that it has. `on_event` gets
    the same events as in `train` or `study`.
    """
    objects, given = UserObjects(Store()), _given({"jobs": jobs, "threads": threads})
    found = catalogue.find(objects.store, id)
    if found.single_run:
        if studies := catalogue.studies_using(objects.store, found.record.id):
            found = catalogue.find(objects.store, studies[-1])
        elif jobs or scheduler:
            raise SettingError("jobs" if jobs else "scheduler", "is for a study, and this is a run")
    with _executor(scheduler, _take(given, JOBS), _take(given, THREADS)) as executor:
        resumed = resuming.resumed(found, objects, executor, _as_list(code))
        if isinstance(resumed, Batch):
            return _train_run(resumed, on_event)
        return _train_study(resumed, on_event)


def _executor(
    scheduler: object, jobs: int | None, threads: int | None
) -> AbstractContextManager[Executor]:
    if scheduler is None:
        return nullcontext(LocalExecutor(jobs, threads))
    if jobs:
        raise SettingError("jobs", "is for this machine; on a cluster, the workers' threads set it")
    from digitlab.running.executors import cluster

    return cluster.connect(scheduler, threads)


def load(
    id: str = "latest",
    *,
    model: Code | Sequence[Code] | None = None,
    **question: Unpack[QuestionOptions],
) -> Run | Study:
    """Load a stored run or study, by its name, its ID, any unique prefix of it, or "latest".

    A run of your own model can predict only if you name its code again as `model`. A study may
    have several. The other options judge a study by another measure or condition; see Study.ask.
    """
    if isinstance(id, Run) and id.unstored:
        return id
    is_latest_run = model is not None and means_latest(str(id)) and not _given(question)
    found = catalogue.find(Store(), find_run(Store(), id).record.id if is_latest_run else id)
    models = _as_list(model)
    if run := found.single_run:
        for name in _given(question):
            raise SettingError(name, "is for a study, and this is a run; use evaluate")
        return load_run(run.record.id, *models[:1]) if models else Run.of(run)
    _give_code(found, models)
    return Study.of(found).ask(**question) if _given(question) else Study.of(found)


def _give_code(study: StudyRuns, models: Sequence[Code]) -> None:
    """Give each model's code to the runs that used its name. If they used one, any name will do."""
    objects, used = UserObjects(Store()), set(study.layout.own_models)
    for model in models:
        reference = SETTINGS["model"].parse(objects.named({"model": model})["model"])
        if not (used and is_code(reference)):
            raise SettingError("model", f"is for a {study.kind} of your own model, as FILE.py:NAME")
        alike = {each for each in used if each.split(":")[-1] == reference.split(":")[-1]}
        meant = {reference} & used or alike or (used if len(used) == 1 else set())
        if not meant:
            raise SettingError(
                "model", f"must be one of the study's own: {', '.join(sorted(used))}"
            )
        for _, run in study.placed():
            if run.record.spec.model in meant:
                run.model_code = objects.code_for({"model": reference})["model"]


def load_run(id: str = "latest", model: Code | None = None) -> Run:
    if isinstance(id, Run) and id.unstored:
        return id
    run = Run.of(find_run(Store(), id))
    run.model_code = getattr(id, "model_code", None)
    if model is not None:
        _give_code(StudyRuns.of_run(run), [model])
    return run


def mnist() -> tuple[tuple[Pixels, Pixels], tuple[Pixels, Pixels]]:
    """Return (x_train, y_train), (x_test, y_test) as bytes, with images of (count, 28, 28)."""
    data = bundled.load()
    train, test = (
        (images.reshape(-1, 28, 28).copy(), labels.astype(np.uint8))
        for images, labels in (data.pool, data.test)
    )
    return train, test


def runs() -> list[Run]:
    """List every stored run, newest first. Each one that cannot be read is named in a warning."""
    listing = Store().runs()
    for problem in listing.problems:
        warnings.warn(problem, stacklevel=2)
    return [Run.of(run) for run in reversed(listing.found)]


def evaluate(
    id: str = "latest",
    remove_branches: object = (),
    checkpoint: str | None = None,
    *,
    under: Under | None = None,
    measure: Code | Sequence[Code] | None = None,
    model: Code | Sequence[Code] | None = None,
    **new_data: Unpack[NewDataOptions],
) -> Any:
    """Score a stored run again, or with `under` each run of a study; see Run.evaluate."""
    is_asked = (under and under != [NONE]) or measure or checkpoint == "initial"
    if is_asked and not means_latest(str(id)) and isinstance(study := load(id, model=model), Study):
        for name in _given({"remove_branches": remove_branches or None, **new_data}):
            raise SettingError(name, "is for a run, and this is a study")
        return study.evaluate(under or NONE, measure=measure, checkpoint=checkpoint)
    run = load_run(id, *_as_list(model)[:1])
    return run.evaluate(
        remove_branches, checkpoint or "selected", under=under, measure=measure, **new_data
    )


def export(
    id: str, path: str | Path, format: str | None = None, **options: Unpack[ExportOptions]
) -> Path:
    """Write a stored run or study to a file; see Run.export."""
    return load(id).export(path, format, **options)


def report(
    id: str,
    path: str | Path,
    *,
    checkpoint: str | None = None,
    image: int | None = None,
    with_code: bool = False,
) -> Path:
    """Write a report that explains a stored run or study; see Run.report."""
    return load(id).report(path, checkpoint=checkpoint, image=image, with_code=with_code)


def reading_run(id: str | None = None, model: Code | None = None) -> Run | None:
    """Return the run that is to read pictures, or None for the built-in reader."""
    if isinstance(id, str) and id.strip().lower() == BUILT_IN and not model:
        return None
    if id or model:
        return load_run(id or "latest", model)
    found = reader.better_reader(Store())
    return Run.of(found) if found else None


def predict(
    pictures: object,
    run: str | None = None,
    checkpoint: str = "selected",
    *,
    prepare: bool | None = None,
    transpose: bool | None = None,
    model: Code | None = None,
) -> list[Prediction]:
    """Read pictures, by default with the built-in reader or a better run; see Run.predict."""
    if chosen := reading_run(run, model):
        return chosen.predict(pictures, checkpoint, prepare=prepare, transpose=transpose)
    CHECKPOINT.parse(checkpoint)
    return list(Predictor(None, prepare, transpose).predict(pictures))


def rename(id: str, name: str | None) -> Run | Study:
    """Rename a run or a study, or with None remove its name."""
    return load(catalogue.rename(Store(), id, name))


def import_file(path: str | Path) -> Run | Study | ComparisonTable:
    """Import a .digitlab file into the store. For a hand-in, return the table of all hand-ins."""
    arrival = importing.import_path(Store(), Path(path).expanduser())
    if arrival.kind != "hand-in":
        return load(arrival.id)
    hand_ins = list_hand_ins(Store()).found
    return ComparisonTable(lambda: marks.sheet_of(hand_ins))


def delete(id: str) -> list[str]:
    """Delete a run, a study with the runs that only it uses, or a data set ("stored:ID").

    Return the deleted IDs, including that of any stored data set that no run needs any more.
    """
    return catalogue.delete(Store(), id)
