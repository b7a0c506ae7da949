"""A study's numbers with their sentences: the verdicts, what they hold for, and the notes."""

from collections import Counter

import msgspec

from digitlab import wording
from digitlab.measures import Measure
from digitlab.settings.description import as_text
from digitlab.settings.spec import DEFAULTS, SETTINGS
from digitlab.studies.design import Design
from digitlab.studies.record import StudyRuns
from digitlab.studies.runner import InterimAnalysis
from digitlab.studies.stats.statistics import ALPHA, Interval
from digitlab.studies.stats.summary import Summary, summarize
from digitlab.studies.stats.verdicts import Judgement, judge
from digitlab.studies.tuning import Tuning
from digitlab.training.record import SEES_GREY

TRY_AUTOMATIC_SEEDS = "With --seeds auto, it trains until there is an answer."


class Verdict(Judgement, kw_only=True):
    text: str


class Findings(Summary, frozen=True, kw_only=True):
    measure: str
    tunings: list[Tuning]
    scope: str
    verdicts: list[Verdict]
    notes: list[str]


def findings_of(study: StudyRuns) -> Findings:
    summary, design = summarize(study), study.record.design
    verdicts = [
        Verdict(**msgspec.structs.asdict(each), text=explain(each, study)) for each in judge(study)
    ]
    return Findings(
        **msgspec.structs.asdict(summary),
        measure=design.measure,
        tunings=study.record.tunings,
        scope=_scope(study, verdicts),
        verdicts=verdicts,
        notes=_notes(study, summary),
    )


def _number(value: float, measure: Measure, sign: str = "") -> str:
    shown = measure.scale * value
    digits = 2 if measure.is_share else 4
    return f"{shown:{sign}.{digits}f}" if abs(shown) < 1e5 else f"{shown:{sign}.3g}"


def amount(value: float, measure: Measure, sign: str = "") -> str:
    return f"{_number(value, measure, sign)} {measure.unit}"


def ends(interval: Interval, measure: Measure, *, signed: bool = True) -> str:
    """Write an interval's ends, within what is possible; without signs, those of its size."""
    most = measure.most
    values = [max(-most, min(most, end or 0)) for end in (interval.low, interval.high)]
    low, high = values if signed else sorted(map(abs, values))
    return " to ".join(_number(end, measure, "+" if signed else "") for end in (low, high))


def explain(verdict: Judgement, study: StudyRuns) -> str:
    if verdict.outcome == "withheld":
        return _withheld(verdict.runs)
    sentences = [_outcome(verdict, study.criterion.measure)]
    if verdict.outcome == "not resolved":
        sentences.append(_next_step(verdict, study.record.design, verdict.test_images))
    if verdict.collapsed:
        count, names = len(verdict.collapsed), wording.some(verdict.collapsed, 3, "; ")
        sentences.append(
            f"It counts {wording.counted(count, 'run')} that collapsed to one answer: {names}."
        )
    if verdict.tuned_on_one_side:
        names = wording.listed(verdict.tuned_on_one_side)
        sentences.append(f"Only one side had its {names} tuned, which favours it.")
    if not verdict.levelled_off:
        sentences.append("Training had not levelled off.")
    return " ".join(sentences)


def _outcome(verdict: Judgement, measure: Measure) -> str:
    mean, p = verdict.difference.mean or 0.0, verdict.adjusted_p_value
    if p is None:
        return f"Not resolved: {amount(mean, measure, '+')}, but one seed gives no interval."
    signed = verdict.outcome not in ("better", "worse")
    interval = f"interval {ends(verdict.difference, measure, signed=signed)}"
    if verdict.outcome == "equivalent":
        margin = amount(verdict.margin, measure)
        return f"Equivalent within {margin}: {_number(mean, measure, '+')} ({interval})."
    evidence = f"{interval}, adjusted p " + ("< 0.001" if p < 0.001 else f"= {p:.3f}")
    if verdict.outcome == "not resolved":
        return f"Not resolved: {amount(mean, measure, '+')} ({evidence})."
    return f"{verdict.outcome.capitalize()} by {amount(abs(mean), measure)} ({evidence})."


