"""A stored checkpoint, ready to answer, with any of its branches removed."""

import threading
from collections.abc import Collection
from itertools import combinations
from typing import NamedTuple

import msgspec
import numpy as np

from digitlab.analysis.answers import per_class_accuracy
from digitlab.arrays import Floats, Pixels
from digitlab.data.new_images import LabelledImages
from digitlab.engines.protocol import Engine, EngineConfig, State
from digitlab.engines.selection import choose
from digitlab.errors import SettingError
from digitlab.model.network import Network, Weights
from digitlab.settings import CHECKPOINT, REMOVE_BRANCHES
from digitlab.spec import Spec, branch_numbers
from digitlab.store.run import StoredRun
from digitlab.training import scoring

MAX_BRANCHES_FOR_EACH = 8


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    run: str
    checkpoint: str
    removed_branches: tuple[int, ...]
    accuracy: float
    loss: float
    correct: int
    images: int
    collapsed: bool
    per_class_accuracy: dict[str, float | None]
    data: str | None = None  # the new data that was scored, in place of the run's test images
    notes: tuple[str, ...] = ()  # on reading it


class Tested(NamedTuple):
    evaluation: Evaluation
    probabilities: Floats


def loaded_engine(network: Network, weights: Weights, backend: str) -> Engine:
    choice = choose(backend)
    engine = choice.backend.create(EngineConfig(network, threads=choice.threads(network)))
    engine.set_state(State.initial(weights))
    return engine


class Model:
    def __init__(self, run: StoredRun, checkpoint: str = "selected") -> None:
        self.run, self.record, self.network = run, run.record, run.record.network
        self.checkpoint: str = CHECKPOINT.parse(checkpoint)
        self.weights = run.weights(checkpoint)
        # The engine that trained a run repeats its scores to the bit.
        backend = "reference" if run.record.backend == "reference" else "auto"
        self._engine = loaded_engine(self.network, self.weights, backend)
        self._in_use = threading.Lock()

    def logits(self, images: Pixels, removed: Collection[int] = ()) -> Floats:
        gains = self.network.gains_without(removed)
        with self._in_use:  # the lab answers several requests at once
            return np.concatenate(
                list(scoring.logits_in_pieces(self._engine, self.network, images, gains))
            )

    def test(self, removed: tuple[int, ...] = (), new: LabelledImages | None = None) -> Tested:
        """On the run's own test images, unless there are new ones."""
        images, labels = new.part if new else self.run.test_part()
        score, probabilities = scoring.score(self.logits(images, removed), labels)
        names = self.record.data.class_names
        per_class = per_class_accuracy(labels, probabilities.argmax(axis=1), len(names))
        evaluation = Evaluation(
            run=self.record.id,
            checkpoint=self.checkpoint,
            removed_branches=removed,
            per_class_accuracy=dict(zip(names, per_class, strict=True)),
            data=new.name if new else None,
            notes=tuple(new.notes) if new else (),
            **msgspec.structs.asdict(score),
        )
        return Tested(evaluation, probabilities)


def subsets(branches: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Every subset, smallest first."""
    return [subset for size in range(len(branches) + 1) for subset in combinations(branches, size)]


def removed_branches(wanted: object, spec: Spec) -> tuple[int, ...]:
    return branch_numbers(REMOVE_BRANCHES.name, REMOVE_BRANCHES.parse(wanted), spec)


def every_removal(spec: Spec) -> list[tuple[int, ...]]:
    branches = removed_branches("all", spec)
    if len(branches) > MAX_BRANCHES_FOR_EACH:
        problem = f"each takes at most {MAX_BRANCHES_FOR_EACH} branches; name those to remove"
        raise SettingError(REMOVE_BRANCHES.name, problem)
    return subsets(branches)
