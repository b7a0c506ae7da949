"""The record that a run stores: its settings, history and scores."""

import math
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, NamedTuple, Self, TypeVar

import msgspec

from digitlab import wording
from digitlab.arrays import Floats
from digitlab.data.dataset import DataInfo
from digitlab.engines.qualification import Qualification
from digitlab.measures import MEASURES, Measure
from digitlab.model.network import Network
from digitlab.model.weights import Weights
from digitlab.settings.description import described, length
from digitlab.settings.kinds import NONE, is_code
from digitlab.settings.optimizers import OPTIMIZERS
from digitlab.settings.python_text import without_secrets
from digitlab.settings.spec import SETTINGS, Spec
from digitlab.training.code import Code

T = TypeVar("T")
# What is training is stored as stopped, which it is once its process has gone.
Status = Literal["training", "completed", "stopped", "diverged", "failed"]

Moment = Annotated[datetime, msgspec.Meta(tz=True)]

FORMAT = 2  # of stored runs and studies
BLOWN_UP_LOSS = 20.0  # nats; guessing among 10 classes scores 2.3
SEES_GREY = (
    "Your model got these colour images as grey. To give it colour, name the argument: "
    "make_model(height, width, classes, channels)."
)
CHECKPOINTS = ("selected", "final")


def new_id() -> str:
    return secrets.token_hex(5)


def now() -> datetime:
    return datetime.now(UTC)


class Checkpoints(msgspec.Struct, Generic[T], frozen=True):
    """One value for the epoch that validation selected, and one for the last epoch."""

    selected: T
    final: T

    def __getitem__(self, checkpoint: str) -> T:
        return {"selected": self.selected, "final": self.final}[checkpoint]


class Measured(msgspec.Struct, frozen=True, kw_only=True):
    """Measures by name. Those that version 0.2 stored have fields, and others are in `measures`."""

    measures: dict[str, float] = {}

    @classmethod
    def of(cls, values: Mapping[str, float], **facts: Any) -> Self:
        fields = {name: value for name, value in values.items() if name in cls.__struct_fields__}
        others = {name: value for name, value in values.items() if name not in fields}
        return cls(**facts, **fields, measures=others)

    def __getitem__(self, name: str) -> float:
        """Return a value, or NaN if the measure failed or the run is older than it."""
        name = name.replace("-", "_")
        value = getattr(self, name) if name in self.__struct_fields__ else self.measures.get(name)
        return math.nan if value is None else value

    def __hash__(self) -> int:
        return hash(tuple(self.as_row().items()))

    def as_row(self) -> dict[str, Any]:
        row = msgspec.structs.asdict(self)
        others: dict[str, float] = row.pop("measures")
        return row | others


class Score(Measured, frozen=True):
    accuracy: float
    loss: float
    correct: int
    images: int
    collapsed: bool  # nearly every image got the same answer
    calibration_error: float | None = None  # Runs of version 0.1 have none.


class Epoch(Measured, frozen=True, kw_only=True):
    """A row of the history. A run by steps also has rows in the midst of an epoch."""

    epoch: int | float
    step: int
    batch_loss: float  # as the optimiser saw it, with dropout and dropped branches
    objective: float | None = None  # that it lowered there: smoothed, or the user's own loss
    train_loss: float  # on a fixed part of the training images, with both off
    train_accuracy: float
    validation_loss: float
    validation_accuracy: float
    train_seconds: float
    order_hash: str  # the streams so far, so that runs of different lengths can be matched
    gates_hash: str

    def merit(self, select: str) -> float:
        """Return the number by which the best epoch is selected, where higher is better."""
        return (
            self.epoch if select == "last" else MEASURES[select].sign * self[f"validation_{select}"]
        )


TAKEN_COLUMNS = {
    *(*Epoch.__struct_fields__, *Score.__struct_fields__, *SETTINGS, "loss_function", "run"),
    *("name", "status", "data", "study", "configuration", "reused", "checkpoint", "under"),
}


