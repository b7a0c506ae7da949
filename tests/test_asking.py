"""Measures of the user's own, questions asked afterwards, other weights, and `compare`."""

import csv
import shlex

import numpy as np
import pytest
from conftest import QUICK, QUICK_FLAGS, hashes, quick, quick_study, spawn
from scipy import stats
from torch import nn

import digitlab
from digitlab.running.trainer import Update
from digitlab.studies.record import StudyRuns
from digitlab.views.methods import methods_of

_, (IMAGES, LABELS) = digitlab.mnist()
DECAYS = {"vary": {"weight_decay": [0, 0.1]}, "seeds": 3}
MINE = """
def size(model, images, labels):
    return sum((layer.weight**2).sum() for layer in model.weights())
"""


def size(model, images, labels):
    return sum((layer.weight**2).sum() for layer in model.weights())


def is_right(model, images, labels):
    return model.logits(images).argmax(axis=1) == labels


def spoiling(model, images, labels):
    model.weights()[0].weight[:] = images[:] = labels[:] = 0
    return 0


def linear(height, width, classes):
    return nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(height * width, classes))


def test_a_single_number_is_judged_over_seeds_alone():
    study = quick_study(**DECAYS, measure=size, better="lower")
    sizes = np.reshape([size(run, None, None) for run in study.runs], (2, 3))
    (verdict,), expected = study.verdicts, stats.ttest_rel(sizes[1], sizes[0])
    assert (verdict.outcome, verdict.p_value) == ("better", pytest.approx(expected.pvalue, 1e-3))
    ends = verdict.difference.low, verdict.difference.high
    assert ends == pytest.approx(tuple(expected.confidence_interval()), 1e-4)
    assert "over seeds alone" in verdict.text
    assert study.ask(better="higher").verdicts[0].outcome == "worse"


def test_a_value_for_each_image_gets_the_verdict_of_accuracy():
    own, built_in = (
        quick_study(**DECAYS, measure=each, under="shift=2", margin=margin).verdicts[0]
        for each, margin in ((is_right, 0.002), ("accuracy", 0.2))
    )
    assert (own.difference, own.p_value) == (built_in.difference, built_in.p_value)


def test_values_are_stored_so_that_showing_and_an_import_need_no_code(
    command, tmp_path, monkeypatch
):
    (code := tmp_path / "private" / "mine.py").parent.mkdir()
    code.write_text(MINE)
    asked = [f"--{name}={code}:size" for name in ("measure", "track")]
    made = command("study", *QUICK_FLAGS, "--vary=dropout=0,0.5", *asked, "--json").json
    code.unlink()
    assert command("show", "--json").json["verdicts"] == made["verdicts"]
    assert command("show", "--checkpoint=final").status == 0
    assert "give it as the measure again" in command("show", "--under=turn=5").err
    file = digitlab.export("latest", tmp_path / "s.digitlab")
    monkeypatch.setenv("DIGITLAB_HOME", str(tmp_path / "other"))
    study = digitlab.import_file(file)
    assert study.verdicts[0].p_value == made["verdicts"][0]["p_value"]
    assert "private" not in str([study.to_dict(), study.records(), study.methods])
    assert study.records()[0]["size"] == pytest.approx(size(study.runs[0], None, None))
    assert "Size" in study.report(tmp_path / "r.html").read_text()


def test_tracking_changes_no_weight_and_stays_on_the_kernel():
    plain = quick()
    run = quick(track=[spoiling, size, is_right, "calibration_error"])
    assert (run.backend, run.weights_sha256) == ("native", plain.weights_sha256)
    rows = run.records("history")
    assert [row["step"] for row in rows] == [10, 20]
    assert rows[-1]["size"] == pytest.approx(
        sum((layer.weight**2).sum() for layer in run.weights("final"))
    )
    for row in rows:
        assert row["is_right"] == row["validation_accuracy"]
        assert row["calibration_error"] == pytest.approx(row["validation_calibration_error"])
    assert run.figures()["size"].data[0].y == tuple(row["size"] for row in rows)
    own, tracked = (digitlab.train(**QUICK, model=linear, track=t) for t in (None, is_right))
    assert own.weights_sha256 == tracked.weights_sha256


def test_a_measure_named_like_a_column_takes_another_name():
    def loss(model, images, labels):
        return -5

    run = quick(track=loss)
    assert (run.records("history")[0]["own_loss"], run.evaluate(measure=loss)["own_loss"]) == (
        -5,
        -5,
    )


