"""Frames, replays, the layers' health, one training step, and the lessons."""

import re

import msgspec
import numpy as np
import pytest
import torch
from conftest import quick, quick_study

import digitlab
from digitlab.analysis import inside
from digitlab.analysis.model import Model
from digitlab.data.split import split
from digitlab.store import Store
from digitlab.studies import replaying
from digitlab.training.frames import frame_steps
from digitlab.web.lab import Lab, lessons
from digitlab.web.lab.lessons import answering

LESSON = """
title = "Does <b>dropout</b> help?"
question = "Guess."
configurations = ["plain", "silenced dropout=0.5"]
effect = "silenced.accuracy - plain.accuracy"
guesses = [{ text = "No", below = 0 }, { text = "Yes" }]
answer = "{plain.accuracy} against {silenced.accuracy}."

[settings]
epochs = 1
train_images = 500
"""


def lab_that_trains_at_once(**more):
    return Lab(Store(), lambda work: all(iter(work.advance, False)), **more)


def ask(lab, action, state, **request):
    reply = lab.handle(action, msgspec.json.encode({"state": state, **request}))
    assert reply.status == 200, reply.body
    return msgspec.json.decode(reply.body)


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_the_layers_health_is_what_pytorch_finds(activation):
    run = quick(preset="classic", activation=activation, lr=0.02, epochs=5, train_images=1000)
    rows = run.records("layers")
    assert [row["epoch"] for row in rows[::3]] == [0, 1, 2, 4, 5]
    images, labels = run.dataset.pool.take(split(run.dataset, run.spec).train[:256])
    module = run.module("final")
    logits = module(torch.tensor(images.reshape(-1, 1, 28, 28)) / 255)
    torch.nn.functional.cross_entropy(logits, torch.tensor(labels).long()).backward()
    for row, layer in zip(rows[-3:], module.layers, strict=True):
        for name, values in (("weight", layer.weight.detach()), ("gradient", layer.weight.grad)):
            assert row[f"{name}_size"] == pytest.approx(values.square().mean().sqrt().item(), 2e-3)
    for row, outputs in zip(rows[-3:], run.activations(images, "final"), strict=False):
        is_flat = outputs == 0 if activation == "relu" else outputs * (1 - outputs) < 0.0099
        assert row["dead_units"] == pytest.approx((is_flat.mean(axis=0) >= 0.99).sum(), abs=1)
    assert rows[-3]["dead_units"] > 0


def test_a_mostly_dead_layer_is_remarked_on(command, tmp_path):
    settings = {"preset": "classic", "lr": 0.04, "epochs": 3, "train_images": 4000}
    run = quick(**settings)
    (warning,) = run.warnings
    assert re.match(r"Hidden layer 1 is mostly dead: \d+ of its 256 units", warning)
    assert warning in command("show", run.id).out
    assert warning in run.report(tmp_path / "run.html").read_text()
    assert any("mostly dead" in note for note in quick_study(**settings, seeds=1).summary.notes)
    assert quick(preset="classic").warnings == []


def test_a_replay_has_the_frames_that_were_seen_live_and_filming_changes_no_bit():
    lab, state = (
        lab_that_trains_at_once(),
        {"train_images": "2000", "epochs": "2", "dropout": "0.1"},
    )
    id = ask(lab, "start", state)["id"]
    (run,), live = digitlab.load(id).runs, lab.session.film.frames
    assert run.weights_sha256 == digitlab.train(preset="starter", **state).weights_sha256
    assert [frame.step for frame in live] == list(frame_steps(run.spec))
    assert sum(frame.step <= run.spec.steps_per_epoch for frame in live) > 15
    assert live[0].validation.accuracy < 0.2 < 0.7 < live[-1].validation.accuracy
    assert (live[-1].first_weights == run.weights("final")[0].weight.T).all()
    for seen, again in zip(live, replaying.frames_at(run, frame_steps(run.spec)), strict=True):
        assert (seen.logits == again.logits).all()
    later = lab_that_trains_at_once()
    assert ask(later, "view", {"id": id})["film"] == {"id": "", "replays": run.id}
    reel = ask(later, "replay", {"id": id}, frames=["", 0])["film"]
    assert (reel["ready"], "before any training" in reel["frames"][0]) == (len(live), True)
    assert len(digitlab.runs()) == 2


