"""A study's design as the user gave it, and the command that repeats it."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import field

from digitlab import wording
from digitlab.settings.description import as_flags, as_text, in_words
from digitlab.settings.options import DATA_SETTINGS, USUAL_MOST_SEEDS
from digitlab.settings.python_text import GIVEN_IN_PYTHON, call_text
from digitlab.settings.spec import SETTINGS
from digitlab.studies.criterion import Question
from digitlab.studies.design.layout import Range
from digitlab.studies.stats.decisions import looks_up_to


class Design(Question, frozen=True, kw_only=True):
    settings: dict[str, Any]
    # Each one's own settings, by its name.
    configurations: dict[str, dict[str, Any]] = field(default_factory=dict)
    plan: str = "single"
    order: tuple[int, ...] = ()
    vary: dict[str, list[Any]] = field(default_factory=dict)
    tune: dict[str, Range] = field(default_factory=dict)
    seeds: int | str = 3  # or auto
    max_seeds: int | None = None
    data: dict[str, Any] = field(default_factory=dict)  # the options that name and read it

    def __post_init__(self) -> None:
        # Settings are parsed as tuples, which come back from the store as lists.
        for settings in (self.settings, *self.configurations.values()):
            settings |= {
                n: tuple(v) for n, v in settings.items() if n in SETTINGS and type(v) is list
            }
        for values in self.vary.values():
            values[:] = [tuple(each) if isinstance(each, list) else each for each in values]

    @property
    def has_own_data(self) -> bool:
        """Whether its data is varied, or chosen by any named configuration."""
        named = (name for own in self.configurations.values() for name in own)
        return "data" in self.vary or not DATA_SETTINGS.keys().isdisjoint(named)

    @property
    def is_automatic(self) -> bool:
        return self.seeds == "auto"

    @property
    def looks(self) -> list[int]:
        """The seed counts at which the study may be judged."""
        if isinstance(self.seeds, int):
            return [self.seeds]
        return looks_up_to(self.max_seeds or USUAL_MOST_SEEDS)

    @property
    def is_grid(self) -> bool:
        """Whether it crosses settings, so that no one configuration is the natural baseline."""
        varied = self.vary.keys() - {"data"}
        return len(varied) > 1 and len(self.configurations) < 2 and self.plan != "subsets"

    def values(self) -> Iterator[Any]:
        """Yield every value that the design gives to any setting."""
        yield from (self.measure, *self.settings.get("track", ()))
        for settings in (self.settings, *self.configurations.values()):
            yield from settings.values()
        for choices in self.vary.values():
            yield from choices

    def options(self) -> dict[str, Any]:
        """Return the keyword arguments that make this design again."""
        own = msgspec.structs.asdict(self)
        del own["settings"], own["data"]
        if self.measure == "accuracy":
            del own["measure"]
        if self.configurations:
            del own["plan"]
        return self.data | self.settings | {name: value for name, value in own.items() if value}

    def description(self) -> str:
        settings = dict(self.settings)
        is_implied = "preset" in self.vary or self.configurations or settings.get("residual")
        preset = settings.pop("preset", "" if is_implied else "classic")
        if self.plan != "single" and settings.get("drop_branches") == "all":
            del settings["drop_branches"]
        parts = (
            wording.some(list(self.configurations), 4, " / "),
            in_words(preset, settings),
            "" if self.plan == "single" else f"{self.plan} plan",
            f"varying {wording.listed(self.vary)}" if self.vary else "",
            f"tuning {wording.listed(self.tune)}" if self.tune else "",
            self.under and f"under {self.under}",
            wording.counted(self.seeds, "seed")
            if isinstance(self.seeds, int)
            else "automatic seeds",
        )
        return ", ".join(filter(None, parts))

    def call(self, **computing: object) -> str:
        return call_text("digitlab.study", **self.options() | computing)

    def command(self, **computing: object) -> str:
        """Return the command that repeats the study, or a Python call if it has Python objects."""
        options: dict[str, Any] = self.options() | computing
        if any(str(value).startswith(GIVEN_IN_PYTHON) for value in self.values()):
            return self.call(**computing)
        repeated = {
            "--config": [as_line(*each) for each in options.pop("configurations", {}).items()],
            "--vary": [
                f"{n}={as_values(n, values)}" for n, values in options.pop("vary", {}).items()
            ],
            "--tune": [
                f"{name}={as_range(ends)}" for name, ends in options.pop("tune", {}).items()
            ],
        }
        words = [
            word for flag, texts in repeated.items() for text in texts for word in (flag, text)
        ]
        return shlex.join(["digitlab", "study", *as_flags(options), *words])


def as_values(name: str, values: Iterable[object]) -> str:
    texts = [as_text(value) for value in values]
    if name == "data":  # A path may hold slashes.
        return ",".join(_quoted(text, ",") for text in texts)
    has_lists = SETTINGS[name].kind.is_list or any("," in text for text in texts)
    return ("/" if has_lists else ",").join(texts)


def _quoted(text: str, separator: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if separator in text or '"' in text else text


def as_range(ends: Range) -> str:
    return "..".join(map(as_text, ends))


def as_line(name: str, settings: Mapping[str, object]) -> str:
    """Write a configuration as `--config` takes it."""
    words = [name, *(f"{setting}={as_text(value)}" for setting, value in settings.items())]
    return " ".join(_quoted(word, " ") for word in words)
