"""Phrases that the terminal, the lab and reports share."""

from collections.abc import Iterable, Sequence


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[object]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def some(items: Sequence[str], most: int = 5, joint: str = ", ") -> str:
    """Join the first few items, and say how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return joint.join(items[:most]) + more


def copy_deleted(data: str) -> str:
    return f"No run needs the stored copy of {data} now, so it was deleted too."


def roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds < 10 else roughly(seconds)


def loss(value: float) -> str:
    return f"{value:.4f}" if value < 1000 else f"{value:.3g}"
