"""Starting weights keep their network, and the images that they trained on judge nothing."""

import numpy as np
import pytest
import torch
from conftest import QUICK, quick, quick_study
from datafiles import digits, write_csv
from test_resuming import outcome, stopped
from torch import nn

import digitlab
from digitlab.data.split import split
from digitlab.errors import SettingError
from digitlab.training.record import Epoch

STILL = {**QUICK, "lr": 1e-30, "epochs": 1}
IMAGES, _ = digits(400)
RANDOM_LABELS = np.random.default_rng(0).integers(10, size=400)
ORDER = np.random.default_rng(1).permutation(400)
REORDERED = IMAGES[ORDER], RANDOM_LABELS[ORDER]


@pytest.mark.parametrize(
    "settings",
    [{"preset": "tiny"}, {"preset": "classic", "deskew": True, "activation": "tanh"}],
    ids=["residual", "deskewed"],
)
def test_a_runs_weights_bring_its_network_in_any_form(settings):
    first = quick(**settings)
    forms = [first.weights(), first.module(), first.module().state_dict(), list(first.weights())]
    for given in forms:
        run = digitlab.train(start_from=given, **STILL)
        assert (run.network, run.test.final) == (first.network, first.test.selected)
    edited = first.weights()
    edited[0].weight[:5] = 0
    digitlab.delete(first.id)
    assert digitlab.train(start_from=edited, **STILL).network == first.network


def test_bare_weights_are_refused_in_a_network_that_they_plainly_do_not_belong_to():
    def pruned(run):
        return [(np.where(abs(w) > 0.001, w, 0), b) for w, b in run.weights()]

    residual = pruned(source := quick(epochs=30))
    assert digitlab.train(start_from=residual, **STILL).network == source.network
    for run in digitlab.runs():
        digitlab.delete(run.id)
    with pytest.raises(SettingError, match="and residual=True fits them"):
        digitlab.train(start_from=residual, **STILL)
    told = digitlab.train(start_from=residual, residual=True, **STILL)
    assert told.test.final.accuracy > 0.7
    assert "not known whether the starting weights" in told.warnings[0]
    plain = quick(preset="classic")
    assert digitlab.train(start_from=pruned(plain), **STILL).network == plain.network


def layers_with(activation):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 20), activation, nn.Linear(20, 10))


@pytest.mark.parametrize(
    ("activation", "name"), [(nn.Sigmoid(), "sigmoid"), (nn.GELU(), "gelu"), (nn.ReLU(), "relu")]
)
def test_a_module_brings_its_activation(activation, name):
    module = layers_with(activation)
    run = digitlab.train(start_from=module, **STILL)
    assert run.spec.activation == name
    expected = module(torch.tensor(IMAGES) / 255).detach()
    np.testing.assert_allclose(run.logits(IMAGES), expected, atol=1e-3)


def test_a_module_that_no_built_in_network_equals_needs_its_code():
    def make(height, width, classes):
        return layers_with(nn.LeakyReLU())

    trained = quick(preset="classic", model=make)
    for given in (make(28, 28, 10), layers_with(nn.ReLU6()), trained.module(), trained.weights()):
        with pytest.raises(SettingError, match="name its code with model"):
            digitlab.train(start_from=given, **STILL)
    again = digitlab.train(model=make, start_from=trained.module(), **STILL)
    assert again.test.final == trained.test.selected


@pytest.fixture
def memoriser():
    """It knows the random labels of the images that it trained on, and nothing else."""
    return digitlab.train(data=(IMAGES, RANDOM_LABELS), epochs=60, dropout=0, select="last")


def trained_images(run):
    pool = run.dataset.pool.images
    return {image.tobytes() for image in pool[split(run.dataset, run.spec).train]}


def judging_images(run):
    validation = run.dataset.pool.images[split(run.dataset, run.spec).validation]
    return {image.tobytes() for image in (*validation, *run.test_part().images)}


def test_no_verdict_comes_from_images_that_a_start_trained_on(memoriser, tmp_path, monkeypatch):
    configurations = {"scratch": {}, "pre": {"start_from": memoriser}}
    study = digitlab.study(data=REORDERED, configurations=configurations, epochs=1)
    assert study.verdicts[0].outcome == "not resolved"
    assert any("Validation and test use only the others" in note for note in study.notes)
    for run in digitlab.load(study.id).runs:
        judging = judging_images(run)
        assert not judging & trained_images(memoriser)
        assert len(judging) == run.spec.validation_images + run.test.final.images
        assert run.evaluate().loss == run.test.selected.loss
    plain = digitlab.study(data=REORDERED, epochs=1)
    assert (plain.configurations[0].reused, plain.runs[0].test.final.images) == (0, 60)
    file = study.export(tmp_path / "study.digitlab", with_data=True)
    verdicts = study.verdicts
    monkeypatch.setenv("DIGITLAB_HOME", str(tmp_path / "elsewhere"))
    assert digitlab.import_file(file).verdicts == verdicts


