"""Tries the user's code on a few images, in another process to keep its state unchanged."""

import contextlib
from collections.abc import Sequence
from typing import Any

from digitlab.data.split import split
from digitlab.errors import CodeError, DigitlabError
from digitlab.model.weights import weights_sha256
from digitlab.running import isolation
from digitlab.training import resuming
from digitlab.training.request import RunRequest
from digitlab.training.resuming import ResumePoint
from digitlab.training.streams import Streams

MOST_TRIED_IMAGES = 256
# Three-step epochs on each side of the break. Optimisers such as Lookahead act only rarely.
RESUMING_EPOCHS = 17


def check_code(requests: Sequence[RunRequest], *, is_local: bool = True) -> None:
    """Refuse code of a wrong shape, and code that cannot be sent to its runs' processes."""
    if all_code := [code for each in requests for code in each.all_code.values()]:
        isolation.check_can_be_sent(all_code, may_fork=is_local)
    # If the code itself raises, its run will fail and record the traceback.
    with contextlib.suppress(CodeError):
        if with_code := [each for each in requests if each.code]:
            isolation.call(_take_first_steps, with_code, is_trial=True)


def _take_first_steps(requests: Sequence[RunRequest]) -> None:
    for request in requests:
        spec = request.spec.on_few_images(min(request.spec.batch_size, MOST_TRIED_IMAGES))
        small = request._replace(spec=spec)
        with contextlib.suppress(CodeError):
            # Build the model twice, to catch a function that returns the same module each time.
            _, (engine, _) = (small.new_engine(small.data.pool) for _ in range(2))
            engine.train(Streams(spec, split(small.data, spec).train).epoch(0))


def resuming_from(point: ResumePoint | None, request: RunRequest) -> RunRequest:
    """Return the request with a resume point, unless the user's code cannot resume exactly."""
    is_alike = point and point.record.imports == request.new_record().imports
    is_usable = is_alike and (not request.code or _resumes_exactly(request))
    return request._replace(resume_from=point) if is_usable else request


def _resumes_exactly(request: RunRequest) -> bool:
    """Whether a short trial gives the same weights when it is resumed in a new process."""
    spec = request.spec.on_few_images(6)
    spec = spec.changed(batch_size=2, epochs=2 * RESUMING_EPOCHS, steps=None, focus=False)
    small = request._replace(spec=spec)
    try:
        isolation.check_can_be_sent(request.code.values())
        state, unbroken = isolation.call(_train_a_little, small, None, is_trial=True)
        _, resumed = isolation.call(_train_a_little, small, state, is_trial=True)
    except DigitlabError:  # It may also be a cluster's engine, which cannot be tried here.
        return False
    return unbroken == resumed


def _train_a_little(request: RunRequest, state: Any) -> tuple[Any, str]:
    """Train from the start, or from the state at the break. Return that, and the weights' hash."""
    spec, pool = request.spec, request.data.pool
    streams, (engine, _) = Streams(spec, split(request.data, spec).train), request.new_engine(pool)
    scored = pool.images[:2], request.data.info.network(spec).gains_without()
    if state is None:
        for epoch in range(RESUMING_EPOCHS):
            engine.train(streams.epoch(epoch))
        engine.logits(*scored)
        state = resuming.state_of(engine, has_code=True)
    else:
        resuming.restore(engine, state, has_code=True)
        engine.logits(*scored)
    for epoch in range(RESUMING_EPOCHS, spec.epochs):
        engine.train(streams.epoch(epoch))
    return state, weights_sha256(engine.weights())
