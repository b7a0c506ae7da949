"""A verdict in words: who won and by how much, then the figures, then what would settle it."""

import math
from collections.abc import Callable

from digitlab import wording
from digitlab.measures import Measure
from digitlab.settings.description import as_text, flag
from digitlab.studies.record import StudyRuns
from digitlab.studies.runner import InterimAnalysis
from digitlab.studies.stats.decisions import LOOKS
from digitlab.studies.stats.statistics import Interval
from digitlab.studies.stats.verdicts import Judgement

# Formats an option and its value for the current interface. Exported documents use None.
Naming = Callable[[str, object], str] | None


def as_flag(name: str, value: object) -> str:
    return f"{flag(name)} {as_text(value)}"


def as_keyword(name: str, value: object) -> str:
    return f"{name}={value!r}".replace("'", '"')


def number(value: float, measure: Measure, sign: str = "") -> str:
    shown = measure.scale * value
    style = ".2f" if measure.is_share else ".4f" if measure.unit else ".4g"
    if abs(shown) >= 1e5 or (shown and not float(f"{shown:{style}}")):
        style = ".3g" if abs(shown) >= 1 else ".1g"  # A small number must not read as zero.
    return f"{shown:{sign}z{style}}"


def amount(value: float, measure: Measure, sign: str = "") -> str:
    return f"{number(value, measure, sign)} {measure.unit}".strip()


def score(value: float, measure: Measure) -> str:
    return number(value, measure) + "%" * measure.is_share


def _ends(interval: Interval, measure: Measure) -> list[float]:
    return [
        max(-measure.most, min(measure.most, end or 0)) for end in (interval.low, interval.high)
    ]


def explain(verdict: Judgement, study: StudyRuns, naming: Naming) -> str:
    if verdict.outcome == "withheld":
        return _withheld(verdict, study)
    measure = study.criterion.measure
    sentences = [_outcome(verdict, measure), _figures(verdict, measure)]
    if verdict.outcome == "not resolved" and not verdict.is_tie:
        sentences.append(_remedy(verdict, study, naming))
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
    if study.record.declared:
        sentences.append("This was asked afterwards, once the results were known.")
    return " ".join(filter(None, sentences))


def _outcome(verdict: Judgement, measure: Measure) -> str:
    if verdict.outcome in ("better", "worse"):
        winner, loser = verdict.sides[:: 1 if verdict.outcome == "better" else -1]
        gap = amount(abs(verdict.difference.mean or 0), measure)
        return f"{winner} is better than {loser}, by {gap} in {measure.title}."
    if verdict.adjusted_p_value is None:
        return "One seed cannot say which is better."
    if verdict.is_tie:
        return f"A tie: both have the same {measure.title} on every seed."
    most = amount(max(map(abs, _ends(verdict.difference, measure))), measure)
    if verdict.outcome == "equivalent":
        margin = f"which is within the margin of {amount(verdict.margin, measure)}"
        return f"As good as equal: they differ by at most {most} in {measure.title}, {margin}."
    return f"No winner yet: they differ by at most {most} in {measure.title}."


def _figures(verdict: Judgement, measure: Measure) -> str:
    """Give each side's score, and the interval of the first one's lead."""
    step, parts = -1 if verdict.outcome == "worse" else 1, []
    if verdict.scores:
        pairs = list(zip(verdict.sides, verdict.scores, strict=True))[::step]
        parts.append(
            "The means are " + " and ".join(f"{score(v, measure)} for {n}" for n, v in pairs)
        )
    if (p := verdict.adjusted_p_value) is not None and not verdict.is_tie:
        ends, sign = _ends(verdict.difference, measure), "+"
        if verdict.outcome in ("better", "worse"):
            ends, sign = sorted(map(abs, ends)), ""
        low, high = (number(end, measure, sign) for end in ends)
        over = ", over seeds alone" * verdict.over_seeds_alone
        evidence = "adjusted p " + ("< 0.001" if p < 0.001 else f"= {p:.3f}")
        parts.append(f"the difference lies between {low} and {high}{over} ({evidence})")
    text = "; ".join(parts)
    return text and f"{text[0].upper()}{text[1:]}."


def _remedy(verdict: Judgement, study: StudyRuns, naming: Naming) -> str:
    design, measure = study.record.design, study.criterion.measure

    def told(advice: str, name: str, value: object) -> str:
        return f"{advice}: use {naming(name, value)}." if naming else f"{advice}."

    if not verdict.needs_more_images:
        if study.record.declared:
            return "More seeds should settle it, in a new study that declares this question."
        if study.starts_from_a_study:
            return "More seeds should settle it. Train the study that it starts from on them first."
        if not design.is_automatic:
            return told("More seeds should settle it", "seeds", "auto")
        if (budget := design.looks[-1]) < LOOKS[-1]:
            return told(f"It needs over {budget} seeds", "max_seeds", min(2 * budget, LOOKS[-1]))
    elif verdict.test_images < min(each.test_images for each in study.record.datasets):
        return told(
            "No number of seeds would settle it, but more test images may", "test_images", "all"
        )
    most = measure.scale * max(map(abs, _ends(verdict.difference, measure)))
    unit = 10 ** math.floor(math.log10(most or 1) - 1)
    margin = float(f"{unit * (1 + most // unit):.2g}")
    advice = "More seeds would not settle it. If that much does not matter to you, widen the margin"
    return told(advice, "margin", margin)


def _withheld(verdict: Judgement, study: StudyRuns) -> str:
    runs = verdict.runs
    if verdict.unmeasured:
        lacking = f"{verdict.unmeasured} of {wording.counted(sum(runs.values()), 'run')}"
        if causes := study.failed_measurements:
            return f"No verdict: the measure failed on {lacking}, as {causes[0]}."
        return f"No verdict: {lacking} are yet to be measured."
    if runs.keys() == {"completed"}:
        untuned = wording.listed(verdict.untuned)
        return f"No verdict: no value of {untuned} got a score in tuning. Train the study again."
    lost = wording.listed(
        f"{count} {state}" for state, count in runs.items() if state != "completed"
    )
    survivors = " The others alone would mislead." if "completed" in runs else ""
    return f"No verdict: of {sum(runs.values())} runs, {lost}.{survivors}"


def look_in_words(look: InterimAnalysis) -> str:
    """Describe an interim analysis by the unsettled verdict with the widest interval."""
    if not look.judgements:
        return f"After {look.seeds} seeds, too few runs have completed to compare."
    open_ones = [each for each in look.judgements if not each.is_final]
    shown = max(
        open_ones or look.judgements,
        key=lambda each: (each.difference.high or 0) - (each.difference.low or 0),
    )
    found = f"{shown.subject}: {shown.outcome}"
    if (mean := shown.difference.mean) is not None:
        measure = look.criterion.measure
        ends = " to ".join(number(end, measure, "+") for end in _ends(shown.difference, measure))
        found += f", {amount(mean, measure, '+')} ({ends})"
    count = len(look.judgements)
    settled = f"{count - len(open_ones)} of {count} settled; " if count > 1 else ""
    return f"After {look.seeds} seeds, {settled}{found}."
