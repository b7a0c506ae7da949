"""A study's numbers with their sentences: its verdicts, what they hold for, and the notes."""

from collections import Counter

import msgspec

from digitlab import wording
from digitlab.settings.description import as_text, length
from digitlab.settings.spec import DEFAULTS, SETTINGS
from digitlab.studies.criterion import Question
from digitlab.studies.design import Design
from digitlab.studies.record import StudyRuns
from digitlab.studies.stats.statistics import ALPHA
from digitlab.studies.stats.summary import Summary, summarize
from digitlab.studies.stats.verdicts import Judgement, judge, ranked_cells
from digitlab.studies.tuning import Tuning
from digitlab.training.record import SEES_GREY
from digitlab.views.tables import commonest_class
from digitlab.views.verdicts import Naming, explain, score


class Verdict(Judgement, kw_only=True):
    text: str


class BestCell(msgspec.Struct, frozen=True):
    """The configuration of a grid that did best on validation."""

    configuration: str
    text: str
    lead: Verdict | None  # over the next best


class Findings(Summary, frozen=True, kw_only=True):
    measure: str
    question: Question
    tuned_by: Question
    asked_afterwards: bool
    tunings: list[Tuning]
    scope: str
    verdicts: list[Verdict]
    best_cells: list[BestCell]  # of a grid, which has these in place of verdicts
    notes: list[str]


def findings_of(study: StudyRuns, naming: Naming = None) -> Findings:
    summary, record, design = summarize(study), study.record, study.record.design
    verdicts = [
        Verdict(**msgspec.structs.asdict(each), text=explain(each, study, naming))
        for each in judge(study)
    ]
    return Findings(
        **msgspec.structs.asdict(summary),
        measure=design.measure,
        question=design.question,
        tuned_by=record.declared or design.question,
        asked_afterwards=record.declared is not None,
        tunings=record.tunings,
        scope=_scope(study, verdicts),
        verdicts=[] if design.is_grid else verdicts,
        best_cells=_best_cells(study, summary, verdicts) if design.is_grid else [],
        notes=_notes(study, summary),
    )


def _best_cells(study: StudyRuns, summary: Summary, leads: list[Verdict]) -> list[BestCell]:
    cells, (checkpoint, measure, _), waiting = [], study.criterion, iter(leads)
    for best, *others in filter(None, ranked_cells(study)):
        own = summary.configurations[best]
        validation, test = (
            each[checkpoint][measure.name].mean for each in (own.validation, own.test)
        )
        text = (
            f"{own.label} did best of {1 + len(others)} on validation, with "
            f"{score(validation or 0, measure)} in {measure.title}, and has "
            f"{score(test or 0, measure)} on the test images."
        )
        if lead := next(waiting) if others else None:
            text += f" Next came {lead.sides[1]}. {lead.text}"
        cells.append(BestCell(own.label, text, lead))
    return cells


def _scope(study: StudyRuns, verdicts: list[Verdict]) -> str:
    """Say what the verdicts hold for."""
    (checkpoint, measure, _), seeds = study.criterion, study.layout.seeds

    def each(name: str) -> str:
        values = {
            getattr(configuration.spec, name) for configuration in study.layout.configurations
        }
        return " or ".join(f"{value:,}" for value in sorted(values))

    epochs = " or ".join(dict.fromkeys(length(c.spec) for c in study.layout.configurations))
    item = study.record.data.item
    which = f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]} alone"
    scope = (
        f"Verdicts judge test {measure.title} at the {checkpoint} checkpoint on "
        f"{each('test_images')} test {item}s, after {epochs} on {each('images_per_epoch')} "
        f"training {item}s, with {which}."
    )
    if not measure.unit:
        scope += f" {'Higher' if measure.sign > 0 else 'Lower'} counts as better."
    if study.layout.data_titles:
        scope += " Each is within one data set, and none compares two."
    return f"{scope} {_about_intervals(verdicts, study.record.design)}" if len(seeds) > 1 else scope


def _about_intervals(verdicts: list[Verdict], design: Design) -> str:
    reasons = [f"there being {len(verdicts)} verdicts"] if len(verdicts) > 1 else []
    if design.is_automatic:
        reasons.append("looking again as seeds were added")
    level = next((verdict.level for verdict in verdicts if verdict.level), ALPHA)
    sentence = "Their 95% intervals are over seeds and test images"
    if any(each.over_seeds_alone for each in verdicts):
        sentence = (
            "The measure is one number for each run, so their 95% intervals are over seeds alone"
        )
    if level < ALPHA:
        return f"{sentence}, widened to {100 * (1 - level):.4g}% for {wording.listed(reasons)}."
    return sentence + (f"; the p-values allow for {wording.listed(reasons)}." if reasons else ".")


