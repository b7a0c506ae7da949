"""What a study trains: named configurations, each on the same seeds."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from digitlab.settings.kinds import BUILT_IN
from digitlab.settings.spec import SETTINGS, Spec

Range = tuple[float, float]


class Configuration(msgspec.Struct, frozen=True):
    label: str
    spec: Spec  # with the study's first seed
    baseline: int = 0  # the configuration that it is compared with, which may be itself
    name: str = ""  # that the user gave it
    tuned: tuple[str, ...] = ()  # Until it is tuned, each holds the top of its range.
    data: int = 0  # among the study's data sets


class Variant(msgspec.Struct, frozen=True):
    """One combination of the varied settings, in a branch plan."""

    label: str
    cells: list[tuple[tuple[int, ...], int]]  # each set of branches, and its configuration


class Contrast(NamedTuple):
    """The two sides that a verdict compares. Each side is averaged within each seed."""

    subject: str
    sides: tuple[str, str]  # what to call the changed one and the baseline
    changed: list[int]
    baseline: list[int]

    @property
    def configurations(self) -> list[int]:
        return [*self.changed, *self.baseline]


class Cell(NamedTuple):
    """A run's place in a study, as two indices."""

    configuration: int
    seed: int


class Layout(msgspec.Struct, frozen=True):
    configurations: list[Configuration]
    seeds: list[int]  # With `--seeds auto`, those up to the latest look.
    variants: list[Variant] = []
    ranges: dict[str, Range] = {}  # of the settings that are tuned
    data_titles: list[str] = []  # if there are several data sets

    def test_images(self, configuration: int) -> int:
        return self.configurations[configuration].spec.test_images

    def on_data(self, data: int) -> list[int]:
        return [at for at, each in enumerate(self.configurations) if each.data == data]

    def where(self, configuration: int) -> str:
        """Return words that name a configuration's data, if the study has several data sets."""
        titles = self.data_titles
        return f", on {titles[self.configurations[configuration].data]}" if titles else ""

    def short_label(self, configuration: int) -> str:
        """Return a configuration's label without the name of its data."""
        return self.configurations[configuration].label.removesuffix(self.where(configuration))

    @property
    def comparisons(self) -> list[tuple[int, int]]:
        """Pair each configuration with its baseline, unless it is its own."""
        pairs = enumerate(each.baseline for each in self.configurations)
        return [(index, baseline) for index, baseline in pairs if index != baseline]

    @property
    def own_models(self) -> list[str]:
        """The names of the user's own models among the configurations."""
        return sorted({each.spec.model for each in self.configurations} - {BUILT_IN})

    def cells(self, configurations: Iterable[int] | None = None) -> list[Cell]:
        """List the cells of some configurations, or of all, configuration by configuration."""
        wanted = range(len(self.configurations)) if configurations is None else configurations
        return [Cell(index, seed) for index in wanted for seed in range(len(self.seeds))]

    def cells_by_seed(self) -> list[Cell]:
        """List the cells in training order: seed by seed, so that paired runs finish together."""
        return sorted(self.cells(), key=lambda cell: cell.seed)

    def spec(self, cell: Cell) -> Spec:
        return self.configurations[cell.configuration].spec.changed(seed=self.seeds[cell.seed])

    def with_specs(self, specs: Iterable[Spec]) -> "Layout":
        """Return a copy in which each configuration has the next of these specs."""
        configurations = [
            msgspec.structs.replace(configuration, spec=spec)
            for configuration, spec in zip(self.configurations, specs, strict=True)
        ]
        return msgspec.structs.replace(self, configurations=configurations)

    def specs(self) -> list[Spec]:
        return list(map(self.spec, self.cells_by_seed()))

    def title(self, cell: Cell) -> str:
        return f"{self.configurations[cell.configuration].label}, seed {self.seeds[cell.seed]}"

    def differences(self) -> dict[str, list[Any]]:
        """Return the untuned settings that differ among configurations where they have effect."""
        found: dict[str, list[Any]] = {}
        for name, setting in SETTINGS.items():
            # Each data set has its own counts and defaults, and none is compared with another.
            by_data: dict[int, dict[Any, None]] = {}
            for each in self.configurations:
                if name not in each.tuned and not setting.unmet(each.spec):
                    by_data.setdefault(each.data, {})[getattr(each.spec, name)] = None
            found[name] = list(max(by_data.values(), key=len, default=()))
        return {name: values for name, values in found.items() if len(values) > 1}
