"""Weights given in Python: their arrays, their network, and the runs that they came from."""

import contextlib
import copy
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from digitlab.analysis.parameters import as_built_in
from digitlab.arrays import Floats
from digitlab.data.dataset import Part
from digitlab.errors import SettingError, StoreError
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.loss import log_softmax
from digitlab.model.network import Network, forward
from digitlab.model.transforms import network_inputs
from digitlab.model.weights import Weights, layers_of, shapes_of, weights_sha256
from digitlab.settings.kinds import NONE
from digitlab.settings.resolving import NETWORK_SETTINGS
from digitlab.store.run import StoredRun

START, FIRST = "start_from", "layer0.weight"
RELATED = 0.7  # the cosine between two first layers, which is near 0 for unrelated ones
TOLERANCE = 0.002  # of the logits' spread; it admits GELU without the approximation by tanh
CLEARLY = 4  # standard errors


def settings_of(weights: Weights) -> dict[str, Any]:
    """Return what weights say of their network. They cannot say where it pools or pads."""
    try:
        shapes = [layer.weight.shape for layer in layers_of(weights)]
        dense = [shape for shape in shapes if len(shape) == 2]
        settings: dict[str, Any] = {"widths": tuple(outputs for _, outputs in dense[:-1])}
    except (KeyError, TypeError) as error:
        problem = (
            "must hold a weight of (inputs, outputs) and a bias for each layer, in their order"
        )
        raise SettingError(START, problem) from error
    return settings | {"norm": norm_of(weights)} | ({"convolutions": ()} if dense == shapes else {})


def norm_of(names: Collection[str]) -> str:
    return "batch" if "layer0.mean" in names else "layer" if "layer0.scale" in names else NONE


def fits_but_for_classes(weights: Weights, network: Network) -> bool:
    last = f"layer{network.depth - 1}."
    ours, theirs = (
        {name: shape[:-1] if name.startswith(last) else shape for name, shape in shapes.items()}
        for shapes in (network.weight_shapes, shapes_of(weights))
    )
    return ours == theirs


def sources_of(weights: Weights, runs: Iterable[StoredRun]) -> list[StoredRun]:
    """Return the runs that these weights are a copy of, the closest first.

    A built-in network's may have been pruned, scaled, perturbed or averaged on the way.
    """
    layers, digests, cosines = None, {weights_sha256(weights)}, {}
    with contextlib.suppress(SettingError):
        digests.add(weights_sha256(layers := as_built_in(weights, START)))
    for run in runs:
        record = run.record
        if digests & {record.weights_sha256, record.selected_weights_sha256}:
            return [run]
        if layers and record.test and fits_but_for_classes(layers, record.network):
            with contextlib.suppress(StoreError):
                theirs = (run.named_weights(checkpoint) for checkpoint in ("selected", "final"))
                cosines[run] = max(_cosine(layers, each) for each in theirs)
    related = [run for run, cosine in cosines.items() if cosine > RELATED]
    return sorted(related, key=cosines.__getitem__, reverse=True)


def _cosine(ours: Weights, theirs: Weights) -> float:
    """Return the cosine between two first layers, wherever ours has not been pruned."""
    if FIRST not in theirs or ours[FIRST].shape != theirs[FIRST].shape:
        return 0.0
    kept = ours[FIRST] != 0
    one, other = (weights[FIRST][kept].astype(np.float64) for weights in (ours, theirs))
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-300))


def network_of_module(module: Any, layers: Weights) -> dict[str, Any] | None:
    """Return the settings of the built-in network that answers as this module does, if any.

    With convolutions they are only what the weights say, since the images' size is not yet known.
    """
    known = settings_of(layers)
    if "convolutions" not in known:
        return known | {"deskew": False}
    if not layers:
        return None
    plain = Network((1, len(layers[FIRST])), classes=len([*layers.values()][-1]), **known)
    if plain.weight_shapes != shapes_of(layers):
        return None
    best = equal_network(module, layers, list(_variants(plain, ["deskew"])))
    return {name: getattr(best, name) for name in NETWORK_SETTINGS} if best else None


