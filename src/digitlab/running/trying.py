"""Tries the user's code on a few images: for its shapes, for state that it keeps, and to resume."""

import contextlib
from collections.abc import Sequence

from digitlab.data.split import split
from digitlab.errors import CodeError, DigitlabError
from digitlab.model.weights import Parameters, weights_sha256
from digitlab.training import resuming
from digitlab.training.code import snapshot_of
from digitlab.training.request import RunRequest
from digitlab.training.resuming import ResumePoint
from digitlab.training.streams import Streams

MOST_TRIED_IMAGES = 256
# Of three steps each, before and after the break. Lookahead and its like act only now and then.
RESUMING_EPOCHS = 17


def first_step(request: RunRequest) -> str | None:
    """Take one step, to refuse code of a wrong shape, and return the weights' hash."""
    spec = request.spec.on_few_images(min(request.spec.batch_size, MOST_TRIED_IMAGES))
    request = request._replace(spec=spec).with_own_code()
    # An exception of the code's own fails its run, where it is kept with its traceback.
    with contextlib.suppress(CodeError):
        # Making two shows, before it is harmed, a module that is handed over again and again.
        _, (engine, _) = (request.new_engine(request.data.pool) for _ in range(2))
        engine.train(Streams(spec, split(request.data, spec).train).epoch(0))
        _track(request, weights := engine.weights())
        return weights_sha256(weights)
    return None


def _track(request: RunRequest, weights: Parameters) -> None:
    images = request.data.pool.take(
        split(request.data, request.spec).validation[:MOST_TRIED_IMAGES]
    )
    for tracker in request.trackers.values() if request.tracked_code else ():
        with contextlib.suppress(DigitlabError):
            tracker(request.all_code, request.new_record(), weights, images)


def _on_a_copy(request: RunRequest) -> RunRequest:
    return request._replace(snapshot=snapshot_of(request.all_code))


def _first_step_or_none(request: RunRequest) -> str | None:
    with contextlib.suppress(DigitlabError):
        return first_step(request)
    return None


def try_alone(request: RunRequest) -> None:
    """Try a single run's code. A copy is tried first, so that the code itself begins unused."""
    if request.code and not _first_step_or_none(_on_a_copy(request)):
        first_step(request)


def tried_for_a_study(requests: Sequence[RunRequest]) -> list[RunRequest]:
    """Try each request's code, and give a snapshot to any whose values then have changed."""
    copied = list(map(_on_a_copy, requests))
    hashes = []
    for request, copy in zip(requests, copied, strict=True):
        assert copy.snapshot
        # Once another configuration has changed what they share, only a copy is still unused.
        hashes.append(first_step(copy if copy.snapshot.is_outdated else request))
    return list(map(_if_it_keeps_state, copied, hashes))


def _if_it_keeps_state(request: RunRequest, own_hash: str | None) -> RunRequest:
    assert request.snapshot
    if not request.snapshot.is_outdated:
        return request._replace(snapshot=None)
    # Code that never repeats its weights cannot be held to them.
    found = first_step(request)
    if found != own_hash and found == first_step(request):
        raise request.snapshot.refusal("a copy trains otherwise" if found else "a copy fails")
    return request


def resuming_from(point: ResumePoint | None, request: RunRequest) -> RunRequest:
    """Return the request with a resume point, unless the user's code cannot resume exactly."""
    is_alike = point and point.record.imports == request.new_record().imports
    is_usable = is_alike and (not request.all_code or _resumes_exactly(request))
    return request._replace(resume_from=point) if is_usable else request


def _resumes_exactly(request: RunRequest) -> bool:
    """Whether small steps end alike with and without a break, and change nothing in the code."""
    spec = request.spec.on_few_images(6)
    spec = spec.changed(batch_size=2, epochs=2 * RESUMING_EPOCHS, steps=None, focus=False)
    request = (request if request.snapshot else _on_a_copy(request))._replace(spec=spec)
    streams, pool = Streams(spec, split(request.data, spec).train), request.data.pool
    scored = pool.images[:2], request.data.info.network(spec).gains_without()
    try:
        before, after = request.with_own_code(), request.with_own_code()
        (unbroken, _), (resumed, _) = before.new_engine(pool), after.new_engine(pool)
        for epoch in range(RESUMING_EPOCHS):
            unbroken.train(streams.epoch(epoch))
        unbroken.logits(*scored)
        at_the_break, has_code = snapshot_of(before.all_code), bool(request.code)
        resuming.restore(resumed, resuming.state_of(unbroken, has_code=has_code), has_code=has_code)
        resumed.logits(*scored)
        for steps in map(streams.epoch, range(RESUMING_EPOCHS, spec.epochs)):
            for engine in (unbroken, resumed):
                engine.train(steps)
        _track(before, weights := unbroken.weights())
        is_alike = weights_sha256(weights) == weights_sha256(resumed.weights())
        return is_alike and not at_the_break.is_outdated
    except DigitlabError:  # It may also be a cluster's engine, which cannot be tried here.
        return False
