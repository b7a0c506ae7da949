"""Train, compare and inspect small networks on MNIST and data like it."""

import importlib
from typing import TYPE_CHECKING

from digitlab._version import VERSION as __version__
from digitlab.errors import DigitlabError, InputError

if TYPE_CHECKING:
    from digitlab.api.classifier import Classifier as Classifier
    from digitlab.api.comparing import compare
    from digitlab.api.run import Run
    from digitlab.api.study import Study
    from digitlab.api.verbs import (
        delete,
        evaluate,
        export,
        import_file,
        load,
        mnist,
        predict,
        rename,
        report,
        resume,
        runs,
        study,
        train,
    )

# Classifier is not among these, since `import *` would then need scikit-learn.
__all__ = [
    "DigitlabError",
    "InputError",
    "Run",
    "Study",
    "__version__",
    "compare",
    "delete",
    "evaluate",
    "export",
    "import_file",
    "load",
    "mnist",
    "predict",
    "rename",
    "report",
    "resume",
    "runs",
    "study",
    "train",
]


def __getattr__(name: str) -> object:
    """Import the API, and so NumPy, only on first use, which keeps `digitlab --help` instant."""
    if name == "Classifier":
        return importlib.import_module("digitlab.api.classifier").Classifier
    if name in __all__:
        module = "comparing" if name == "compare" else "verbs"
        return getattr(importlib.import_module(f"digitlab.api.{module}"), name)
    raise AttributeError(f"module 'digitlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["Classifier", *__all__]