def equal_network(module: Any, layers: Weights, networks: Sequence[Network]) -> Network | None:
    """Return whichever of these networks of one shape answers as the module does, if any."""
    # Some are far too bright, since some activations differ only for large sums.
    images = np.random.default_rng(0).random((8, *networks[0].input_shape), np.float32)
    images[4:] *= 30
    answers, rows = _answers_of(module, images), images.reshape(8, -1)
    if answers is None or answers.shape != (8, networks[0].classes):
        return None
    ends_in_softmax = answers.min() >= 0 and np.allclose(answers.sum(axis=1), 1)
    wanted = answers if ends_in_softmax else log_softmax(answers)

    def misfit(network: Network) -> float:
        found = log_softmax(forward(network, layers, rows, network.gains_without()).logits)
        errors = np.abs((np.exp(found) if ends_in_softmax else found) - wanted).max(axis=1)
        return float((errors / (np.ptp(wanted, axis=1) + 1e-6)).max())

    best = min(networks, key=misfit)
    return best if misfit(best) <= TOLERANCE else None


def _answers_of(module: Any, images: Floats) -> Floats | None:
    """Run a copy of the module, on flat rows or else on images."""
    import torch

    trial, count = copy.deepcopy(module).cpu().float().eval(), len(images)
    side, third = math.isqrt(images[0].size), math.isqrt(images[0].size // 3)
    for shape in ((count, -1), (-1, 1, side, side), (-1, 3, third, third), images.shape):
        try:
            with torch.no_grad():
                return np.asarray(trial(torch.tensor(images).reshape(shape)).reshape(count, -1))
        except Exception:  # The user's module may raise anything for a shape that it does not take.
            continue
    return None


def likelier_settings(
    network: Network, layers: Weights, sample: Part, stated: Collection[str]
) -> dict[str, Any]:
    """Return any changes to the network with which these weights read the sample clearly better.

    Bare arrays do not say what they were trained in, but they do badly in anything else.
    """
    inputs = {
        deskew: network_inputs(sample.images, network.image_shape, None, deskew)
        for deskew in {each.deskew for each in _variants(network, stated)}
    }

    def is_right(variant: Network) -> Any:
        with np.errstate(all="ignore"):
            done = forward(variant, layers, inputs[variant.deskew], variant.gains_without())
        return done.logits.argmax(axis=1) == sample.labels

    scores = {variant: is_right(variant) for variant in _variants(network, stated)}
    best = max(scores, key=lambda variant: scores[variant].sum())
    gained, differing = scores[best].sum() - scores[network].sum(), scores[best] != scores[network]
    # Deskewing helps any weak network a little, so the mistakes must also fall by half.
    is_large = gained > (~scores[network]).sum() / 2
    if not is_large or gained <= CLEARLY * math.sqrt(differing.sum()):
        return {}
    return {
        name: getattr(best, name)
        for name in NETWORK_SETTINGS
        if getattr(best, name) != getattr(network, name)
    }


def _variants(network: Network, fixed: Collection[str]) -> Iterator[Network]:
    """Yield the networks that take the same weights, beginning with this one."""
    widths = network.widths
    can_bypass = len(widths) > 1 and list(widths) == sorted(widths, reverse=True)
    choices: dict[str, Collection[Any]] = {
        "activation": ACTIVATIONS if network.hidden_units else (),
        "residual": (False, True) if can_bypass else (),
        "deskew": (False, True) if min(network.image_shape) > 1 else (),
    }
    values = [
        dict.fromkeys([getattr(network, name), *(() if name in fixed else others)])
        for name, others in choices.items()
    ]
    for combination in itertools.product(*values):
        yield replace(network, **dict(zip(choices, combination, strict=True)))
