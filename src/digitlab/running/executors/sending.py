"""A request as it travels to another process, on this machine or on a cluster."""

import io
import pickle
from dataclasses import replace

from digitlab.data import mnist
from digitlab.data.dataset import Dataset
from digitlab.engines.selection import Requirements, select_backend
from digitlab.training.copying import CodePickler
from digitlab.training.request import RunRequest


def packed(request: RunRequest) -> bytes:
    """Pickle a request with the user's code, but without its data, which is sent only once."""
    backend = request.selected.backend._replace(create=None)  # type: ignore[arg-type]
    light = request._replace(data=None, selected=request.selected._replace(backend=backend))  # type: ignore[arg-type]
    CodePickler(file := io.BytesIO()).dump((light, request.data.info))
    return file.getvalue()


def unpacked(content: bytes, data: Dataset | None) -> RunRequest:
    """Rebuild a request on the same engine here. Without `data`, it trains on MNIST."""
    light, info = pickle.loads(content)
    data, wanted = data or mnist.load(), light.selected.backend
    here = select_backend(wanted.name, Requirements.of(light.spec, info), wanted.instruction_set)
    request: RunRequest = light._replace(
        data=data if data.info == info else replace(data, info=info),
        selected=here._replace(fallback=light.selected.fallback),
    )
    return request
