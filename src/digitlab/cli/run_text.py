"""How runs look in the terminal."""

from collections.abc import Sequence

from digitlab import wording
from digitlab.analysis.model import Evaluation
from digitlab.cli.console import print_table, say
from digitlab.settings import as_text
from digitlab.training.record import CHECKPOINTS, Record


def print_summary(record: Record) -> None:
    spec, network = record.spec, record.network
    kind = "residual" if spec.residual else "plain"
    images = f"{spec.train_images:,} training, {spec.validation_images:,} validation"
    threads = wording.counted(record.threads, "thread")
    times = map(wording.duration, (record.train_seconds, record.evaluation_seconds))
    rows = [
        (
            "Network",
            f"{'-'.join(map(str, network.sizes))}, {kind}, {network.parameters:,} parameters",
        ),
        ("Recipe", wording.recipe(spec)),
        ("Data", f"{record.data.name}: {images} and {spec.test_images:,} test images"),
        ("Engine", f"{record.backend} ({record.instruction_set}), {threads}"),
        ("Time", "{} training, {} evaluation".format(*times)),
    ]
    say(f"Run {record.id}: {spec.preset}, {record.status}", "bold")
    print_table(None, rows, "<<")
    say()
    for name, epoch in zip(CHECKPOINTS, (record.selected_epoch, spec.epochs), strict=True):
        if score := record.test and record.test[name]:
            line = f"Test accuracy {score.accuracy:.2%}, loss {wording.loss(score.loss)}"
            say(f"{line} ({name}: epoch {epoch})", "bold" if name == "selected" else "")
    for warning in filter(None, [record.message, *record.warnings]):
        say(warning, "yellow")


def print_history(record: Record) -> None:
    rows = [
        (
            str(epoch.epoch),
            wording.loss(epoch.train_loss),
            wording.loss(epoch.validation_loss),
            f"{epoch.validation_accuracy:.2%}",
            wording.duration(epoch.train_seconds),
            "selected" if epoch.epoch == record.selected_epoch else "",
        )
        for epoch in record.history
    ]
    headers = ("Epoch", "Training loss", "Validation loss", "Validation accuracy", "Time", "")
    print_table(headers, rows, ">>>>><")


def print_runs(records: Sequence[Record]) -> None:
    rows = [
        (
            record.id,
            f"{record.created.astimezone():%Y-%m-%d %H:%M}",
            f"{record.test.selected.accuracy:.2%}" if record.test else record.status,
            f"{record.spec.preset} {wording.assignments(wording.changes_from_preset(record.spec))}",
        )
        for record in records
    ]
    print_table(("Run", "Started", "Test", "Settings"), rows, "<<><")


def print_evaluations(evaluations: Sequence[Evaluation], record: Record) -> None:
    first = evaluations[0]
    assert record.test
    whole = record.test[first.checkpoint].accuracy
    say(f"Run {first.run}, {first.checkpoint} checkpoint, {first.images:,} test images", "bold")
    rows = [
        (
            as_text(evaluation.removed_branches),
            f"{evaluation.accuracy:.2%}",
            f"{100 * (evaluation.accuracy - whole):+.2f}" if evaluation.removed_branches else "",
            wording.loss(evaluation.loss),
            "collapsed to one answer" if evaluation.collapsed else "",
        )
        for evaluation in evaluations
    ]
    if record.spec.residual:
        print_table(("Removed branches", "Accuracy", "Points", "Loss", ""), rows, "<>>><")
    else:
        print_table(("Accuracy", "Loss", ""), [(row[1], *row[3:]) for row in rows], ">><")
    if len(evaluations) == 1:
        say()
        classes = first.per_class_accuracy.items()
        print_table(
            ("Class", "Accuracy"),
            [(c, "no images" if a is None else f"{a:.2%}") for c, a in classes],
            "<>",
        )
