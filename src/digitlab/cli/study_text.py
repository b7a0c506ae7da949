"""How studies look in the terminal."""

from collections.abc import Sequence

from digitlab import wording
from digitlab.api.study import Study
from digitlab.cli.console import note, print_table, say
from digitlab.cli.run_text import print_traceback, print_view
from digitlab.settings.description import as_text
from digitlab.studies import resuming
from digitlab.studies.design import as_range
from digitlab.studies.record import StudyRecord
from digitlab.studies.runner import InterimAnalysis, Runner
from digitlab.studies.tuning import RUNS_PER_TUNING, Tuning
from digitlab.training.request import RunRequest
from digitlab.views import methods, study_tables, tables, verdicts


def _where(requests: list[RunRequest]) -> str:
    backend, jobs = requests[0].selected.backend, requests[0].jobs
    return f"{len(requests):,}, {jobs} at a time on {backend.name} ({backend.instruction_set})"


def print_plan(runner: Runner) -> None:
    design, layout, batch = runner.record.design, runner.record.layout, runner.batch
    if runner.is_resumed:
        note(f"Carrying on with study {runner.record.id}", "bold")
    configurations = wording.counted(len(layout.configurations), "configuration")
    if design.is_automatic:
        note(f"{configurations} × {design.looks[0]} to {design.looks[-1]} seeds", "bold")
    else:
        seeds, runs = (
            wording.counted(len(layout.seeds), "seed"),
            wording.counted(runner.record.size, "run"),
        )
        note(f"{configurations} × {seeds} = {runs}", "bold")
    for name, values in layout.differences().items():
        note(f"  {name} differs: {' / '.join(map(as_text, values))}")
    for name, ends in layout.ranges.items():
        tuned = [each.label for each in layout.configurations if name in each.tuned]
        whom = (
            "" if len(tuned) == len(layout.configurations) else f" for {wording.some(tuned)} alone"
        )
        why = "" if name in design.tune else ", since optimisers are compared"
        note(
            f"  {name} is tuned over {as_range(ends)}{whom}, in {RUNS_PER_TUNING} trials each{why}"
        )
    if reused := len(batch.runs) - len(batch.to_train):
        how = "done" if runner.is_resumed else "reused"
        note(f"  {reused:,} of the first {wording.counted(len(batch.runs), 'run')} {how}")
    if batch.to_train:
        where = " and ".join(_where(list(group.values())) for group in batch.groups)
        lead = "First training" if layout.ranges or design.is_automatic else "Training"
        note(f"{lead} {where}, should take about {wording.roughly(batch.estimated_seconds())}.")
    note("")


def print_tuning(tuning: Tuning) -> None:
    if tuning.has_a_score:
        note(f"{tuning.configuration}: chose {tuning.setting}={as_text(tuning.value)}", "dim")


def print_look(look: InterimAnalysis) -> None:
    note(verdicts.look_in_words(look), "dim")


def print_verdicts(table: tables.Table) -> None:
    say(table.title, "bold")
    for question, verdict in table.rows:
        say(question, "underline")
        say(f"  {verdict}")
    say(table.note, "dim")


def print_study(study: Study, checkpoint: str, *, in_full: bool = False) -> None:
    record, summary = study.record, study.summary
    is_elsewhere = record.status == "training"
    # A study that was killed has not recorded its time.
    seconds = wording.duration(record.seconds) if record.seconds and not is_elsewhere else None
    facts = [record.name, record.status, seconds, "imported" if record.imported else None]
    say(f"Study {record.id}: {', '.join(filter(None, facts))}", "bold")
    views = [study_tables.runs(study, checkpoint)] if in_full else []
    if any(run.test for run in study.runs):
        views += study_tables.every_table(summary, [checkpoint], by_class=in_full)
    for view in views:
        say()
        (print_verdicts if view.title.startswith("Verdicts") else print_view)(view)
    say()
    for text in summary.notes:
        say(text, "yellow")
    for trace in dict.fromkeys(run.record.traceback for run in study.runs):
        print_traceback(trace)
    if not in_full:
        say(f"Runs and classes: digitlab show {record.id} [--checkpoint final]", "dim")
    obstacle = resuming.obstacle(study)
    if obstacle and study.has_data:
        say(f"To repeat it: {methods.command_of(study)}", "dim", wrap=False)
    elif not (obstacle or is_elsewhere):
        say(f"To resume it: {resuming.command_to_resume(study)}", "dim", wrap=False)


def print_studies(records: Sequence[StudyRecord]) -> None:
    rows = [
        (
            record.id,
            f"{record.created.astimezone():%Y-%m-%d %H:%M}",
            wording.counted(record.size, "run")
            + ("" if record.status == "completed" else f", {record.status}"),
            tables.in_a_list(record),
        )
        for record in records
    ]
    print_table(("Study", "Date", "Size", "Design"), rows, "<<><")