def _tuning_remark(tuning: Tuning) -> str:
    """Return a remark on a tuned value, or an empty string if it needs none."""
    if not tuning.has_a_score:
        return f"No value of {tuning.setting} got a score, so the lowest was used."
    if failed := [as_text(trial.value) for trial in tuning.trials if trial.failed]:
        return (
            f"The trials of {tuning.setting} {wording.some(failed)} failed, and counted as worst."
        )
    if tuning.at_edge:
        best = f"The best {tuning.setting}, {as_text(tuning.value)},"
        return f"{best} is at the edge of its range, so a better one may lie beyond."
    return ""


def _caveats(study: StudyRuns) -> list[str]:
    tunings = study.record.tunings
    caveats = [
        f"{each.configuration}: {text}" for each in tunings if (text := _tuning_remark(each))
    ]
    caveats += {record.start_doubt for record in study.run_records() if record.start_doubt}
    caveats += {SEES_GREY for record in study.run_records() if record.sees_grey}
    caveats += list(
        dict.fromkeys(
            f"The measure {name} failed {why}."
            for record in study.run_records()
            for name, why in record.failed_measures.items()
        )
    )[:3]
    caveats += [f"The measure failed, as {why}." for why in study.failed_measurements[:1]]
    if declared := study.record.declared:
        checkpoint, measure, _ = declared.criterion
        caveats.append(
            f"This was asked afterwards: the study declared {measure.title} at the {checkpoint} "
            "checkpoint. Of many such questions, one may get a false verdict by luck. To be "
            "sure, declare it in a study on new seeds."
        )
    if study.record.extends:
        caveats.append(
            f"This study shares runs with study {study.record.extends}, which was already seen. "
            "Choosing seeds or configurations after a look makes a false verdict likelier than "
            "its p-value says. A study on seeds that no other has used is free of that."
        )
    return caveats


def for_a_caption(study: StudyRuns) -> list[str]:
    """List the notes that a table's caption needs when the table stands alone."""
    chosen = [
        f"{each.configuration}, {each.setting}={as_text(each.value)}"
        for each in study.record.tunings
    ]
    tuned = [f"Tuned on validation: {'; '.join(chosen)}."] if chosen else []
    return [*tuned, *_caveats(study), *study.record.cautions]


def _notes(study: StudyRuns, summary: Summary) -> list[str]:
    notes, records = study.record.cautions, study.run_records()
    states = {state for each in summary.configurations for state in each.runs}
    if states & {"training", "stopped", "not run", "missing", "failed"}:
        incomplete = "Some runs are missing, so this is not the whole study."
        notes.append(incomplete if study.record.size > 1 else "The run did not finish.")
    if len(study.layout.seeds) == 1:
        notes.append("One seed gives no interval: another seed would give other numbers.")
    if not study.record.other_data:
        notes += filter(None, [next((commonest_class(run) for _, run in study.placed()), "")])
    notes += _caveats(study) + _replaced_settings_notes(study) + _unpaired(summary)
    if len(engines := sorted({record.backend for record in records})) > 1:
        notes.append(
            f"This study mixes the engines {wording.listed(engines)}, so no times are compared."
        )
    elif not summary.timings_comparable:
        notes.append("The times are not comparable: these runs differ in machine, threads or jobs.")
    remarks = (text for record in records for text in (record.fallback, record.engine_note))
    return notes + _troubles(study, summary) + list(dict.fromkeys(filter(None, remarks)))


def _replaced_settings_notes(study: StudyRuns) -> list[str]:
    """Write a note on each shared setting that the user's code replaces in some configurations."""
    notes = []
    for name, value in study.record.design.settings.items():
        setting = SETTINGS.get(name)
        ignoring = [
            each.label
            for each in study.layout.configurations
            if setting and each.spec.code and setting.unmet(each.spec) and value != DEFAULTS[name]
        ]
        if ignoring:
            notes.append(f"The setting {name} has no effect on {wording.some(ignoring)}.")
    return notes


def _unpaired(summary: Summary) -> list[str]:
    labels: dict[str, list[str]] = {}
    for comparison in summary.comparisons:
        for part in comparison.unpaired:
            labels.setdefault(part, []).append(comparison.configuration)
    return [
        f"The baseline does not share its {part} with {wording.some(names)}, so less luck cancels."
        for part, names in labels.items()
    ]


def _troubles(study: StudyRuns, summary: Summary) -> list[str]:
    troubles = Counter(
        (study.layout.configurations[cell.configuration].label, run.record.message)
        for cell, run in study.placed()
        if run.record.status in ("diverged", "failed")
    )
    ended_badly = [
        f"{label}, {wording.counted(count, 'run')}: {message}"
        for (label, message), count in troubles.items()
    ]
    dead = {
        study.layout.configurations[cell.configuration].label: sentence
        for cell, run in study.placed()
        if run.record.test and (sentence := run.record.dead_layers)
    }
    mostly_dead = [f"{label}, in one run or more: {text}" for label, text in dead.items()]
    collapsed = [
        f"{each.label}: {wording.counted(each.collapsed, 'run')} collapsed, at either checkpoint."
        for each in summary.configurations
        if each.collapsed
    ]
    return ended_badly + mostly_dead + collapsed