def test_the_images_of_a_start_are_known_through_weights_and_after_it_is_deleted(memoriser):
    seen = trained_images(memoriser)
    other = digitlab.train(data=digits(100, 1000), start_from=memoriser.weights(), epochs=1)
    digitlab.delete(memoriser.id)
    run = digitlab.train(data=REORDERED, start_from=other, epochs=1)
    assert not judging_images(run) & seen


@pytest.mark.parametrize("form", ["weights of a deleted run", "pruned", "a run of version 0.2"])
def test_the_images_of_a_start_are_known_in_any_form(memoriser, form):
    seen, start = trained_images(memoriser), memoriser.weights()
    if form == "pruned":
        start = [(1.1 * w * (abs(w) > 0.05), b) for w, b in start]
    elif form == "a run of version 0.2":
        start = digitlab.train(data=digits(100, 1000), start_from=start, epochs=1)
        (start.folder / "inherited.npz").unlink()
    else:
        digitlab.delete(memoriser.id)
    run = digitlab.train(data=REORDERED, start_from=start, epochs=1)
    assert not judging_images(run) & seen
    assert not any("not known" in warning for warning in run.warnings)


def test_a_larger_validation_part_of_mnist_shrinks_to_what_the_start_left():
    first = quick(widths=[8, 8], train_images="all", validation_images=100, epochs=1)
    run = stopped(quick, 1, Epoch, start_from=first)
    assert outcome(run := digitlab.resume(run.id)) == outcome(quick(start_from=first))
    assert (run.spec.validation_images, run.spec.test_images) == (100, 300)
    assert not judging_images(run) & trained_images(first)
    assert "trained on 59,900 of the 60,000" in run.warnings[0]


def test_a_start_that_leaks_nothing_changes_nothing_and_is_reused():
    first = quick()
    run = quick(start_from=first)
    assert (run.hashes.split, run.data, run.warnings) == (first.hashes.split, first.data, [])
    assert quick_study(start_from=first, seeds=1).runs[0].id == run.id


def test_a_start_that_has_seen_every_test_image_is_refused(memoriser):
    seen = split(memoriser.dataset, memoriser.spec).train
    with pytest.raises(SettingError, match="every image that could test"):
        digitlab.train(
            data=digits(100, 1000),
            test_data=memoriser.dataset.pool.take(seen),
            start_from=memoriser,
        )


def test_evaluate_gives_the_score_without_the_images_that_were_trained_on(
    memoriser, tmp_path, command
):
    with pytest.warns(UserWarning, match="trained on 306 of these 400"):
        scored = memoriser.evaluate(data=REORDERED)
    assert (scored.trained_on, scored.unseen.images) == (306, 94)
    assert scored.unseen.accuracy < 0.3 < 0.7 < scored.accuracy
    status, out, err = command("evaluate", "--data", write_csv(tmp_path, *REORDERED))
    assert (status, err) == (0, "")
    assert f"On the other 94, its accuracy is {scored.unseen.accuracy:.2%}" in out


@pytest.mark.parametrize(
    "saved",
    [lambda x: x / 256, lambda x: (x / 255).astype(np.float16), lambda x: 0.01 + x * 0.99 / 255],
)
def test_a_start_knows_its_training_images_on_any_scale(saved):
    (images, labels), _ = digitlab.mnist()
    first = digitlab.train(data=(images[:500], labels[:500]), epochs=1, widths=8)
    seen = first.spec.train_images
    again = saved(images[:1000].astype(np.float64)), labels[:1000]
    withheld = digitlab.train(data=again, start_from=first, epochs=1).record.data.withheld
    assert sum(withheld.flags(part, 1000).sum() for part in ("pool", "test")) == seen

    on_floats = digitlab.train(data=(again[0][:500], labels[:500]), epochs=1, widths=8)
    with pytest.warns(UserWarning, match=f"trained on {seen} of these"):
        on_floats.evaluate(data=(images[:1000], labels[:1000]))
