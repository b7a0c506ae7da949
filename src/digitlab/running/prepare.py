"""Builds the request for a run, whoever asks for it."""

import contextlib
import functools

from digitlab.analysis.measuring import tracked_value
from digitlab.data.dataset import Dataset
from digitlab.engines.selection import Requirements, SelectedBackend, select_backend
from digitlab.errors import CannotBeSent, SettingError
from digitlab.running.trying import check_code
from digitlab.running.user_objects import UserObjects
from digitlab.settings.spec import TRACK, Spec
from digitlab.training.record import measure_named
from digitlab.training.request import RunRequest, Tracker


def prepare(
    spec: Spec,
    data: Dataset,
    backend: str | SelectedBackend = "auto",
    objects: UserObjects | None = None,
) -> RunRequest:
    """Return a request with its backend, and with the code and the starting weights it names."""
    all_code = objects.code_for(spec.all_code) if objects else {}
    if isinstance(backend, str):
        backend = select_backend(backend, Requirements.of(spec, data.info))
    request = RunRequest(
        spec,
        data,
        backend,
        code={name: code for name, code in all_code.items() if name in spec.code},
        tracked_code={name: code for name, code in all_code.items() if name not in spec.code},
        trackers=_trackers(spec),
    )
    return objects.starts.added_to(request) if objects else request


def _trackers(spec: Spec) -> dict[str, Tracker]:
    trackers: dict[str, Tracker] = {}
    for at, name in enumerate(spec.track, 1):
        if (column := measure_named(name).name) in trackers:
            raise SettingError(TRACK, f"names two measures called {column}; rename one")
        trackers[column] = functools.partial(tracked_value, name, f"{TRACK} {at}")
    return trackers


def prepare_alone(spec: Spec, data: Dataset, backend: str, objects: UserObjects) -> RunRequest:
    """Return the request of a run that is in no study, and try any code of the user's."""
    spec = objects.starts.for_seed(spec, needed=[spec.seed])
    data, (spec,) = objects.starts.withholding(data, [spec])
    request = prepare(spec, data, backend, objects)
    # A single run uses the user's objects directly, so they need not be picklable.
    with contextlib.suppress(CannotBeSent):
        check_code([request] if request.code else [])
    return request