@pytest.mark.parametrize(
    ("measure", "cause"),
    [
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        (lambda *_: np.nan, "nan, which is not finite"),
        (lambda *_: None, "returned NoneType"),
        (lambda *_: np.zeros(7), "the shape (7,)"),
    ],
)
def test_a_measure_that_fails_says_why_and_loses_no_training(measure, cause):
    study = digitlab.load(quick_study(**DECAYS, measure=measure, track=measure).id)
    assert {run.status for run in study.runs} == {"completed"}
    assert (study.verdicts[0].outcome, cause in study.verdicts[0].text) == ("withheld", True)
    assert cause in str(study.runs[0].warnings)
    assert study.records("history")[0]["lambda"] is None
    assert study.figures()["lambda"]
    assert study.ask(measure="loss").verdicts[0].p_value


def test_a_question_asked_afterwards_is_judged_alike_and_marked(command):
    declared = quick_study(**DECAYS, under="noise=0.4", measure="final-loss", fresh=True)
    other = quick_study(**DECAYS, fresh=True)
    asked = digitlab.load(other.id, under="noise=0.4", measure="loss", checkpoint="final")
    assert asked.verdicts[0].difference == declared.verdicts[0].difference
    assert [each.asked_afterwards for each in (declared, other, asked)] == [False, False, True]
    assert asked.command == other.command
    assert "asked afterwards" in command("show", other.id, "--checkpoint=final").out
    assert "afterwards" not in command("show", other.id).out
    assert len(digitlab.runs()) == 12


def test_a_study_of_your_own_model_is_asked_once_its_code_is_named():
    id = digitlab.study(**QUICK, vary={"model": ["built-in", linear]}, seeds=2).id
    with pytest.raises(digitlab.InputError, match="never runs stored code"):
        digitlab.load(id, under="attack=0.1")
    assert digitlab.load(id, under="attack=0.1", model=linear).verdicts[0].p_value


def test_tuning_goes_by_the_declared_measure_and_a_stopped_study_resumes():
    options = {"tune": {"weight_decay": (0.01, 1)}, "measure": size, "better": "lower", "seeds": 2}
    whole = quick_study(**options)
    assert whole.tunings[0].value > 0.5

    def stop(event):
        if isinstance(event, Update) and event.stage == "Training":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quick_study(**options, fresh=True, on_event=stop)
    with pytest.raises(digitlab.InputError, match="code=\\[size\\]"):
        digitlab.resume()
    resumed = digitlab.resume(code=size)
    assert (hashes(resumed), resumed.configurations[0].test) == (
        hashes(whole),
        whole.configurations[0].test,
    )


def test_a_grid_gets_its_best_cell_and_a_figure():
    study = quick_study(vary={"lr": [0.001, 0.03], "batch_size": [16, 200]}, seeds=2)
    (best,) = study.best_cells
    assert (study.verdicts, best.configuration) == ([], "lr=0.03 batch_size=16")
    (cells,) = study.figures()["grid"].data
    assert cells.z[0][1] == 100 * study.configurations[2].test.selected.accuracy.mean
    assert "★" in cells.text[0][1]


def test_a_verdict_names_its_winner_or_the_remedy_in_the_interfaces_words(command, tmp_path):
    clear = quick_study(vary={"lr": [0.1, 0.0001]}, seeds=4)
    assert clear.verdicts[0].text.startswith("lr=0.1 is better than lr=0.0001, by ")
    close = quick_study(vary={"momentum": [0.9, 0.89]}, seeds=2)
    assert close.verdicts[0].text.startswith("No winner yet: they differ by at most ")
    assert 'use seeds="auto".' in close.verdicts[0].text
    assert "use --seeds auto." in command("show").out
    text = close.export(tmp_path / "s.md").read_text()
    assert "More seeds should settle it." in text
    again = command(*shlex.split(text.splitlines()[-1])[1:], "--fresh", "--json").json
    assert [run["weights_sha256"] for run in again["runs"]] == hashes(close)
    for fact in ("600 images trained", "784-128-96-64-48-32-10", "SGD 0.01", "momentum=0.89"):
        assert fact in text.partition("### Methods")[2]