def _next_step(verdict: Judgement, design: Design, images: int) -> str:
    if verdict.needs_more_images:
        return (
            f"No number of seeds would settle it, as {wording.counted(images, 'test image')} "
            "are too few; test on more, or allow a wider margin."
        )
    if design.is_automatic:
        return f"The budget of {design.looks[-1]} seeds is spent."
    return TRY_AUTOMATIC_SEEDS


def _withheld(runs: dict[str, int]) -> str:
    lost = wording.listed(
        f"{count} {state}" for state, count in runs.items() if state != "completed"
    )
    survivors = " The others alone would mislead." if "completed" in runs else ""
    return f"No verdict: of {sum(runs.values())} runs, {lost}.{survivors}"


def _scope(study: StudyRuns, verdicts: list[Verdict]) -> str:
    """Say what the verdicts hold for."""
    (checkpoint, measure), seeds = study.criterion, study.layout.seeds

    def each(name: str) -> str:
        values = {
            getattr(configuration.spec, name) for configuration in study.layout.configurations
        }
        return " or ".join(f"{value:,}" for value in sorted(values))

    epochs = "1 epoch" if each("epochs") == "1" else f"{each('epochs')} epochs"
    which = f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]} alone"
    scope = (
        f"Verdicts judge test {measure.title} at the {checkpoint} checkpoint on "
        f"{each('test_images')} test images, after {epochs} on {each('images_per_epoch')} training "
        f"images, with {which}."
    )
    if study.layout.data_titles:
        scope += " Each is within one data set, and none compares two."
    return f"{scope} {_about_intervals(verdicts, study.record.design)}" if len(seeds) > 1 else scope


def _about_intervals(verdicts: list[Verdict], design: Design) -> str:
    reasons = [f"there being {len(verdicts)} verdicts"] if len(verdicts) > 1 else []
    if design.is_automatic:
        reasons.append("looking again as seeds were added")
    level = next((verdict.level for verdict in verdicts if verdict.level), ALPHA)
    sentence = "Their 95% intervals are over seeds and test images"
    if level < ALPHA:
        return f"{sentence}, widened to {100 * (1 - level):.4g}% for {wording.listed(reasons)}."
    return sentence + (f"; the p-values allow for {wording.listed(reasons)}." if reasons else ".")


def look_in_words(look: InterimAnalysis) -> str:
    """Describe an interim analysis by the verdict that is still widest open."""
    open_ones = [each for each in look.judgements if not each.is_final]
    shown = max(
        open_ones or look.judgements,
        key=lambda each: (each.difference.high or 0) - (each.difference.low or 0),
    )
    found = f"{shown.subject}: {shown.outcome}"
    if (mean := shown.difference.mean) is not None:
        measure = look.criterion.measure
        found += f", {amount(mean, measure, '+')} ({ends(shown.difference, measure)})"
    count = len(look.judgements)
    settled = f"{count - len(open_ones)} of {count} settled; " if count > 1 else ""
    return f"After {look.seeds} seeds, {settled}{found}."


def _tuning_remark(tuning: Tuning) -> str:
    """Return a remark on a tuned value, or an empty string if it needs none."""
    if all(trial.score is None for trial in tuning.trials):
        return f"No value of {tuning.setting} gave runs that completed."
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
        incomplete = "Some runs are lacking, so this is not the whole study."
        notes.append(incomplete if study.record.size > 1 else "The run did not finish.")
    if len(study.layout.seeds) == 1:
        notes.append("One seed gives no interval: another seed would give other numbers.")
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
        f"Only partly paired: the baseline does not share its {part} with {wording.some(names)}."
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
