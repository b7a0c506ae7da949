from dataclasses import replace

import msgspec
import numpy as np
import pytest
from conftest import QUICK, quick

import digitlab
from digitlab.data import mnist
from digitlab.data.dataset import Dataset, Part
from digitlab.engines.protocol import Backend
from digitlab.engines.reference import ReferenceEngine
from digitlab.engines.selection import Requirements, SelectedBackend, select_backend
from digitlab.model.transforms import Distortion, network_inputs
from digitlab.model.weights import weights_sha256
from digitlab.settings.resolving import spec_for
from digitlab.training import loop
from digitlab.training.record import Epoch
from digitlab.training.request import RunRequest
from digitlab.training.streams import Streams, learning_rates

pytestmark = pytest.mark.quick


def request_for(data=None, selected=None, **settings):
    data = data or mnist.load()
    spec = spec_for({"preset": "tiny", **QUICK, **settings}, data.info.size)
    return RunRequest(
        spec, data, selected or select_backend("auto", Requirements.of(spec, data.info))
    )


def result_of(request):
    return list(loop.train(request))[-1]


def test_classic_learns_mnist():
    run = digitlab.train(epochs=3)
    assert (run.status, run.backend) == ("completed", "native")
    assert run.test.selected.accuracy > 0.97


def test_the_engines_agree_over_a_whole_run():
    settings = {"drop_branches": [1, 3], "dropout": 0.1}
    native, reference = quick(backend="native", **settings), quick(backend="reference", **settings)
    assert native.hashes == reference.hashes
    np.testing.assert_allclose(native.probabilities(), reference.probabilities(), atol=1e-3)


def test_scores_follow_from_the_stored_probabilities():
    run = quick(epochs=8, lr=0.1)
    labels = run.test_part().labels
    assert run.weights_sha256 == weights_sha256(run.named_weights("final"))
    for checkpoint in ("selected", "final"):
        chances, score = run.probabilities(checkpoint), run.test[checkpoint]
        assert score.accuracy == (chances.argmax(axis=1) == labels).mean()
        assert score.loss == pytest.approx(
            -np.log(chances[np.arange(300), labels]).mean(), rel=1e-5
        )
        assert run.evaluate(checkpoint=checkpoint).loss == score.loss


@pytest.mark.parametrize("select", ["accuracy", "loss"])
def test_the_selected_checkpoint_is_the_earliest_best(select):
    settings = {"preset": "classic", "select": select, "validation_images": 20, "lr": 0.01}
    run = quick(epochs=12, **settings)
    merits = [
        e.validation_accuracy if select == "accuracy" else -e.validation_loss for e in run.history
    ]
    assert run.selected_epoch == np.argmax(merits) + 1 < 12
    assert (
        weights_sha256(run.named_weights("selected"))
        == quick(epochs=run.selected_epoch, **settings).weights_sha256
    )


def test_shuffled_test_labels_change_no_weight_and_no_selection():
    data = mnist.load()
    shuffled = Part(data.test.images, np.random.default_rng(0).permutation(data.test.labels))
    honest, scrambled = (
        result_of(request_for(d, epochs=6, lr=0.1)) for d in (data, replace(data, test=shuffled))
    )
    assert honest.record.weights_sha256 == scrambled.record.weights_sha256
    assert honest.record.selected_epoch == scrambled.record.selected_epoch
    assert weights_sha256(honest.weights.selected) == weights_sha256(scrambled.weights.selected)
    assert scrambled.record.test.selected.accuracy < 0.2 < honest.record.test.selected.accuracy


def test_one_seed_pairs_runs_and_another_does_not():
    baseline = quick()
    changed = quick(drop_branches="all", dropout=0.2, lr=0.02)
    reseeded = quick(seed=1)
    assert changed.hashes == baseline.hashes
    assert changed.weights_sha256 != baseline.weights_sha256
    same = [
        name
        for name in baseline.hashes.__struct_fields__
        if getattr(reseeded.hashes, name) == getattr(baseline.hashes, name)
    ]
    assert same == ["split"]


def test_gates_open_at_the_rate_with_the_gain_and_nest_across_rates():
    def gains(**settings):
        return (
            Streams(request_for(batch_size=1, train_images=5000, **settings).spec, np.arange(5000))
            .epoch(0)
            .gains
        )

    often = gains(drop_branches=[1, 3], drop_rate=0.75)
    rarely = gains(drop_branches="all", drop_rate=0.2)
    assert (often[:, [0, 2, 4, 5]] == 1).all()
    assert set(often[:, 1]) == {0, 4}
    assert (often[:, [1, 3]] == 0).mean() == pytest.approx(0.75, abs=0.02)
    assert (rarely[often[:, 1] > 0, 1] == 1.25).all()