def test_other_weights_score_predict_explain_and_export_and_are_not_stored(tmp_path):
    run, other = quick(), quick(seed=1)
    for given in (other.weights(), other.module(), other.module().state_dict()):
        model = run.with_weights(given)
        assert model.evaluate().loss == model.test.final.loss == other.test.selected.loss
    assert model.predict(IMAGES[:2])[1].probabilities == other.predict(IMAGES[:2])[1].probabilities
    for each, name in ((model, "a"), (other, "b")):
        each.export(tmp_path / f"{name}.py")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    assert "given in Python" in model.report(tmp_path / "r.html").read_text()
    with pytest.raises(digitlab.InputError, match="as it is stored"):
        model.export(tmp_path / "m.digitlab")
    with pytest.raises(digitlab.InputError, match=r"layer0.weight is \(128, 784\) in them"):
        run.with_weights([(weight.T, bias) for weight, bias in run.weights()])
    assert digitlab.evaluate(model).loss == other.test.selected.loss
    assert len(digitlab.runs()) == 2
    assert quick(start_from=model).hashes.initial_weights == other.selected_weights_sha256


@pytest.mark.parametrize("settings", [{"calibrate": True}, {"model": linear, "calibrate": True}])
def test_the_initial_checkpoint_is_the_untrained_network(settings):
    run = digitlab.train(**QUICK, **settings)
    still = digitlab.train(**QUICK, **settings | {"lr": 1e-30, "calibrate": False})
    np.testing.assert_allclose(
        run.logits(IMAGES[:9], "initial"), still.logits(IMAGES[:9]), atol=1e-6
    )
    evaluation = run.evaluate(checkpoint="initial")
    assert (evaluation.checkpoint, evaluation.correct) == ("initial", still.test.final.correct)


def test_a_run_can_be_rewound_to_its_initial_weights():
    run = quick(seed=3)
    assert (
        quick(start_from=f"{run.id}:initial").hashes.initial_weights == run.hashes.initial_weights
    )


def test_a_study_starts_another_seed_by_seed():
    first = quick_study(**DECAYS, keep="7=0")
    second = quick_study(**DECAYS, start_from=first)
    starts = [run.selected_weights_sha256 for run in first.runs]
    assert [run.hashes.initial_weights for run in second.runs] == starts
    named = quick(start_from=f"{first.id}@weight_decay=0.1", seed=2)
    assert named.hashes.initial_weights == starts[-1]
    with pytest.raises(digitlab.InputError, match="give the same ones, or name one"):
        quick(start_from=first)
    with pytest.raises(digitlab.InputError, match="seeds 0 to 2, and no 3"):
        quick_study(**DECAYS | {"seeds": 4}, start_from=first)


def test_compare_sets_runs_studies_and_files_side_by_side(command, tmp_path):
    study, gone = quick_study(**DECAYS, name="=1+1"), quick(widths=[20, 10], test_images=100)
    file = gone.export(tmp_path / "李明.digitlab")
    digitlab.delete(gone.id)
    told = command("compare", study.id, file, "-o", tmp_path / "t.csv")
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8").splitlines()))
    assert [row["name"] for row in rows] == [
        "'=1+1: weight_decay=0",
        "'=1+1: weight_decay=0.1",
        "李明",
    ]
    assert [(row["parameters"], row["seeds"]) for row in rows[1:]] == [
        ("124090", "3"),
        ("16020", "1"),
    ]
    assert {"widths", "weight_decay"} <= rows[0].keys() - {"lr"} == rows[0].keys()
    assert float(rows[2]["accuracy"]) == gone.test.selected.accuracy
    assert "not all tested on the same images" in told.out
    assert "compare them in a study" in told.out
    assert len(digitlab.runs()) == 6
    curves = digitlab.compare(*study.runs[:2]).figures()["validation-loss"].data
    assert [line.name[-8:] for line in curves] == ["(seed=0)", "(seed=1)"]


def test_other_weights_have_their_own_validation_scores_and_no_training():
    run = quick()
    zeros = run.with_weights([(0 * weight, 0 * bias) for weight, bias in run.weights()])
    same, silent = digitlab.compare(run.with_weights(run.weights()), zeros).records()
    assert same["validation_accuracy"] == run.record.selected.validation_accuracy
    assert silent["validation_accuracy"] == zeros.records()[0]["validation_accuracy"] == 0.1
    assert "Adam" not in methods_of(StudyRuns.of_run(zeros))
    (initial,) = digitlab.compare(run, checkpoint="initial").records()
    assert initial["accuracy"] == run.evaluate(checkpoint="initial").accuracy


