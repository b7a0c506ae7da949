"""What differs between the installed lab and the one inside a tab."""

from collections.abc import Sequence

import numpy as np

from digitlab.arrays import Indices
from digitlab.errors import DigitlabError
from digitlab.settings.spec import Spec
from digitlab.studies.executors import Executor, LocalExecutor

FIRST_EXPERIMENT = {"preset": "small", "plan": "baseline", "seeds": "3", "drop_branches": "all"}
NONE = np.zeros(0, np.int32)


class ImagesMissing(DigitlabError):
    """Some images have not been downloaded yet."""


class Host:
    """The installed package, which has everything at hand. tab.TabHost is the other."""

    in_tab = False
    backends: Sequence[str] = ("native", "reference", "torch")
    first_experiment = FIRST_EXPERIMENT
    executor: Executor = LocalExecutor()

    def check(self, specs: Sequence[Spec], runs: int) -> None:
        """Raises an InputError if that many runs of these configurations are too much here."""

    def require(self, pool: Indices = NONE, test: Indices = NONE) -> None:
        """Raises ImagesMissing unless these images are here."""

    def require_for(self, specs: Sequence[Spec]) -> None:
        """Likewise, for every image that these runs would use."""

    def bytes_to_download(self, specs: Sequence[Spec]) -> int:
        return 0