def test_a_replay_that_gave_way_to_another_is_offered_afresh():
    study, replays = quick_study(seeds=2), []
    lab = Lab(Store(), replays.append)
    first, second = ({"id": study.id, "run": run.id} for run in study.runs)
    ask(lab, "replay", first)
    replays[0].advance()
    ask(lab, "replay", second)
    for replay in replays:
        while replay.advance():
            pass
    assert ask(lab, "view", first)["film"] == {"id": "", "replays": first["run"]}
    lab.stop()
    assert ask(lab, "view", second)["film"]["ready"] == len(replays[1].film.steps)


def test_the_explained_step_is_pytorchs():
    run = quick()
    image, model = run.test_part().images[0], Model(run)
    step, module = inside.training_step(model, image, 3, ()), run.module()
    pixels = torch.tensor(image.reshape(1, 1, 28, 28)) / 255
    torch.nn.functional.cross_entropy(module(pixels), torch.tensor([3])).backward()
    for change, layer in zip(step.changes, module.layers, strict=True):
        np.testing.assert_allclose(change.T, -step.rate * layer.weight.grad, atol=1e-8)
    torch.optim.SGD(module.parameters(), step.rate).step()
    assert step.before < step.after == pytest.approx(module(pixels).softmax(1)[0, 3].item(), 1e-4)


@pytest.mark.parametrize("name", lessons.built_in())
def test_a_lesson_shows_its_effect_on_three_seeds(name):
    lesson = lessons.built_in()[name]
    for seed in ("0", "10", "20"):
        lab = lab_that_trains_at_once()
        seeds = lesson.fields["seeds"] if name == "luck" else "1"
        ask(lab, "start", lesson.fields | {"seed": seed, "seeds": seeds})
        answer = answering.answer(lesson, lab.session.study)
        assert answer.right.usual, answer.text
        assert "{" not in answer.text


def test_a_teachers_lesson_comes_first_and_is_answered_from_the_results(tmp_path):
    assert len(lessons.from_files([lessons.FOLDER])) == 8
    (file := tmp_path / "mine.toml").write_text(LESSON.replace("\n", "\r\n"), "utf-8-sig")
    own = lessons.from_files([file])
    lab, state = lab_that_trains_at_once(lessons=own), own["mine"].fields | {"lesson": "mine"}
    assert next(iter(lab.lessons)) == "mine"
    study = digitlab.load(ask(lab, "start", state)["id"])
    shown = ask(lab, "view", state | {"id": study.id}, panels=["lesson"])["panels"]["lesson"]
    plain, silenced = (each.test.final.accuracy.mean for each in study.configurations)
    assert f"{plain:.1%} against {silenced:.1%}." in shown
    assert f"“{'No' if silenced < plain else 'Yes'}”.</strong>" in shown
    assert "&lt;b&gt;dropout" in shown


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("title =", "titel =", "unknown field `titel`"),
        ("epochs = 1", "epoch = 1", "no setting epoch.*epochs"),
        ("epochs = 1", "epochs = 0", "Epochs must be"),
        ("dropout=0.5", "model=mine.py:make", "never runs"),
        ("{plain.", "{plane.", "no configuration plane"),
        ("- plain.accuracy", "- plain.speed", "speed is none of"),
        (" - ", " / ", "effect must be"),
        ("{plain.accuracy}", "{plain.accuracy:.1f}", "braces must hold"),
        ("- plain.accuracy", "- plain.without_branches", "plain has no branches"),
        ("epochs = 1", 'why = "So."', "move it above"),
        (", below = 0", "", "needs below"),
        ('"Guess."', '"Guess.', "is not TOML"),
    ],
)
def test_a_lesson_that_could_not_run_is_refused_at_the_start(old, new, problem, tmp_path, command):
    (file := tmp_path / "mine.toml").write_text(LESSON.replace(old, new))
    for arguments in (["--no-browser"], ["site", tmp_path / "site"]):
        refusal = command(*arguments, "--lessons", file)
        assert refusal.status == 2
        assert re.search(f"mine.toml.*{problem}", refusal.err)
