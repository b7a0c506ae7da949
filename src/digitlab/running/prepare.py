"""Builds the request for a run, whoever asks for it."""

from digitlab.data.dataset import Dataset
from digitlab.engines.selection import Requirements, SelectedBackend, select_backend
from digitlab.running.user_objects import UserObjects
from digitlab.settings.spec import Spec
from digitlab.training.request import RunRequest


def prepare(
    spec: Spec,
    data: Dataset,
    backend: str | SelectedBackend = "auto",
    objects: UserObjects | None = None,
) -> RunRequest:
    """Return a request with its backend, and with the code and the starting weights it names."""
    code = objects.code_for(spec.code) if objects else {}
    if isinstance(backend, str):
        backend = select_backend(backend, Requirements.of(spec, data.info))
    request = RunRequest(spec, data, backend, code=code)
    return objects.starts.added_to(request) if objects else request


def prepare_alone(spec: Spec, data: Dataset, backend: str, objects: UserObjects) -> RunRequest:
    """Return the request of a run that is in no study, and try any code of the user's."""
    data, (spec,) = objects.starts.withholding(data, [spec])
    request = prepare(spec, data, backend, objects)
    if request.code:
        request.try_code()
    return request
