"""A paired difference whose uncertainty counts both the seeds and the test images.

Let d[s, i] be the difference on seed s and image i. A two-way analysis of variance separates the
variance that more seeds would reduce from the variance that only more test images would.
"""

import math
import statistics
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from digitlab.studies.stats.statistics import ALPHA, Interval, critical_t, two_sided_p

MOST_DEGREES = 1_000  # Beyond this many degrees of freedom, t is practically normal.


class Estimate(NamedTuple):
    """A mean difference and its uncertainty, from two seeds or more."""

    mean: float
    seeds: int
    seed_variance: float  # of the mean, as is the next
    image_variance: float
    degrees: int
    resolution: float  # the least standard error that the measure can have

    @property
    def error(self) -> float:
        return max(math.sqrt(self.seed_variance + self.image_variance), self.resolution)

    @property
    def p_value(self) -> float:
        return two_sided_p(self.mean / self.error, self.degrees)

    def interval(self, level: float) -> Interval:
        reach = critical_t(level, self.degrees) * self.error
        return Interval(self.mean, self.mean - reach, self.mean + reach, self.seeds)

    def needs_more_images(self, level: float, margin: float) -> bool:
        """Whether the interval would include zero and exceed the margin with any seed count."""
        drift = critical_t(ALPHA, self.seeds - 1) * math.sqrt(self.seed_variance)
        least_error = max(math.sqrt(self.image_variance), self.resolution)
        reach = critical_t(level, MOST_DEGREES) * least_error
        return abs(self.mean) + drift < reach and max(0, abs(self.mean) - drift) + reach > margin


class Differences:
    """Accumulates paired differences one seed at a time, keeping only sums."""

    def __init__(self, images: int, resolution: float) -> None:
        """Pass `images=1` for a measure with one value for each run. Only seeds then vary."""
        self.images, self.resolution = images, resolution
        self.seed_means: list[float] = []
        self._image_sums, self._squares = np.zeros(images), 0.0

    def add(self, by_image: NDArray[np.float64]) -> None:
        self.seed_means.append(float(by_image.mean()))
        self._image_sums += by_image
        self._squares += float(np.square(by_image).sum())

    def estimate(self) -> Estimate:
        seeds, images = len(self.seed_means), self.images
        mean = statistics.fmean(self.seed_means)
        seed_squares = images * sum((each - mean) ** 2 for each in self.seed_means)
        image_squares = seeds * float(np.square(self._image_sums / seeds - mean).sum())
        residual_squares = self._squares - seeds * images * mean**2 - seed_squares - image_squares
        seed_degrees, image_degrees = seeds - 1, max(1, images - 1)
        residual = residual_squares / seed_degrees / image_degrees

        # An accuracy is a count, so its spread over seeds is never taken as less than one image.
        seed_variance = max(seed_squares / seed_degrees / images, self.resolution**2) / seeds
        image_variance = max(0.0, image_squares / image_degrees - residual) / seeds / images
        # Three seeds that agree by luck would inflate the degrees of freedom, and double the false
        # verdicts. So the seeds' variance is taken here as at least the residual's share.
        of_seeds = max(seed_variance, residual / images / seeds)
        satterthwaite = (of_seeds + image_variance) ** 2 / (
            of_seeds**2 / seed_degrees + image_variance**2 / image_degrees
        )
        degrees = min(int(satterthwaite + 1e-9), MOST_DEGREES)
        return Estimate(mean, seeds, seed_variance, image_variance, degrees, self.resolution)
