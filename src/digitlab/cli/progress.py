"""The live progress bar."""

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from digitlab.cli.console import console


class ProgressBar:
    """A progress bar on standard error, drawn only in a terminal and erased at the end."""

    def __init__(self) -> None:
        screen, caption = console(stderr=True), TextColumn("{task.description}", markup=False)
        columns = (BarColumn(24), TaskProgressColumn(), TimeRemainingColumn(), caption)
        self._bar = Progress(*columns, console=screen, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task("starting", total=1.0)

    def start(self) -> None:
        if self._bar.console.is_terminal:
            self._bar.start()

    def show(self, fraction: float, caption: str) -> None:
        self._bar.update(self._task, completed=fraction, description=caption)

    def close(self) -> None:
        self._bar.live.stop()
