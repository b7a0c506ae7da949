"""A methods paragraph, made from the record, from which a reader could repeat the work."""

import shlex

import msgspec

from digitlab import wording
from digitlab.analysis.conditions import one_condition
from digitlab.data.dataset import DataInfo
from digitlab.settings.description import (
    as_flags,
    as_text,
    assignments,
    recipe,
)
from digitlab.settings.kinds import NONE
from digitlab.settings.python_text import GIVEN_IN_PYTHON, call_text
from digitlab.settings.resolving import settings_for
from digitlab.settings.spec import DEFAULTS, SETTINGS, Spec
from digitlab.studies import tuning
from digitlab.studies.design import as_range
from digitlab.studies.design.layout import Configuration
from digitlab.studies.network_text import describe
from digitlab.studies.record import StudyRuns
from digitlab.studies.repeating import command_for
from digitlab.studies.stats.decisions import level_at_a_look
from digitlab.studies.stats.verdicts import contrasts_in
from digitlab.training.record import Record

SELECTED = {
    "accuracy": "the weights with the best validation accuracy",
    "loss": "the weights with the lowest validation loss",
    "last": "the last weights",
}
TO_REPEAT = " To repeat it: "
MOST_LISTED = 24  # configurations; the command has the rest


def methods_of(study: StudyRuns) -> str:
    return _of_run(study.single_run.record) if study.single_run else _of_study(study)


def _of_run(record: Record) -> str:
    spec = record.spec
    settings = assignments(settings_for(spec, record.data.size) | {"seed": spec.seed})
    if record.selected_epoch == 0:
        images = f"{spec.test_images:,} images of {record.data.name}"
        return f"{record.message} They were tested on {images}."
    network = f"The network {_training(spec, record.data)}"
    return (
        f"{_data(record.data, spec)} {network} {_software([record])} The settings were {settings}."
    )


def _of_study(study: StudyRuns) -> str:
    record, layout = study.record, study.layout
    first, *others = layout.configurations
    sentences = [
        _data(data, layout.configurations[layout.on_data(at)[0]].spec)
        for at, data in enumerate(record.datasets)
    ]
    whose = f"In {first.label}, the network " if others else "The network "
    sentences.append(whose + _training(first.spec, study.record.data_of(0)))
    if others:
        changed = [_with_changes(each, first.spec) for each in others]
        sentences.append(
            f"The other configurations were {wording.some(changed, MOST_LISTED, '; ')}."
        )
    sentences += [_tuning(study), _seeds(study), _judging(study) if others else ""]
    sentences += [_starts(study), _software(study.run_records())]
    return " ".join(filter(None, sentences)) + TO_REPEAT + command_of(study)


def command_of(study: StudyRuns) -> str:
    """Return the command that repeats a study, and then any question that was asked afterwards."""
    command = command_for(study.record)
    if not study.record.declared:
        return command
    asked, checkpoint = study.record.design.question, study.criterion.checkpoint
    options = {name: value for name, value in msgspec.structs.asdict(asked).items() if value}
    options |= {"under": asked.under or NONE, "checkpoint": checkpoint}
    # Stored code never runs, so the question must name each of the user's models again.
    models = study.layout.own_models
    if not command.startswith("digitlab study") or asked.measure.startswith(GIVEN_IN_PYTHON):
        named = {"model": models} if models else {}
        return f"{command}, and then {call_text('digitlab.load', 'latest', **named | options)}"
    flags = [*as_flags(options), *(word for each in models for word in ("--model", each))]
    return f"{command} && {shlex.join(['digitlab', 'show', 'latest', *flags])}"


def _starts(study: StudyRuns) -> str:
    if not study.starts_from_a_study:
        return ""
    return "Each run began at that study’s run of the same seed, whose own report has its methods."


def _data(data: DataInfo, spec: Spec) -> str:
    name = data.name if data.bundled else f"{data.name} (SHA-256 {data.id}…)"
    scale = "Values were centred and scaled" if data.scaling else "Pixels ran from 0 to 1"
    scale += ", and gaps took the median and were marked" * any(c.marks_gaps for c in data.columns)
    scale += ", and words were one-hot coded" * any(each.words for each in data.columns)
    size = f"of {' × '.join(map(str, data.shape))}"
    if data.is_signal:
        size = f"and {wording.counted(data.size.inputs, 'input')}"
    return (
        f"Of {name}, with {len(data.class_names):,} classes {size}, "
        f"{spec.images_per_epoch:,} {data.item}s trained, {spec.validation_images:,} validated and "
        f"{spec.test_images:,} tested, by a split that no seed changes. {scale}."
    )


