"""The examples, run at the smallest sizes at which they still show what the docs say."""

import runpy
from pathlib import Path

from conftest import hashes

EXAMPLES = Path(__file__).parents[1] / "examples"


def run_example(name, runs, constants=(), **changes):
    main = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]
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
