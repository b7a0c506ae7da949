"""The options outside a run's Spec: of studies, of data, and of the commands."""

from digitlab.measures import MEASURE_NAMES
from digitlab.settings.declaration import Setting, by_name
from digitlab.settings.kinds import (
    AS_GIVEN,
    BRANCHES,
    COLUMNS,
    IMAGE_SIZE,
    INCHES,
    LABELS,
    NAME_TEXT,
    SWITCH,
    TEXT,
    Kind,
    integer,
    measure_or_code,
    one_of,
    or_word,
    real,
)

MAX_RUNS = 10_000
USUAL_MOST_SEEDS = 64
CRITERION_NAMES = [when + name for when in ("", "final-") for name in MEASURE_NAMES]
BACKENDS = ("auto", "native", "reference", "torch", "webgpu")


def option(name: str, kind: Kind, help: str) -> Setting:
    return Setting(kind, help, name)


_TRAINED = one_of("selected", "final")
CHECKPOINT = option(
    "checkpoint",
    Kind(
        "selected or final here; initial is for one run, or for evaluate",
        _TRAINED.parse,
        _TRAINED.choices,
    ),
    "Which epoch's weights to use.",
)
ANY_CHECKPOINT = option(
    "checkpoint", one_of("selected", "final", "initial"), "Which weights to use."
)
# What a study's verdicts judge. Each may also be asked of it afterwards.
QUESTION = by_name(
    option(
        "measure",
        measure_or_code(*CRITERION_NAMES),
        "The test measure. Your own is measure(model, images, labels).",
    ),
    option(
        "under",
        AS_GIVEN,
        "A condition to test under: shift=2, turn=30, noise=0.2, attack=0.1, prune=0.9, "
        "remove-branches=2,3 or remove-units=1:0-9.",
    ),
    option("better", one_of("higher", "lower"), "For your own measure: by default, higher."),
    CHECKPOINT,
    option(
        "margin",
        real("a number above 0", lambda margin: 0 < margin < float("inf")),
        "The largest negligible difference: by default 0.2 points, or for a loss 0.01 nats.",
    ),
)
STUDY_SETTINGS = by_name(
    option(
        "plan",
        one_of("single", "baseline", "order", "subsets"),
        "Which sets of branches to make droppable.",
    ),
    option("order", BRANCHES, "For the plan order: the branches to add one at a time, as 4,1,3,2."),
    option(
        "seeds",
        or_word("auto", integer(1, 1_000)),
        "How many seeds, 3 by default; or auto, to train until each verdict is settled.",
    ),
    option("max_seeds", integer(4, 256), f"The budget of auto; {USUAL_MOST_SEEDS} by default."),
    *QUESTION.values(),
)


MNIST = "mnist"  # as a value of data, the one inside the package
STORED = "stored:"  # before the ID of a data set in the store
DATA_SETTINGS = by_name(
    option(
        "data", AS_GIVEN, "Your own data: IDX, CSV, .npy, .npz, Parquet, a folder or an archive."
    ),
    option("test_data", AS_GIVEN, "Separate test data. Without it, some data is held out."),
    option(
        "labels", LABELS, "Where the labels are: a FILE, a COLUMN's name or number, or FILE:COLUMN."
    ),
    option("test_labels", LABELS, "The same, for the test part."),
    option("ignore", COLUMNS, "Columns of a table to leave out, by name or number, as a,b."),
    option(
        "class_names",
        AS_GIVEN,
        "Names for the labels in rising order (cat,dog), by label (3=cat,5=dog), or in a file.",
    ),
    option(
        "image_size",
        IMAGE_SIZE,
        "Height x width: resizes pictures, or folds rows into them. 1xN keeps rows flat.",
    ),
    option("signal", SWITCH, "Whether each row is one signal, whose values share a scale."),
    option("transpose", SWITCH, "Whether the images are stored column by column."),
    option(
        "grey", SWITCH, "Whether to turn colour to grey. By default, only ink on paper is turned."
    ),
    option("preparation", one_of("digit", "drawing", "resize"), "How pictures become images."),
)

# These say how or where to compute, not what.
NAME = option("name", NAME_TEXT, "A name to show it by, which also serves as its ID.")
BACKEND = option("backend", one_of(*BACKENDS), "The engine; auto takes the fastest that works.")
THREADS = option("threads", integer(1, 256), "Threads for one run. They never change a result.")
PORT = option("port", integer(0, 65_535), "By default 8784, or a free one if that is taken.")
FRESH = option("fresh", SWITCH, "Whether to train every run again, reusing none.")
JOBS = option("jobs", integer(1, 1_024), "Runs in parallel; by default, one for each core.")
FORMAT = option(
    "format",
    one_of("json", "csv", "markdown", "latex", "safetensors", "onnx", "pytorch", "digitlab"),
    "By default, as the suffix says.",
)
FIGURE = option("figure", TEXT, "One chart as .svg, .pdf or .png, such as differences or sweep.")
SIZE = option(
    "size", INCHES, "A figure's width and height in inches, as 6.5x3; by default one column."
)
FIGURE_SETTINGS = by_name(
    option("x", TEXT, "A curve's axis, step or epoch; or for the figure sweep, a setting."),
    option("by", TEXT, "For the figure sweep: a setting that gets a line for each value."),
    option("log", one_of("x", "y", "xy", "none"), "The figure's logarithmic axes."),
    option("x_label", TEXT, "The title of the figure's x axis."),
    option("y_label", TEXT, "The title of the figure's y axis."),
    SIZE,
)
TABLE = option(
    "table",
    one_of(
        "results", "history", "layers", "differences", "verdicts", "tuning", "classes", "branches"
    ),
    "One table alone, without timings. CSV has results, history and layers.",
)
WITH_DATA = option("with_data", SWITCH, "Whether a .digitlab file holds your own images too.")
WITH_CODE = option("with_code", SWITCH, "Whether the file holds the text of your own code too.")
REMOVE_BRANCHES = option(
    "remove_branches", BRANCHES, "Branches to leave out, as 2,3 or all; each tries every set."
)