def _training(spec: Spec, data: DataInfo) -> str:
    network = describe(spec, data)
    start = network.initialization
    if spec.start_from.startswith("weights:"):
        start = ", and started from weights given in Python"
    elif spec.start_from != NONE:
        start = f", and started from the weights of {spec.start_from}"
    momentum = "" if spec.replaces("momentum") else f"momentum {spec.momentum:g}, "
    loss = spec.loss if "loss" in spec.code else "softmax cross-entropy"
    how = recipe(
        spec.changed(**{name: DEFAULTS[name] for name in ("momentum", "loss", "start_from")})
    ).rpartition(", seed")[0]
    return (
        f"was {network.in_the_methods}{start}. It was trained on {loss} with {momentum}{how}. "
        f"The selected checkpoint has {SELECTED[spec.select]}."
    )


def _with_changes(configuration: Configuration, first: Spec) -> str:
    """Return a configuration's label, with how it differs from the first if that says more."""
    spec, label = configuration.spec, configuration.label
    differing = {
        name: value
        for name, value in spec.to_dict().items()
        if value != getattr(first, name) and not SETTINGS[name].unmet(spec)
    }
    changes = assignments(differing) or "the same settings"
    if spec.images_per_epoch != first.images_per_epoch and "train_images" not in differing:
        changes += f", on {spec.images_per_epoch:,} images"
    is_said = set(changes.split()) <= set(label.split())
    return label if is_said else f"{label} ({changes})"


def _tuning(study: StudyRuns) -> str:
    if not (ranges := study.layout.ranges):
        return ""
    measure = (study.record.declared or study.record.design).criterion.measure
    searched = wording.listed(f"{name} over {as_range(ends)}" for name, ends in ranges.items())
    seeds = wording.listed(map(as_text, tuning.seeds_for(study.layout.seeds[0])))
    tried = max((len(each.trials) for each in study.record.tunings), default=0)
    if not all(each.has_a_score for each in study.record.tunings):
        return f"Tuning {searched} failed, as some configuration had no trial with a score."
    return (
        f"The values above come from tuning {searched} by validation {measure.title}, in a search "
        f"of {tried} values that narrows towards the best, with the seeds {seeds}."
    )


def _seeds(study: StudyRuns) -> str:
    design, seeds = study.record.design, study.layout.seeds
    which = f"the seeds {seeds[0]} to {seeds[-1]}" if seeds[1:] else f"the seed {seeds[0]}"
    looks = (
        f", added until the verdicts were settled or the looks at {as_text(design.looks)} ran out"
    )
    return f"Each configuration trained on {which}{looks * design.is_automatic}."


def _judging(study: StudyRuns) -> str:
    design, (checkpoint, measure, _) = study.record.design, study.criterion
    under = one_condition(design.under).in_words
    title = measure.title.partition(" under ")[0]
    when = "chosen after the results were seen" if study.record.declared else "declared beforehand"
    is_single = any(len(each) == 1 for each in study.by_image.values())
    variance = "seeds" if is_single else "seeds and test images (a two-way analysis of variance)"
    correction = "Holm’s correction at 5%"
    if design.is_automatic:
        level = level_at_a_look(len(design.looks), len(contrasts_in(study)))
        correction = f"a level of {level:.2g} for each verdict at each look"
    margin = f"{measure.scale * design.stored_margin:g} {measure.unit}".strip()
    tested = ", ".join(filter(None, [f"test {title} at the {checkpoint} checkpoint", under]))
    sentences = [
        f"The measure, {when}, was {tested}.",
        f"{'Higher' if measure.sign > 0 else 'Lower'} counted as better." * (not measure.unit),
        "The best on validation was compared with the next." * design.is_grid,
        f"Differences were paired by seed, with Student-t intervals over {variance}, and",
        f"{correction}.",
        f"Those within {margin} counted as equivalent." * bool(design.stored_margin),
    ]
    return " ".join(filter(None, sentences))


def _software(records: list[Record]) -> str:
    used = {
        f"digitlab {r.versions.digitlab} ({r.backend} engine, {r.instruction_set})" for r in records
    }
    return f"It was computed by {wording.listed(sorted(used))}." if used else ""
