"""The networks and recipes that runs start from."""

from digitlab.settings.spec import Spec

_CLASSIC = Spec(
    preset="classic",
    widths=(256, 128),
    epochs=15,
    lr=0.001,
    optimizer="adam",
    dropout=0.2,
    train_images=55_000,
    validation_images=5_000,
    select="accuracy",
)
# Small first weights and plain SGD, so that what it learns shows in the weights' pictures.
_STARTER = _CLASSIC.changed(
    preset="starter", widths=(32,), init="uniform", epochs=8, lr=0.03, optimizer="sgd", dropout=0.0
)
_ELASTIC = _CLASSIC.changed(
    preset="elastic",
    epochs=40,
    lr=0.003,
    batch_size=128,
    dropout=0.0,
    augment=True,
    schedule="one-cycle",
)
_SPRINT = _ELASTIC.changed(
    preset="sprint",
    widths=(256, 128),
    deskew=True,
    epochs=3,
    focus=True,
    lr=0.004,
    weight_decay=0.1,
    label_smoothing=0.1,
    distortion=0.6,
    select="last",
    calibrate=True,
)
_BEST = _SPRINT.changed(
    preset="best",
    widths=(768, 384),
    epochs=48,
    lr=0.0012,
    batch_size=256,
    weight_decay=0.03,
    label_smoothing=0.15,
    distortion=1.2,
    thickness=0.6,
    upstrokes=0.08,
)
_CONV = _SPRINT.changed(
    preset="conv",
    convolutions=("16x5", "pool", "32x5", "pool"),
    widths=(128,),
    epochs=5,
    batch_size=64,
    distortion=0.7,
)
_CONV_BEST = _CONV.changed(
    preset="conv-best",
    convolutions=("32x5", "pool", "64x5", "pool"),
    widths=(256,),
    norm="batch",
    epochs=22,
    lr=0.005,
    batch_size=128,
    thickness=0.3,
)


def _residual(name: str, *widths: int) -> Spec:
    return Spec(
        preset=name,
        widths=widths,
        residual=True,
        epochs=10,
        lr=0.01,
        optimizer="sgd",
        train_images=50_000,
        validation_images=10_000,
        select="loss",
    )


PRESETS = {
    spec.preset: spec
    for spec in (
        _STARTER,
        _CLASSIC,
        _SPRINT,
        _ELASTIC,
        _BEST,
        _CONV,
        _CONV_BEST,
        _residual("tiny", 128, 96, 64, 48, 32),
        _residual("small", 256, 192, 128, 96, 64),
        _residual("equal", 128, 128, 128, 128, 128),
        _residual("wide", 512, 384, 256, 192, 128),
        _residual("full", 2500, 2000, 1500, 1000, 500),
    )
}
PURPOSES = {
    "starter": "one small layer, whose learning is easy to see",
    "classic": "the usual textbook network, about 98%",
    "sprint": "the quickest way to 99%",
    "elastic": "as classic, on distorted images",
    "best": "the most accurate dense network, about 99.5%",
    "conv": "two convolutions, the quickest way to 99.5%",
    "conv-best": "the most accurate, about 99.6%",
    "tiny": "five narrow layers with bypasses",
    "small": "five layers with bypasses",
    "equal": "five equal layers with bypasses",
    "wide": "five wide layers with bypasses",
    "full": "five very wide layers, for a GPU",
}