class LayerHealth(msgspec.Struct, frozen=True):
    step: int
    layer: int
    weight_size: float  # the root mean square
    gradient_size: float
    dead_units: int  # or saturated ones


class Hashes(msgspec.Struct, frozen=True):
    split: str
    initial_weights: str
    order: str
    gates: str


class Versions(msgspec.Struct, frozen=True):
    digitlab: str
    numerics: int
    python: str
    numpy: str


class Record(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    id: str = msgspec.field(default_factory=new_id)
    name: str | None = None
    created: Moment = msgspec.field(default_factory=now)
    imported: Moment | None = None  # when it came from someone's file; it is then never reused
    status: Status = "failed"
    message: str | None = None  # why the run did not complete
    traceback: str | None = None  # if the user's code raised an exception
    study: str | None = None  # the study that trained it
    spec: Spec
    unknown_settings: list[str] = []  # of another version; such a run is never reused or run
    sources: dict[str, str] = {}  # the text of the user's code, by the setting that named it
    # By setting too, a hash of each of the user's modules that the code imports. Version 0.2 kept
    # none, so its runs of such code never pass for today's.
    imports: dict[str, dict[str, str]] = {}
    start_is_traced: bool = False  # whether all that its starting weights trained on was withheld
    data: DataInfo
    sees_grey: bool = False  # whether the user's model got colour images as grey
    versions: Versions
    backend: str
    instruction_set: str
    qualification: Qualification | None
    fallback: str | None
    engine_note: str | None = None  # why it was not on a GPU
    machine: str
    threads: int
    jobs: int  # runs that were training side by side
    hashes: Hashes | None = None
    history: list[Epoch] = msgspec.field(default_factory=list)
    layers: list[LayerHealth] = []  # now and then; none for the user's own model
    train_seconds: float = 0.0
    evaluation_seconds: float = 0.0
    selected_epoch: int | float | None = None
    failed_measures: dict[str, str] = {}  # the tracked ones that did, each with its first cause
    weights_sha256: str | None = None  # of the final checkpoint
    selected_weights_sha256: str | None = None
    temperatures: Checkpoints[float] | None = None  # if it was calibrated
    test: Checkpoints[Score] | None = None

    def __post_init__(self) -> None:
        epochs = [each.epoch for each in self.history]
        # Weights that were given, and not trained, have their one row at step 0.
        has_ended = epochs and self.history[-1].step in (0, self.spec.total_steps)
        is_complete = has_ended and self.selected_epoch in epochs and self.hashes
        if (self.status == "completed") != bool(self.test) or (self.test and not is_complete):
            raise ValueError("its status, history and scores disagree")

    @property
    def network(self) -> Network:
        """The network's shape. For the user's own model, only the input and classes are known."""
        return self.data.network(self.spec)

    @property
    def datasets(self) -> list[DataInfo]:
        """The run's one data set, in the form in which a study lists its own."""
        return [self.data]

    @property
    def start_id(self) -> str | None:
        return start_id(self.spec)

    @property
    def start_doubt(self) -> str | None:
        if self.spec.start_from == NONE or self.start_is_traced:
            return None
        return (
            "It is not known whether the starting weights were trained on any of the validation or "
            "test images, which would flatter the scores."
        )

    @property
    def selected(self) -> Epoch:
        return next(each for each in self.history if each.epoch == self.selected_epoch)

    def row_at(self, checkpoint: str) -> Epoch:
        return self.history[-1] if checkpoint == "final" else self.selected

    def moment(self, row: Epoch) -> str:
        """Name a row of the history, as "epoch 3" or in a run by steps "step 1,000"."""
        return f"step {row.step:,}" if self.spec.steps else f"epoch {row.epoch}"

    @property
    def progress(self) -> str:
        """Say how far its history goes, as "3 of 10 epochs"."""
        last = self.history[-1].step if self.history else 0
        return f"{last if self.spec.steps else len(self.history):,} of {length(self.spec)}"

    @property
    def description(self) -> str:
        return described(self.spec, None if self.data.bundled else self.data.name)

    @property
    def title(self) -> str:
        return self.name or self.spec.title

    def as_stopped(self) -> "Record":
        """Return a copy with the status stopped, which further training does not change."""
        message = f"Stopped after {self.progress}."
        history = list(self.history)
        return msgspec.structs.replace(self, status="stopped", message=message, history=history)

    @property
    def dead_layers(self) -> str:
        """Describe the layers that were mostly dead when last measured."""
        return dead_layers(self.layers[-self.network.depth :], self.network)

    @property
    def warnings(self) -> list[str]:
        found = [*self.data.cautions, *filter(None, [self.start_doubt, self.fallback])]
        if self.sees_grey:
            found.append(SEES_GREY)
        found += [f"The measure {name} failed {why}." for name, why in self.failed_measures.items()]
        if self.unknown_settings:
            found.append(f"This version of digitlab lacks {wording.listed(self.unknown_settings)}.")
        collapsed = [name for name in CHECKPOINTS if self.test and self.test[name].collapsed]
        if collapsed:
            found.append(
                f"The network has collapsed to one answer at the {' and the '.join(collapsed)} "
                f"checkpoint. {advice(self.spec)}"
            )
        elif self.test and self.test.final.loss > BLOWN_UP_LOSS:
            found.append(f"The loss has blown up, though it is still finite. {advice(self.spec)}")
        elif self.test and (dead := self.dead_layers):
            found.append(f"{dead} {advice(self.spec)}")
        return found


class Result(NamedTuple):
    """A run that has ended. Only a completed one has weights and test probabilities."""

    record: Record
    weights: Checkpoints[Weights] | None = None
    probabilities: Checkpoints[Floats] | None = None


def start_id(spec: Spec) -> str | None:
    """Return the ID of the stored run or study that a spec starts from, if it names one."""
    named = re.fullmatch(r"([0-9a-f]{10})([@:].+)?", spec.start_from)
    return named[1] if named else None


def measure_named(name: str, code: Code | None = None, sign: int = +1) -> Measure:
    """Return a built-in measure, or the user's under a name that no other column has."""
    if not is_code(name):
        return MEASURES[name.replace("-", "_")]
    own = (
        without_secrets(name[len("python:") :])
        if name.startswith("python:")
        else name.split(":")[-1]
    )
    is_taken = own in TAKEN_COLUMNS or own.removeprefix("train_") in MEASURES
    is_taken = is_taken or own.removeprefix("validation_") in MEASURES
    return Measure.of_model(
        f"own_{own}" if is_taken else own, code.function if code else None, sign
    )


def tracked_measures(spec: Spec) -> list[Measure]:
    return list(map(measure_named, spec.track))


def dead_layers(layers: Sequence[LayerHealth], network: Network) -> str:
    """Name the layers in which most units have stopped learning."""
    return " ".join(
        f"{block.title} is mostly dead: "
        f"{each.dead_units:,} of its {block.units:,} units have stopped learning."
        for each, block in zip(layers, network.blocks[:-1], strict=False)
        if each.dead_units > block.units / 2
    )


def advice(spec: Spec) -> str:
    """Say what to try when training has gone wrong."""
    if spec.initializer == "zeros" and (spec.widths or spec.convolutions):
        return "Hidden units that start at zero cannot come to differ; try another init."
    if spec.optimizer in OPTIMIZERS and spec.lr > (usual := OPTIMIZERS[spec.optimizer].usual_rate):
        return f"Try a lower learning rate, such as {usual:g}."
    if max([spec.dropout, *spec.drop_rates.values()]) > 0.5:
        return "Try dropping less, or a lower learning rate."
    return "Try more images or epochs, or another learning rate."
