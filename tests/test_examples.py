"""The examples, run at the smallest sizes at which they still show what the docs say."""

import re
import runpy
from pathlib import Path

from conftest import hashes

EXAMPLES = Path(__file__).parents[1] / "examples"


def main_of(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]


def run_example(name, runs, constants=(), **changes):
    main = main_of(name)
    main.__globals__.update(constants)
    study = main(validation_images=100, **changes)
    assert (study.status, len(set(hashes(study)))) == ("completed", runs)
    assert study.verdicts[0].outcome != "withheld"
    return study


def test_muon_beats_adamw():
    network = {"widths": [32, 32], "dropout": 0, "select": "last"}
    study = run_example("muon", 6, **network, train_images=15_000, epochs=2, lr=0.02, seeds=3)
    assert "muon" in study.configurations[1].label
    # It gains about 0.8 points. A verdict that held on every CPU would take many more seeds.
    assert study.verdicts[0].difference.mean > 0.002


def test_a_pruned_network_trains_better_from_its_first_weights():
    study = run_example("lottery_ticket", 8, train_images=3000, test_images=2000, epochs=1, seeds=4)
    assert "winning_ticket" in study.configurations[1].label
    assert study.verdicts[0].outcome == "better"


def test_the_loss_falls_peaks_and_falls_again_with_width():
    widths = {"WIDTHS": (3, 6, 24, 192)}
    sizes = {"train_images": 2000, "test_images": 2000, "epochs": 100}
    study = run_example("double_descent", 8, widths, **sizes, lr=0.003, seeds=2)
    narrowest, narrow, peak, wide = (each.test.final.loss.mean for each in study.configurations)
    assert min(narrowest, peak) - 0.1 > narrow > wide + 0.1


def test_dropping_branches_makes_a_network_bear_their_removal():
    study = run_example("branch_removal", 6, train_images=8000, test_images=1000, epochs=2, seeds=3)
    assert study.verdicts[0].difference.mean > 0.1


def test_matching_units_removes_the_barrier():
    sizes = {"train_images": 6000, "validation_images": 100, "test_images": 1000}
    naive, matched = (line.y for line in main_of("mode_connectivity")(**sizes, epochs=2).data)
    assert max(matched) < matched[0] + 0.1 < max(naive) - 0.1


def test_a_network_with_large_weights_memorises_before_it_generalises():
    sizes = {"train_images": 200, "validation_images": 500, "test_images": 100, "widths": [80, 80]}
    run = main_of("grokking")(**sizes, batch_size=100, steps=1500, lr=0.005, weight_decay=0.25)
    memorised, last = next(e for e in run.history if e.train_accuracy > 0.8), run.history[-1]
    assert last.validation_accuracy > memorised.validation_accuracy + 0.2
    assert last["weight_norm"] < memorised["weight_norm"] / 2


def test_a_student_learns_more_from_its_teacher():
    sizes = {"train_images": 500, "test_images": 2000, "epochs": 25, "lr": 0.01}
    study = run_example("distillation", 4, teacher_epochs=1, **sizes, seeds=2)
    assert study.verdicts[0].difference.mean > 0.005


def test_adversarial_training_bears_an_attack():
    sizes = {"train_images": 5000, "test_images": 500, "widths": [64], "lr": 0.01}
    study = run_example("adversarial_training", 4, **sizes, epochs=2, seeds=2)
    assert study.verdicts[0].difference.mean > 0.2


def test_the_short_examples_are_short_and_use_only_what_is_public():
    for name in re.findall(
        r"examples/(\w+\.py)\)", (EXAMPLES.parent / "docs/asking.md").read_text()
    ):
        text = (EXAMPLES / name).read_text()
        assert len(text.splitlines()) < 30
        assert not re.search(r"from digitlab|import digitlab\.|\._[a-z]", text)
