"""What the lab asks of the place where it runs: the installed package, or a tab."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from digitlab.arrays import Indices
from digitlab.data.dataset import DataInfo
from digitlab.errors import DigitlabError
from digitlab.exports import bundles
from digitlab.running.executors import Executor, LocalExecutor
from digitlab.settings.spec import Spec
from digitlab.web.lab.form import SUGGESTED, SUGGESTIONS

FOLDER = Path(__file__).parent
FIRST_EXPERIMENT = {"preset": "starter", "seeds": "1"} | dict.fromkeys(SUGGESTIONS, SUGGESTED)
# A tab begins with fewer images, so a link must hold these to mean the same in both labs.
DIFFERING_FIELDS = {"train_images": "4000", "validation_images": "2000", "test_images": "2000"}
NONE = np.zeros(0, np.int32)


class ImagesMissing(DigitlabError):
    """Raised when images are needed that have not been downloaded yet."""


class Host:
    """The lab's host in the installed package, which has all its data. A tab has `TabHost`."""

    in_tab = False
    backends: Sequence[str] = ("native", "reference", "torch")
    first_experiment = FIRST_EXPERIMENT
    executor: Executor = LocalExecutor()

    def check(self, specs: Sequence[Spec], data: DataInfo, runs: int) -> None:
        """Raise an InputError if that many runs of these configurations are too much here."""

    def require(self, pool: Indices = NONE, test: Indices = NONE) -> None:
        """Raise ImagesMissing unless these images are here."""

    def require_for(self, specs: Sequence[Spec], data: DataInfo) -> None:
        """Raise ImagesMissing unless every image that these runs would use is here."""

    def bytes_to_download(self, specs: Sequence[Spec], data: DataInfo) -> int:
        return 0

    def free_bytes(self) -> int:
        """Return the bytes available for new results, as far as the lab limits them."""
        return bundles.MOST_BYTES
