"""The user's own model, optimiser and loss."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from conftest import QUICK, QUICK_FLAGS, hashes, quick, quick_study, spawn
from safetensors.torch import load_file
from torch import nn
from torch.nn.utils import prune

import digitlab
from digitlab.engines import gpus
from digitlab.errors import InputError, SettingError

SOURCE = """
import torch
from torch import nn

def make(height, width, classes):
    return nn.Sequential(
        nn.Conv2d(1, 4, 5, stride=2), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.2),
        nn.Flatten(), nn.LazyLinear(classes),
    )

def rmsprop(model, lr):
    return torch.optim.RMSprop(model.parameters(), lr)

def hinge(logits, labels):
    return nn.functional.multi_margin_loss(logits, labels)

def broken(logits, labels):
    return 1 / 0
"""


@pytest.fixture
def code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


def small(height, width, classes):
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(height * width, 16),
        nn.LayerNorm(16),
        nn.Dropout(0.3),
        nn.Linear(16, classes),
    )


SHARED = small(28, 28, 10)


def own(**settings):
    return quick(**{"preset": "classic", **settings})


def test_a_convolutional_network_and_classic_share_a_study(code, command, tmp_path):
    arguments = ["study", "--vary=model=built-in,mine.py:make", "--json", "--fresh", *QUICK_FLAGS]
    first, second = command(*arguments).json, json.loads(spawn(*arguments).communicate()[0])
    runs = first["runs"]
    assert [run["backend"] for run in runs] == ["native"] * 3 + ["torch"] * 3
    orders = [run["hashes"]["order"] for run in runs]
    assert orders[:3] == orders[3:]
    assert len(set(orders)) == 3
    assert first["verdicts"][0]["outcome"] in ("better", "worse", "not resolved")
    assert any("mixes the engines native and torch" in note for note in first["notes"])
    assert [run["weights_sha256"] for run in second["runs"]] == [r["weights_sha256"] for r in runs]
    study = digitlab.load(first["id"])
    assert study.comparisons[0].train_seconds_difference.mean is None
    assert "mine.py:make" in study.report(tmp_path / "study.html").read_text()


def test_jobs_side_by_side_change_no_bit_and_leave_pytorchs_generator_alone():
    before = torch.get_rng_state()
    alone = quick_study(preset="classic", model=small, jobs=1, epochs=4)
    assert hashes(quick_study(preset="classic", model=small, jobs=3, epochs=4)) == hashes(alone)
    assert len(set(hashes(alone))) == 3
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.quick
def test_own_code_that_is_the_built_in_recipe_trains_the_same():
    """So it gets the same images, distortions, gates, masks and schedule."""
    settings = {"drop_branches": "all", "dropout": 0.1, "augment": True, "schedule": "one-cycle"}

    def sgd(model, lr):
        return torch.optim.SGD(model.parameters(), lr, momentum=0.9)

    built_in, mine = quick(**settings), quick(**settings, optimizer=sgd, loss=nn.CrossEntropyLoss())
    assert (mine.backend, mine.hashes) == ("torch", built_in.hashes)
    np.testing.assert_allclose(mine.probabilities(), built_in.probabilities(), atol=1e-4)


def test_an_own_model_sees_the_images_that_a_built_in_one_sees():
    settings = {"augment": True, "deskew": True, "label_noise": 0.2, "optimizer": "sgd"}
    start = own(widths="none")
    layer = start.weights()[0]

    def softmax_regression(height, width, classes):
        linear = nn.Linear(height * width, classes)
        linear.load_state_dict(
            {"weight": torch.tensor(layer.weight.T), "bias": torch.tensor(layer.bias)}
        )
        return nn.Sequential(nn.Flatten(), linear)

    built_in = own(widths="none", start_from=start, calibrate=True, **settings)
    mine = own(model=softmax_regression, calibrate=True, **settings)
    np.testing.assert_allclose(mine.probabilities(), built_in.probabilities(), atol=1e-3)
    images = mine.test_part().images.reshape(-1, 1, 28, 28)
    with torch.no_grad():
        answers = mine.module()(torch.tensor(images) / 255)
    np.testing.assert_allclose(answers, built_in.logits(images), atol=1e-2)


@pytest.mark.parametrize(
    "flags",
    [
        ["--model=mine.py:make"],
        ["--optimizer=mine.py:rmsprop"],
        ["--loss=mine.py:hinge"],
        ["--model=mine.py:make", "--optimizer=mine.py:rmsprop", "--loss=mine.py:hinge"],
    ],
    ids=" ".join,
)
def test_each_alone_or_together(code, command, flags):
    # The last batch has one image, from which BatchNorm can learn no statistics.
    run = command("train", *flags, *QUICK_FLAGS, "--train-images=1281", "--json").json
    assert (run["backend"], set(digitlab.load().sources.values())) == ("torch", {SOURCE})
    assert run["test"]["selected"]["accuracy"] > 0.5


def test_a_study_file_names_code_beside_itself(code, tmp_path, monkeypatch):
    (tmp_path / "study.toml").write_text('[vary]\nloss = ["cross-entropy", "mine.py:hinge"]\n')
    monkeypatch.chdir("/")
    study = digitlab.study(tmp_path / "study.toml", seeds=1, **QUICK)
    assert [run.status for run in study.runs] == ["completed"] * 2


def test_named_configurations_take_callables():
    study = quick_study(preset="classic", configurations={"usual": {}, "mine": {"model": small}})
    assert study.verdicts[0].subject == "mine against usual"
    assert "def small" in study.runs[-1].sources["model"]


def test_what_works_without_the_code_and_what_says_that_it_needs_it(code, command, tmp_path):
    trained = own(model="mine.py:make")
    images = trained.test_part().images[:20]
    logits = trained.logits(images)
    code.rename("moved.py")
    run = digitlab.load(trained.id)
    assert run.evaluate().accuracy == run.test.selected.accuracy
    page = run.report(tmp_path / "report.html", with_code=True).read_text()
    assert all(part in page for part in ("nn.Conv2d(1, 4, 5", "onfusion"))
    assert command("show", run.id).status == 0
    tensors = load_file(run.export(tmp_path / "model.safetensors"))
    assert tensors.keys() == trained.module().state_dict().keys()
    for needs_it in (run.module, lambda: run.logits(images), lambda: run.predict(images)):
        with pytest.raises(InputError, match=r"needs its code.*--model FILE.py:NAME"):
            needs_it()
    with pytest.raises(InputError, match="your own model"):
        run.export(tmp_path / "model.onnx")
    assert (digitlab.load(run.id, model="moved.py:make").logits(images) == logits).all()
    assert (
        command("evaluate", run.id, "--model=moved.py:make", "--json").json["loss"]
        == run.test.selected.loss
    )
    assert [each.shape[1:] for each in trained.activations(images)][-2:] == [(576,), (10,)]


def test_a_run_is_reused_only_under_a_code_version(code):
    def ids(**more):
        return [run.id for run in quick_study(loss="mine.py:hinge", seeds=1, **more).runs]

    assert ids() != ids()
    first = ids(code_version="a")
    assert ids(code_version="a") == first != ids(code_version="b")
    code.write_text(SOURCE.replace("labels)\n", "labels, margin=2)\n"))
    assert ids(code_version="a") != first


def test_an_exception_fails_its_run_with_the_users_traceback(code, command):
    status, out, err = command("study", "--vary=loss=cross-entropy,mine.py:broken", *QUICK_FLAGS)
    assert status == 1
    assert "return 1 / 0" in out + err
    fine, failed = digitlab.load().runs[::3]
    assert (fine.status, failed.status) == ("completed", "failed")
    assert "ZeroDivisionError" in failed.message
    assert 'mine.py", line 18, in broken' in failed.traceback
    assert "engine.py" not in failed.traceback


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"model": lambda h, w, c: small(h, w, 3)}, r"shape \(3, 10\).*gives \(3, 3\)"),
        ({"model": lambda h, w, c: None}, "must return an nn.Module"),
        ({"model": small(28, 28, 10)}, "a function that makes a new module"),
        ({"optimizer": lambda model, lr: None}, "a torch optimiser"),
        ({"optimizer": torch.optim.Adam}, r"make_optimizer\(model, lr\)"),
        ({"loss": nn.CrossEntropyLoss(reduction="none")}, "one number"),
        ({"optimizer": partial(torch.optim.SGD, momentum=0.9)}, r"make_optimizer\(model, lr\)"),
        ({"optimizer": lambda _, lr: torch.optim.SGD(SHARED.parameters(), lr)}, "that it is given"),
        ({"model": lambda h, w, c: SHARED}, "a new module each time"),
        ({"loss": nn.CrossEntropyLoss}, "not a class"),
        ({"loss": nn.Bilinear(1, 1, 1)}, "has parameters"),
        ({"model": "nowhere.py:make"}, "cannot be read"),
        ({"model": "mine.py:mack"}, "has no function mack"),
        ({"model": small, "backend": "native"}, "does not support your own code"),
    ],
)
def test_code_that_cannot_work_is_refused_before_the_study_starts(code, given, says):
    with pytest.raises(SettingError, match=says):
        quick_study(preset="classic", **given)
    assert not digitlab.runs()


def test_a_file_that_does_not_load_shows_its_line(code, command):
    code.write_text("import torch\nimport no_such_module\n")
    status, _, err = command("train", "--model=mine.py:make")
    assert (status, "line 2" in err, "no_such_module" in err) == (2, True, True)


def test_without_pytorch_the_extra_is_named(code, monkeypatch):
    monkeypatch.setattr(gpus, "has_torch", lambda: False)
    with pytest.raises(SettingError, match=r"needs PyTorch.*\[gpu\]"):
        quick_study(loss="mine.py:hinge")


def test_a_pruned_model_stays_pruned_and_opens_again():
    def pruned(height, width, classes):
        model = small(height, width, classes)
        prune.random_unstructured(model[1], "weight", 0.8)
        return model

    run = own(model=pruned)
    again = digitlab.load(run.id, model=pruned)
    assert again.evaluate().loss == run.test.selected.loss
    again.module()(torch.zeros(1, 1, 28, 28))
    assert again.weights()["1.weight_mask"].mean() == pytest.approx(0.2, abs=0.001)
    assert "def small" in run.sources["model"]


def test_several_optimisers_follow_the_schedule_each_from_its_own_rate():
    rates = []

    class Watched(torch.optim.SGD):
        def step(self):
            rates.append(self.param_groups[0]["lr"])
            super().step()

    def two(model, lr):
        first, *others = model.parameters()
        return [Watched([first], 10 * lr), torch.optim.SGD(others, lr)]

    quick(optimizer=two, lr=0.01, schedule="one-cycle")
    assert (rates[-20], max(rates[-20:])) == pytest.approx((0.1 / 25, 0.1))


def test_opening_a_run_never_runs_its_code(code, command, tmp_path):
    marker = tmp_path / "ran"
    code.write_text(SOURCE + f"open({str(marker)!r}, 'w').close()")
    id = command("study", "--model=mine.py:make", "--seeds=1", "--json", *QUICK_FLAGS).json["runs"][
        0
    ]["id"]
    marker.unlink()
    for arguments in (["show", id], ["evaluate", id], ["report", id, "-o", "r.html"], ["runs"]):
        with spawn(*arguments) as process:
            assert process.wait() == 0
    assert not marker.exists()
    assert not [
        path for path in digitlab.load(id).folder.iterdir() if b"pickle" in path.read_bytes()
    ]


WIDTH = 2


def wide(height, width, classes, widths=None):
    return nn.Sequential(
        nn.Flatten(), nn.LazyLinear(widths[0] if widths else WIDTH), nn.LazyLinear(classes)
    )


def test_variants_of_a_callable_are_never_taken_for_each_other(monkeypatch):
    def run(**code):
        return quick_study(preset="classic", seeds=1, code_version="v1", **code).runs[0]

    narrow = run(model=partial(wide, widths=[2]))
    assert narrow.spec.model == "python:wide(widths=[2])"
    assert (
        run(model=partial(wide, widths=[2])).id
        == narrow.id
        != run(model=partial(wide, widths=[9])).id
    )
    plain, smooth = (run(loss=nn.CrossEntropyLoss(label_smoothing=s)) for s in (0.0, 0.5))
    assert (smooth.id != plain.id, smooth.spec.loss) == (
        True,
        "python:CrossEntropyLoss(label_smoothing=0.5)",
    )
    assert (
        len({run(loss=nn.CrossEntropyLoss(torch.full([10], w))).id for w in (1.0, 1.0, 2.0)}) == 2
    )
    before = run(model=wide)
    monkeypatch.setitem(globals(), "WIDTH", 5)
    assert run(model=wide).id != before.id
    without_source = eval("lambda *shape: wide(*shape)")
    assert run(model=without_source).id != run(model=without_source).id


def test_each_file_imports_its_own_neighbours(tmp_path):
    for folder, width in (("a", 2), ("b", 7)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "sizes.py").write_text(f"WIDTH = {width}")
        (tmp_path / folder / "net.py").write_text(
            "from sizes import WIDTH\n" + SOURCE.replace("4", "WIDTH")
        )
    models = [f"{tmp_path}/{folder}/net.py:make" for folder in "ab"]
    study = quick_study(preset="classic", vary={"model": models}, seeds=1)
    assert [len(run.weights()["0.bias"]) for run in study.runs] == [2, 7]


def test_other_code_and_other_weights_are_refused(code):
    run = own(model="mine.py:make", deskew=True)
    assert own(model="mine.py:make", start_from=run).spec.deskew
    code.write_text(SOURCE.replace("ReLU", "Sigmoid"))
    with pytest.raises(InputError, match="does not repeat the answers"):
        digitlab.load(run.id, model="mine.py:make").evaluate()
    with pytest.raises(InputError, match="do not fit this model"):
        own(model=small, start_from=run)


def test_a_schedule_free_optimiser_is_told_when_it_is_scored():
    calls = []

    class Moody(torch.optim.SGD):
        def train(self):
            calls.append("train")

        def eval(self):
            calls.append("eval")

    quick(optimizer=lambda model, lr: Moody(model.parameters(), lr))
    assert calls[-4:] == ["train", "eval"] * 2


def test_activations_are_those_of_the_users_layers_alone():
    def normed(height, width, classes):
        return nn.Sequential(
            nn.Flatten(), nn.utils.parametrizations.weight_norm(nn.Linear(784, classes))
        )

    run = own(model=normed, deskew=True, calibrate=True)
    assert [each.shape for each in run.activations(run.test_part().images)] == [
        (300, 784),
        (300, 10),
    ]


def test_printing_does_not_spoil_the_document_and_a_one_sided_setting_is_noted(code, command):
    code.write_text(SOURCE + "print('hello')")
    flags = "--vary=optimizer=adam,mine.py:rmsprop", "--lr=0.001", "--weight-decay=0.1", "--seeds=1"
    found = command("study", *flags, "--json", *QUICK_FLAGS)
    assert "hello" in found.err
    assert (
        "The setting weight_decay has no effect on optimizer=mine.py:rmsprop."
        in found.json["notes"]
    )


class Odd(nn.Module):
    """Softmax regression, with its weights in a form that the fused optimisers do not take."""

    def __init__(self, height, width, classes, form):
        super().__init__()
        weight = torch.randn(height * width, 64) / 28
        forms = {
            "sliced": weight[:, :classes],
            "bfloat16": weight[:, :classes].bfloat16(),
            "complex": weight[:, :classes].to(torch.complex64),
        }
        self.weight = nn.Parameter(forms[form])

    def forward(self, images):
        return (images.flatten(1).to(self.weight.dtype) @ self.weight).real.float()


@pytest.mark.parametrize("form", ["sliced", "bfloat16", "complex"])
@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("sgd", lambda model, lr: torch.optim.SGD(model.parameters(), lr, momentum=0.9)),
        ("adam", lambda model, lr: torch.optim.AdamW(model.parameters(), lr, weight_decay=0)),
    ],
)
def test_any_parameters_train_as_with_pytorchs_plain_optimiser(form, name, plain):
    settings = {"model": partial(Odd, form=form), "lr": 0.0078125, "epochs": 4}
    built_in, expected = own(optimizer=name, **settings), own(optimizer=plain, **settings)
    np.testing.assert_allclose(built_in.probabilities(), expected.probabilities(), atol=1e-5)
    assert built_in.test.selected.accuracy > 0.5


class Remembering(nn.Module):
    def __init__(self, height, width, classes):
        super().__init__()
        self.layer, self.memory = nn.Linear(height * width, classes), {"steps": (0,)}

    def forward(self, images):
        (steps,) = self.memory["steps"]
        self.memory = {"steps": (steps + self.training,), "last": np.ones(2), 3: torch.ones(1)}
        with torch.autocast("cpu"):
            return self.layer(images.flatten(1)) * (1 + steps / 4)

    def get_extra_state(self):
        return self.memory

    def set_extra_state(self, state):
        self.memory = state


def test_extra_state_is_kept_and_autocast_gives_activations():
    run = digitlab.load(own(model=Remembering).id, model=Remembering)
    memory = run.module("final").memory
    assert (memory["steps"], memory["last"].tolist(), memory[3].tolist()) == ((20,), [1, 1], [1])
    assert run.evaluate().loss == run.test.selected.loss
    assert run.activations(run.test_part().images)[0].shape == (300, 10)


def test_extra_state_that_cannot_be_stored_is_refused():
    class Hoarding(Remembering):
        def get_extra_state(self):
            return object()

    with pytest.raises(SettingError, match="of type object in its _extra_state"):
        own(model=Hoarding)


def test_the_call_that_repeats_a_study_works(command):
    narrow = partial(wide, widths=[3])
    study = quick_study(preset="classic", vary={"model": [small, narrow]}, seeds=1)
    assert study.command in command("show").out
    assert study.command.endswith("# wide_1 is your wide(widths=[3])")
    again = eval(study.command, {"digitlab": digitlab, "small": small, "wide_1": narrow})
    assert hashes(again) == hashes(study)


def test_rows_keep_the_loss_function_apart_and_claim_no_setting_that_code_replaces():
    run = own(model=small, loss=nn.MultiMarginLoss())
    row, score = run.records()[0], run.test.selected
    assert (row["loss_function"], row["loss"]) == ("python:MultiMarginLoss", score.loss)
    assert row["calibration_error"] == score.calibration_error
    assert (row["widths"], row["activation"], row["label_smoothing"]) == (None, None, None)
    assert (row["momentum"], quick().records()[0]["activation"]) == (0.9, "relu")