@pytest.mark.parametrize("vary", [{"dropout": [0, 0.8]}, {"drop_branches": ["none", "all"]}])
def test_a_loss_that_calls_the_model_keeps_its_dropping(vary):
    def again(logits, labels, images, model):
        return nn.functional.cross_entropy(model(images), labels)

    assert len(set(hashes(quick_study(loss=again, vary=vary, seeds=1, epochs=1)))) == 2


def test_a_repeated_question_is_answered_or_refused(command):
    for twice in (["--under=noise=0.3", "--under=shift=2"], ["--measure", "loss"] * 2):
        assert "given twice" in command("study", *QUICK_FLAGS, *twice).err
    evaluation = quick().evaluate(measure=[size, "weight-norm"])
    assert evaluation["size"] == pytest.approx(evaluation["weight_norm"] ** 2, 1e-5)


def test_the_methods_repeat_a_question_that_was_asked_afterwards(command):
    asked = quick_study(**DECAYS).ask(measure="loss", under="turn=30")
    for line in asked.methods.partition("To repeat it: ")[2].split(" && "):
        shown = command(*shlex.split(line)[1:], "--json").json
    assert shown["verdicts"][0]["difference"]["mean"] == asked.verdicts[0].difference.mean


def test_forgetting_is_not_hidden_by_selecting_an_early_epoch():
    first = quick(keep="5=0,6=0,7=0,8=0,9=0")
    assert quick(start_from=first.id, keep="0=0,1=0,2=0,3=0,4=0").selected_epoch == QUICK["epochs"]


def test_log_reaches_the_figure_in_a_process_of_its_own(tmp_path):
    arguments = ["--figure=validation-loss", "--log", "y", "-o", tmp_path / "loss.svg"]
    with spawn("export", quick().id, *arguments) as process:
        assert process.wait() == 0, process.stderr.read()


def test_an_evaluation_takes_a_measure_s_name_as_it_is_typed_and_no_other():
    run = quick()
    found = run.evaluate(measure="weight-norm")
    assert found["weight-norm"] == pytest.approx(np.sqrt(size(run, None, None)), rel=1e-5)
    assert found["calibration-error"] == found.calibration_error
    with pytest.raises(KeyError, match="wieght was not measured"):
        found["wieght"]


def test_units_may_be_given_by_their_layer():
    run = quick()
    assert run.evaluate(under={"remove_units": {1: range(2, 5)}}).loss == (
        run.evaluate(under="remove-units=1:2-4").loss
    )
    with pytest.raises(digitlab.InputError, match="widths"):
        quick(widths={16: 8})


def test_a_measure_that_is_named_again_is_taken_again(tmp_path):
    def read(model, images, labels):
        return float((tmp_path / "factor").read_text()) * size(model, images, labels)

    (tmp_path / "factor").write_text("1")
    study = quick_study(**DECAYS, measure=read)
    assert not study.ask(measure=read).asked_afterwards
    (tmp_path / "factor").write_text("-1")
    again = study.ask(measure=read)
    assert again.asked_afterwards
    assert again.verdicts[0].difference.mean == pytest.approx(-study.verdicts[0].difference.mean)


def test_a_study_whose_tuning_got_no_score_gives_no_verdict_to_any_question():
    study = quick_study(vary={"optimizer": ["sgd", "adam"]}, measure=lambda *_: 1 / 0, seeds=2)
    again = study.ask(measure="accuracy")
    assert again.verdicts[0].outcome == "withheld"
    assert "no value of lr got a score" in again.verdicts[0].text
    assert "Tuning lr over 0.0001..1 failed" in again.methods


def test_a_measure_that_never_differs_is_a_tie_and_a_huge_one_fails():
    study = quick_study(**DECAYS)
    assert study.ask(measure=lambda *_: 1).verdicts[0].text.startswith("A tie: both have the same")
    assert "the limit is 1e+50" in study.ask(measure=lambda *_: 1e203).verdicts[0].text


def test_weights_that_overflow_and_a_module_of_another_network_are_refused():
    run, other = quick(), quick(activation="tanh")
    with pytest.raises(digitlab.InputError, match="logits that are not finite"):
        run.with_weights([(weight * 1e25, bias) for weight, bias in run.weights()])
    with pytest.raises(digitlab.InputError, match="differs from this run in its activation"):
        run.with_weights(other.module())
    assert run.with_weights(run.module()).test.selected == run.test.selected