def test_the_length_of_engine_calls_changes_nothing(monkeypatch):
    usual = quick(dropout=0.2, drop_branches="all")
    monkeypatch.setattr(loop, "SECONDS_PER_CALL", 0)
    assert quick(dropout=0.2, drop_branches="all").weights_sha256 == usual.weights_sha256


def test_inputs_and_classes_come_from_the_data():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=900, dtype=np.int32)
    images = random.integers(100, size=(900, 35), dtype=np.uint8)
    images[np.arange(900), labels] = 255
    shape = {
        "height": 5,
        "width": 7,
        "class_names": ("a", "b", "c"),
        "pool_images": 800,
        "test_images": 100,
    }
    data = Dataset(
        msgspec.structs.replace(mnist.INFO, **shape),
        Part(images[:800], labels[:800]),
        Part(images[800:], labels[800:]),
    )
    result = result_of(request_for(data, preset="classic", test_images="all", epochs=10))
    assert result.probabilities.final.shape == (100, 3)
    assert result.record.test.final.accuracy > 0.9


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_divergence_stops_the_run_with_the_epoch_and_advice(backend):
    run = quick(lr=1e12, backend=backend)
    assert (run.status, run.test) == ("diverged", None)
    assert "epoch 1" in run.message
    assert "lower learning rate" in run.message


def test_a_weight_that_the_loss_cannot_show_is_still_divergence():
    class HidesInfinity(ReferenceEngine):
        def weights(self):
            weights = super().weights()
            weights["layer0.weight"][0, 0] = -np.inf
            return weights

    record = result_of(
        request_for(
            selected=SelectedBackend(Backend("reference", "", HidesInfinity, frozenset()), None)
        )
    ).record
    assert record.status == "diverged"
    assert "a weight is no longer finite" in record.message


def test_a_collapsed_network_is_said_to_be():
    run = quick(preset="classic", lr=5, widths=[4, 4])
    assert run.status == "completed"
    assert "collapsed to one answer" in run.warnings[0]
    assert not quick(preset="classic").warnings


def test_a_stopped_run_keeps_its_history_and_has_no_score():
    events = []
    for event in loop.train(
        request_for(epochs=50), lambda: sum(isinstance(e, Epoch) for e in events) == 3
    ):
        events.append(event)
    record = events[-1].record
    assert (record.status, len(record.history), record.test) == ("stopped", 3, None)


def test_removing_a_branch_equals_zeroing_it():
    run = quick(epochs=5, lr=0.05)
    h = run.test_part().images / 255
    for index, (weight, bias) in enumerate(run.weights()[:-1]):
        bypass = h[:, : len(bias)] if index else 0
        h = np.maximum(bypass + (index not in (2, 3)) * (h @ weight + bias), 0)
    answers = (h @ run.weights()[-1].weight + run.weights()[-1].bias).argmax(axis=1)
    assert run.evaluate([3, 2]).accuracy == (answers == run.test_part().labels).mean()
    table = run.evaluate("each")
    assert len({row.removed_branches for row in table}) == 16
    assert run.evaluate([2, 3]) in table


def test_one_cycle_rises_from_a_25th_and_falls_to_nothing():
    spec = request_for(schedule="one-cycle", train_images=6400, epochs=10, lr=0.5).spec
    rates = learning_rates(spec, np.arange(1000))
    assert rates[[0, 75, 150, 575]] == pytest.approx([0.02, 0.26, 0.5, 0.25])
    assert (rates.argmax(), rates[-1] < 1e-5) == (150, True)


def test_distortion_moves_ink_a_little_and_leaves_other_streams_alone():
    images = np.repeat(mnist.load().pool.images[:1], 200, axis=0)
    distorted = 255 * network_inputs(
        images, (28, 28), Distortion(1).draws(0, np.arange(200), (28, 28)), False
    )
    assert len(np.unique(distorted, axis=0)) == 200
    assert distorted.mean() == pytest.approx(images.mean(), rel=0.05)
    assert 0.7 < np.corrcoef(distorted.mean(axis=0).ravel(), images[0].ravel())[0, 1] < 0.99
    assert quick(augment=True).hashes == quick().hashes
