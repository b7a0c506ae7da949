"""The Spec, which holds a run's settings. Each of its fields declares one setting."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, get_type_hints

import msgspec

from digitlab.measures import MEASURE_NAMES
from digitlab.settings import kinds
from digitlab.settings.declaration import Prerequisite, Setting
from digitlab.settings.kinds import (
    BUILT_IN,
    NONE,
    SHARE,
    SWITCH,
    integer,
    is_code,
    one_of,
    or_all,
    or_code,
    real,
)
from digitlab.settings.optimizers import OPTIMIZERS

MAX_EPOCHS, MAX_STEPS = 2_000, 100_000_000
SCORINGS_PER_DECADE = 8
MAX_IMAGES = 2_000_000  # Times MAX_EPOCHS, an image's number still fits the generator's 32 bits.
MAX_SEED = 2**32 - 1
IMAGES = integer(1, MAX_IMAGES)
UP_TO_ONE = real("a number from 0 to 1", lambda share: 0 <= share <= 1)
NETWORK, TRAINING, REGULARIZATION = "Network", "Training", "Regularisation"
TRACK, MEASURE = "track", "measure"  # The code that these name needs no PyTorch.
IMAGES_AND_SCORING, OWN_CODE = "Images and scoring", "Your own code"


# The tables in model/ need NumPy, and the presets need the Spec, so only their names are here.
# A test checks that they match.
ACTIVATION_NAMES = ("relu", "sigmoid", "tanh", "gelu", "linear")
NORM_NAMES = ("batch", "layer")
INITIALIZER_NAMES = ("he", "glorot", "uniform", "zeros")
SCHEDULE_NAMES = ("constant", "one-cycle")
PRESET_NAMES = (
    "starter",
    "classic",
    "sprint",
    "elastic",
    "best",
    "conv",
    "conv-best",
    "tiny",
    "small",
    "equal",
    "wide",
    "full",
)

BUILT_IN_MODEL = Prerequisite(lambda spec: not is_code(spec.model), "on your own model")
BUILT_IN_OPTIMIZER = Prerequisite(lambda spec: not is_code(spec.optimizer), "on your own optimiser")
BUILT_IN_LOSS = Prerequisite(lambda spec: not is_code(spec.loss), "on your own loss")
HIDDEN_LAYER = Prerequisite(lambda spec: bool(spec.widths), "without a hidden layer in widths")
ANY_HIDDEN_LAYER = Prerequisite(
    lambda spec: bool(spec.widths or spec.convolutions), "without a hidden layer"
)
DROPPING = Prerequisite(
    lambda spec: bool(spec.drop_branches),
    "while no branch is droppable; name some with drop_branches, or for units use dropout",
)
AUGMENTED = Prerequisite(lambda spec: spec.augment, "while augment is off")
NEW_WEIGHTS = Prerequisite(lambda spec: spec.start_from == NONE, "when starting from other weights")
ANY_CODE = Prerequisite(lambda spec: bool(spec.all_code), "without any code of your own")
BY_EPOCHS = Prerequisite(lambda spec: spec.steps is None, "while steps is set")
SECOND_EPOCH = Prerequisite(lambda spec: bool(spec.steps) or spec.epochs > 1, "in a single epoch")


class Spec(msgspec.Struct, frozen=True, kw_only=True):
    """Every setting of a run. With the data and the engine, it fixes the result to the bit.

    The presets give the fields that have no default. A setting that has no effect on a run holds
    its default there.
    """

    preset: Annotated[
        str,
        Setting(
            one_of(*PRESET_NAMES),
            "The network and recipe to start from.",
            title="Network",
            group=NETWORK,
        ),
    ]
    convolutions: Annotated[
        tuple[str, ...],
        Setting(
            kinds.CONVOLUTIONS,
            "Convolutions before the dense layers, as filters x size: 16x5,pool,32x3:same.",
            title="Convolutions",
            group=NETWORK,
            older=(),
            needs=(BUILT_IN_MODEL,),
        ),
    ] = ()
    widths: Annotated[
        tuple[int, ...],
        Setting(
            kinds.WIDTHS,
            "The dense hidden layers' widths, such as 300,100, or none for softmax regression.",
            title="Hidden widths",
            group=NETWORK,
            needs=(BUILT_IN_MODEL,),
        ),
    ] = ()
    residual: Annotated[
        bool,
        Setting(
            SWITCH,
            "Whether each layer after the first is a branch with a bypass.",
            title="Residual",
            group=NETWORK,
            needs=(BUILT_IN_MODEL, HIDDEN_LAYER),
        ),
    ] = False
    activation: Annotated[
        str,
        Setting(
            one_of(*ACTIVATION_NAMES),
            "The function that follows each hidden layer.",
            title="Activation",
            group=NETWORK,
            older="relu",
            needs=(BUILT_IN_MODEL, ANY_HIDDEN_LAYER),
        ),
    ] = "relu"
    norm: Annotated[
        str,
        Setting(
            one_of(NONE, *NORM_NAMES),
            "The normalisation before each hidden layer's activation.",
            title="Normalisation",
            group=NETWORK,
            older=NONE,
            needs=(BUILT_IN_MODEL, ANY_HIDDEN_LAYER),
        ),
    ] = NONE
    init: Annotated[
        str,
        Setting(
            one_of("auto", *INITIALIZER_NAMES),
            "How the weights start; auto is he for a plain network and uniform for a residual one.",
            title="Initial weights",
            group=NETWORK,
            older="auto",
            needs=(BUILT_IN_MODEL, NEW_WEIGHTS),
        ),
    ] = "auto"
    start_from: Annotated[
        str,
        Setting(
            kinds.TEXT,
            "A run whose weights to start from, as ID or ID:final; or a study, seed by seed.",
            title="Start from the run",
            group=NETWORK,
            older=NONE,
        ),
    ] = NONE
    deskew: Annotated[
        bool,
        Setting(
            SWITCH,
            "Whether the model first sets each image upright and centres it.",
            title="Deskew images",
            group=NETWORK,
            older=False,
        ),
    ] = False
    epochs: Annotated[
        int,
        Setting(
            integer(1, MAX_EPOCHS),
            "Passes over the training images.",
            title="Epochs",
            group=TRAINING,
            needs=(BY_EPOCHS,),
        ),
    ] = 0
    steps: Annotated[
        int | None,
        Setting(
            kinds.or_none(integer(1, MAX_STEPS)),
            "How many steps to take, in place of a number of epochs.",
            title="Steps",
            group=TRAINING,
            older=None,
        ),
    ] = None
    lr: Annotated[
        float,
        Setting(
            real("a number above 0, up to 1e30", lambda lr: 0 < lr <= 1e30),
            "Learning rate. Its default depends on the preset and the optimiser.",
            title="Learning rate",
            group=TRAINING,
        ),
    ]
    optimizer: Annotated[
        str,
        Setting(
            or_code(one_of(*OPTIMIZERS)),
            "The rule that updates the weights. Your own is make_optimizer(model, lr).",
            title="Optimiser",
            group=TRAINING,
        ),
    ]
    momentum: Annotated[
        float,
        Setting(
            SHARE,
            "SGD's momentum, or Adam's first beta.",
            title="Momentum",
            group=TRAINING,
            older=0.9,
            needs=(BUILT_IN_OPTIMIZER,),
        ),
    ] = 0.9
    schedule: Annotated[
        str,
        Setting(
            one_of(*SCHEDULE_NAMES),
            "How the learning rate changes.",
            title="Rate schedule",
            group=TRAINING,
        ),
    ] = "constant"
    batch_size: Annotated[
        int, Setting(integer(1, 65_536), "Images per step.", title="Batch size", group=TRAINING)
    ] = 64
    focus: Annotated[
        bool,
        Setting(
            SWITCH,
            "Whether to sample hard images more often after the first epoch.",
            title="Focus on hard images",
            group=TRAINING,
            older=False,
            needs=(SECOND_EPOCH,),
        ),
    ] = False
    seed: Annotated[
        int,
        Setting(
            integer(0, MAX_SEED),
            "Fixes the initial weights, the image order and every draw.",
            title="First seed",
            group=TRAINING,
        ),
    ] = 0
    dropout: Annotated[
        float,
        Setting(
            SHARE,
            "Unit dropout: the chance that a hidden unit is silenced.",
            title="Unit dropout",
            group=REGULARIZATION,
            needs=(BUILT_IN_MODEL, HIDDEN_LAYER),
        ),
    ] = 0.0
    drop_branches: Annotated[
        tuple[int, ...],
        Setting(
            kinds.BRANCHES,
            "Stochastic depth: the branches to drop, as 1,3 or all.",
            title="Droppable branches",
            group=REGULARIZATION,
            needs=(BUILT_IN_MODEL, HIDDEN_LAYER),
        ),
    ] = ()
    drop_rate: Annotated[
        float | tuple[float, ...],
        Setting(
            kinds.DROP_RATE,
            "How often a droppable branch skips a minibatch: one rate, one each, or linear:P.",
            title="Drop rate",
            group=REGULARIZATION,
            needs=(DROPPING,),
        ),
    ] = 0.0
    weight_decay: Annotated[
        float,
        Setting(
            real("a number from 0 to 1,000", lambda decay: 0 <= decay <= 1000),
            "Pulls weights toward zero, as PyTorch's SGD and AdamW do.",
            title="Weight decay",
            group=REGULARIZATION,
            older=0.0,
            needs=(BUILT_IN_OPTIMIZER,),
        ),
    ] = 0.0
    label_smoothing: Annotated[
        float,
        Setting(
            SHARE,
            "The share of each training target that is spread over all the classes.",
            title="Label smoothing",
            group=REGULARIZATION,
            older=0.0,
            needs=(BUILT_IN_LOSS,),
        ),
    ] = 0.0
    augment: Annotated[
        bool,
        Setting(
            SWITCH,
            "Whether to distort each training image anew whenever it is used.",
            title="Distort images",
            group=REGULARIZATION,
        ),
    ] = False
    distortion: Annotated[
        float,
        Setting(
            real("a number from 0 to 3", lambda amount: 0 <= amount <= 3),
            "Multiplies the limits of turning, stretching and bending, and turns distortion on.",
            title="Distortion",
            group=REGULARIZATION,
            older=1.0,
            needs=(AUGMENTED,),
        ),
    ] = 1.0
    thickness: Annotated[
        float,
        Setting(
            UP_TO_ONE,
            "How many pixels the distortion may add to each side of a stroke. It also thins them.",
            title="Stroke thickness",
            group=REGULARIZATION,
            older=0.0,
            needs=(AUGMENTED,),
        ),
    ] = 0.0
    upstrokes: Annotated[
        float,
        Setting(
            UP_TO_ONE,
            "The share of the training images that gets a leading stroke, as a European 1 has.",
            title="Upstrokes",
            group=REGULARIZATION,
            older=0.0,
        ),
    ] = 0.0
    label_noise: Annotated[
        float,
        Setting(
            UP_TO_ONE,
            "The share of the training labels that becomes another class.",
            title="Label noise",
            group=IMAGES_AND_SCORING,
            older=0.0,
        ),
    ] = 0.0
    keep: Annotated[
        str,
        Setting(
            kinds.KEPT_SHARES,
            "The share of each named class's training images to keep, as 7=0.02,3=0.",
            title="Keep of each class",
            group=IMAGES_AND_SCORING,
            older=NONE,
        ),
    ] = NONE
    train_images: Annotated[
        int,
        Setting(
            or_all(IMAGES),
            "How many images to train on, or all.",
            title="Training images",
            group=IMAGES_AND_SCORING,
        ),
    ]
    validation_images: Annotated[
        int,
        Setting(
            integer(0, MAX_IMAGES),
            "How many images to hold out for choosing the epoch. With 0, the last is kept.",
            title="Validation images",
            group=IMAGES_AND_SCORING,
        ),
    ]
    test_images: Annotated[
        int,
        Setting(
            or_all(IMAGES),
            "How many test images, balanced over classes, or all.",
            title="Test images",
            group=IMAGES_AND_SCORING,
        ),
    ] = 10_000
    select: Annotated[
        str,
        Setting(
            one_of("accuracy", "loss", "last"),
            "The validation measure that selects the epoch, or the last epoch.",
            title="Select epoch by",
            group=IMAGES_AND_SCORING,
        ),
    ]
    calibrate: Annotated[
        bool,
        Setting(
            SWITCH,
            "Whether to fit a temperature on validation, so that confidence matches accuracy.",
            title="Calibrate",
            group=IMAGES_AND_SCORING,
            older=False,
        ),
    ] = False
    model: Annotated[
        str,
        Setting(
            or_code(one_of(BUILT_IN)),
            "Your own make_model(height, width, classes[, channels]), which returns an nn.Module.",
            group=OWN_CODE,
            older=BUILT_IN,
        ),
    ] = BUILT_IN
    loss: Annotated[
        str,
        Setting(
            or_code(one_of("cross-entropy")),
            "Your own loss(logits, labels), which returns a scalar. It may take images and model.",
            group=OWN_CODE,
            older="cross-entropy",
        ),
    ] = "cross-entropy"
    track: Annotated[
        tuple[str, ...],
        Setting(
            kinds.several(kinds.measure_or_code(*MEASURE_NAMES)),
            "A measure to record on the validation images as it trains. Repeat it for more.",
            group=OWN_CODE,
            older=(),
        ),
    ] = ()
    code_version: Annotated[
        str,
        Setting(
            kinds.TEXT,
            "Your name for this state of your code. Without one, its runs are never reused.",
            group=OWN_CODE,
            older=NONE,
            needs=(ANY_CODE,),
        ),
    ] = NONE
    # It follows from `keep` and the data, so it is not a setting.
    kept_images: int = 0

    @property
    def branches(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.widths))) if self.residual else ()

    @property
    def convolution_count(self) -> int:
        return sum(each not in kinds.POOL_NAMES for each in self.convolutions)

    @property
    def drop_rates(self) -> dict[int, float]:
        """The drop rate of each droppable branch."""
        rates = self.drop_rate
        if not isinstance(rates, tuple):
            rates = (rates,) * len(self.drop_branches)
        return dict(zip(self.drop_branches, rates, strict=True))

    @property
    def initializer(self) -> str:
        if self.init != "auto":
            return self.init
        return "uniform" if self.residual else "he"

    @property
    def code(self) -> dict[str, str]:
        """The settings that name the user's code, with their values."""
        return {name: value for name in CODE_SETTINGS if is_code(value := getattr(self, name))}

    @property
    def all_code(self) -> dict[str, str]:
        """The user's training code, and their tracked measures under keys like "track 1"."""
        tracked = {f"{TRACK} {at}": each for at, each in enumerate(self.track, 1) if is_code(each)}
        return self.code | tracked

    @property
    def has_own_model(self) -> bool:
        return is_code(self.model)

    @property
    def title(self) -> str:
        return self.code.get("model", self.preset)

    @property
    def images_per_epoch(self) -> int:
        """The number of training images that stay, once `keep` has thinned their classes."""
        return self.kept_images or self.train_images

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.images_per_epoch // self.batch_size)

    @property
    def total_steps(self) -> int:
        return self.steps or self.epochs * self.steps_per_epoch

    @property
    def scored_steps(self) -> Sequence[int]:
        """The steps after which it is scored: each epoch's last, or some that suit a log axis."""
        if self.steps is None:
            return range(self.steps_per_epoch, self.total_steps + 1, self.steps_per_epoch)
        early = (round(10 ** (n / SCORINGS_PER_DECADE)) for n in itertools.count())
        tenths = (-(-self.steps * n // 10) for n in range(1, 11))
        return sorted({*itertools.takewhile(self.steps.__gt__, early), *tenths})

    def epoch_at(self, step: int) -> float:
        """Return the passes that are done after this step, as an int if they are whole."""
        passes, rest = divmod(step, self.steps_per_epoch)
        return step / self.steps_per_epoch if rest else passes

    def images_before(self, step: int) -> int:
        """Count the images that this many steps train on. An epoch's last batch may be short."""
        passes, rest = divmod(step, self.steps_per_epoch)
        return passes * self.images_per_epoch + rest * self.batch_size

    def step_after(self, images: int) -> int:
        """Count the steps that train on this many images."""
        passes, rest = divmod(images, self.images_per_epoch)
        return passes * self.steps_per_epoch + rest // self.batch_size

    def on_few_images(self, count: int) -> "Spec":
        """Return a copy that trains on at most that many images, to try the user's code."""
        return self.changed(train_images=min(count, self.train_images), keep=NONE, kept_images=0)

    def replaces(self, setting: str) -> bool:
        """Whether the user's code, or a number of steps, takes the place of this setting."""
        replacing = BUILT_IN_MODEL, BUILT_IN_OPTIMIZER, BUILT_IN_LOSS, BY_EPOCHS
        return SETTINGS[setting].unmet(self) in replacing

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SETTINGS}

    def changed(self, **changes: Any) -> "Spec":
        return msgspec.structs.replace(self, **changes)

    def reuse_key(self) -> "Spec":
        """Return a normalised spec, which is equal for two specs that train alike."""
        key = self.changed(preset="", init=self.initializer)
        if not self.drop_rate:
            key = key.changed(drop_branches=())
        if not (self.distortion or self.thickness):
            key = key.changed(augment=False, distortion=DEFAULTS["distortion"])
        return key


SETTINGS: dict[str, Setting] = {
    name: replace(hint.__metadata__[0], name=name)
    for name, hint in get_type_hints(Spec, include_extras=True).items()
    if hasattr(hint, "__metadata__")
}
DEFAULTS = {
    field.name: field.default for field in msgspec.structs.fields(Spec) if not field.required
}
CODE_SETTINGS = tuple(name for name, setting in SETTINGS.items() if setting.kind.takes_code)
