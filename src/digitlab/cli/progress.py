"""The live progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from digitlab.cli.console import console


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Yields a function of the fraction done and a caption. Draws nothing into a pipe."""
    screen = console(stderr=True)
    columns = (
        BarColumn(24),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(
        *columns,
        console=screen,
        transient=True,
        disable=not screen.is_terminal,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("starting", total=1.0)
        yield lambda fraction, caption: bar.update(task, completed=fraction, description=caption)
