"""How studies look in the terminal."""

from collections.abc import Sequence

from digitlab import wording
from digitlab.api.study import Study
from digitlab.cli.console import note, print_table, say
from digitlab.cli.run_text import print_traceback, print_view
from digitlab.settings.description import as_text
from digitlab.studies.record import StudyRecord
from digitlab.studies.runner import Runner
from digitlab.training.request import RunRequest
from digitlab.views import tables


def _where(requests: list[RunRequest]) -> str:
    backend, jobs = requests[0].selected.backend, requests[0].jobs
    return f"{len(requests):,}, {jobs} at a time on {backend.name} ({backend.instruction_set})"


def print_plan(runner: Runner, seconds: float) -> None:
    layout = runner.record.layout
    total, new = len(runner.record.slots), len(runner.requests)
    configurations = wording.counted(len(layout.configurations), "configuration")
    seeds, runs = wording.counted(len(layout.seeds), "seed"), wording.counted(total, "run")
    reused = f", of which {total - new:,} reused" if new < total else ""
    note(f"{configurations} × {seeds} = {runs}{reused}", "bold")
    for name, values in layout.differences().items():
        note(f"  {name} differs: {' / '.join(map(as_text, values))}")
    if new:
        where = " and ".join(_where(list(group.values())) for group in runner.groups)
        note(f"Training {where}, should take about {wording.roughly(seconds)}.")
    note("")


def print_study(study: Study, checkpoint: str, *, in_full: bool = False) -> None:
    record, summary = study.record, study.summary
    say(f"Study {record.id}: {record.status}, {wording.duration(record.seconds)}", "bold")
    views = [tables.study_runs(study, checkpoint)] if in_full else []
    if any(run.test for run in study.runs):
        views += tables.study_tables(summary, [checkpoint], by_class=in_full)
    for view in views:
        say()
        print_view(view)
    say()
    for text in summary.notes:
        say(text, "yellow")
    for trace in dict.fromkeys(run.record.traceback for run in study.runs):
        print_traceback(trace)
    if not in_full:
        say(f"Runs and classes: digitlab show {record.id} [--checkpoint final]", "dim")
    verb = (
        "repeat"
        if all(run and run.record.status in ("completed", "diverged") for run in study.slots)
        else "resume"
    )
    say(f"To {verb} it: {record.command}", "dim", wrap=False)


def print_studies(records: Sequence[StudyRecord]) -> None:
    rows = [
        (
            record.id,
            f"{record.created.astimezone():%Y-%m-%d %H:%M}",
            wording.counted(len(record.slots), "run")
            + ("" if record.status == "completed" else f", {record.status}"),
            record.description,
        )
        for record in records
    ]
    print_table(("Study", "Ended", "Size", "Design"), rows, "<<><")
