"""Frames, replays, the layers' health, one training step, and the lessons."""

import json
import re

import msgspec
import numpy as np
import pytest
import torch
from conftest import quick, quick_study
from datafiles import digits

import digitlab
from digitlab.analysis import inside
from digitlab.analysis.model import Model
from digitlab.data.mnist import INFO
from digitlab.data.split import split
from digitlab.errors import InputError
from digitlab.running import replaying
from digitlab.settings.description import as_flags
from digitlab.store import Store
from digitlab.training.observers.frames import frame_steps
from digitlab.views import film, sketches
from digitlab.views.figures import Key
from digitlab.web.lab import Lab
from digitlab.web.lab.form import fields_of, read_form
from digitlab.web.lab.host import FIRST_EXPERIMENT
from digitlab.web.lab.lessons import USUAL_FIELDS, answering
from digitlab.web.lab.lessons import files as lessons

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
    run, live = digitlab.load(id), lab.session.film.frames
    assert run.weights_sha256 == digitlab.train(preset="starter", **state).weights_sha256
    assert digitlab.evaluate(id).accuracy == run.test.selected.accuracy
    assert [frame.step for frame in live] == list(frame_steps(run.spec))
    assert sum(frame.step <= run.spec.steps_per_epoch for frame in live) > 15
    assert live[0].validation.accuracy < 0.2 < 0.7 < live[-1].validation.accuracy
    assert (live[-1].first_weights == run.weights("final")[0].weight.T).all()
    for seen, again in zip(live, replaying.frames_at(run, frame_steps(run.spec)), strict=True):
        assert (seen.logits == again.logits).all()
    later = lab_that_trains_at_once()
    assert ask(later, "view", {"id": id})["film"] == {"id": "", "replays": run.id}
    reel = ask(later, "replay", {"id": id}, frames=["", 0])["film"]
    assert (reel["total"], "before any training" in reel["frames"][0]) == (len(live), True)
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
    assert ask(lab, "view", second)["film"]["total"] == len(replays[1].film.frames) > 1


def read_off(chart, path):
    """A line's values, as a reader would find them between the ticks of a logarithmic axis."""
    heights, exponents = zip(
        *((y, np.log10(float(text))) for y, text in chart.y_ticks if text != "0"), strict=True
    )
    drawn = [float(y) for y in re.findall(r" (-?[\d.]+)", path)]
    return 10 ** np.polyval(np.polyfit(heights, exponents, 1), drawn)


def test_the_film_draws_a_huge_loss_at_its_value():
    run = quick(preset="classic", lr=0.1)
    frames = list(replaying.frames_at(run, frame_steps(run.spec)))
    chart = film.template_values(frames, run.spec, run.data)["curves"][1]
    assert max(frame.validation.loss for frame in frames) > 20
    for key, path in chart.paths:
        losses = [getattr(frame, key.label).loss for frame in frames]
        assert read_off(chart, path) == pytest.approx(losses, 0.02)


def test_a_sketch_draws_zero_as_zero_and_leaves_a_gap_for_an_overflow():
    values = [0.001, 0, np.inf, 50]
    line = sketches.Line(Key("gradient", "red", "solid"), range(4), values)
    chart = sketches.sketch("", "", [line], sketches.steps_axis(3), sketches.log_axis(values))
    ((_, path),) = chart.paths
    assert (path.count("M"), chart.y_ticks[-1]) == (2, (sketches.BOTTOM, "0"))
    assert f" {sketches.BOTTOM}.0h0M" in path
    assert read_off(chart, path)[::2] == pytest.approx([0.001, 50], 0.02)


def test_no_step_is_taken_on_the_blank_image_of_a_run_without_its_data(tmp_path):
    images, labels = digits(200)
    run = digitlab.train(data=(images, labels), preset="starter", epochs=1)
    file = run.export(tmp_path / "run.digitlab")
    digitlab.delete(run.id)
    state = {"id": digitlab.import_file(file).id, "part": "6", "truth": "3", "explain": "picture"}
    shown = ask(lab_that_trains_at_once(), "view", state, panels=["explain"])["panels"]["explain"]
    assert ("A step needs one image" in shown, "On its way back" in shown) == (True, False)


def test_the_explained_step_is_pytorchs():
    run = quick()
    image, model = run.test_part().images[0], Model.of(run)
    step, module = inside.training_step(model, image, 3, ()), run.module()
    pixels = torch.tensor(image.reshape(1, 1, 28, 28)) / 255
    torch.nn.functional.cross_entropy(module(pixels), torch.tensor([3])).backward()
    for change, layer in zip(step.changes, module.layers, strict=True):
        np.testing.assert_allclose(change.T, -step.rate * layer.weight.grad, atol=1e-8)
    torch.optim.SGD(module.parameters(), step.rate).step()
    assert step.before < step.after == pytest.approx(module(pixels).softmax(1)[0, 3].item(), 1e-4)


@pytest.mark.parametrize("name", [name for name in lessons.built_in() if name != "smallest"])
def test_a_lesson_shows_its_effect_on_three_seeds(name):
    lesson = lessons.built_in()[name]
    for seed in ("0", "10", "20"):
        lab = lab_that_trains_at_once()
        seeds = lesson.fields["seeds"] if name == "luck" else "1"
        ask(lab, "start", lesson.fields | {"seed": seed, "seeds": seeds})
        answer = answering.answer(lesson, lab.session.study, lab.store)
        assert answer.right == next(g.text for g in lesson.guesses if g.usual), answer.text
        assert "{" not in answer.text


def test_a_teachers_lesson_comes_first_and_is_answered_from_the_results(tmp_path):
    assert len(lessons.from_files([lessons.FOLDER])) == 12
    (file := tmp_path / "mine.toml").write_text(LESSON.replace("\n", "\r\n"), "utf-8-sig")
    own = lessons.from_files([file])
    lab, state = lab_that_trains_at_once(lessons=own), {"lesson": "mine", "guess": "1"}
    assert next(iter(lab.lessons)) == "mine"
    study = digitlab.load(ask(lab, "start", state, subject="lesson")["id"])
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
        ("epochs = 1", "epochs = 0", "settings.epochs: must be"),
        ("dropout=0.5", "model=mine.py:make", "configurations: names code"),
        ("{plain.", "{plane.", "answer: there is no configuration plane"),
        ("- plain.accuracy", "- plain.speed", "effect: plain.speed is none of"),
        (" - ", " / ", "effect must be"),
        ("{plain.accuracy}", "{plain.accuracy:.1f}", "answer: braces must hold"),
        (
            "- plain.accuracy",
            "- plain.without_branches",
            "effect: plain.without_branches .* needs a residual",
        ),
        ("epochs = 1", 'why = "So."', "move it above"),
        (", below = 0", "", "guesses: .* needs below"),
        ('effect = "silenced.accuracy - plain.accuracy"', "", "effect is missing"),
        ("[settings]", 'bars = ["sped"]\n[settings]', "bars: plain.sped is none"),
        (
            "[settings]",
            'quantities.q = { under = "blur=1" }\n[settings]',
            "quantities.q: under knows",
        ),
        ("[settings]", "quantities.q = { class = 11 }\n[settings]", "quantities.q: class must"),
        ("silenced.accuracy - ", "plain.accuracy-", "effect takes a quantity from itself"),
        ("[settings]", "goal = { at_least = 9 }\n[settings]", "configurations is not for"),
        ('"Guess."', '"Guess.', "is not TOML"),
        ("epochs = 1", 'range = "0.1..1"', "range needs tune"),
        ("epochs = 1", 'values = "1,2"', "no setting values"),
        ("epochs = 1", 'tune = "lr"\nlr = 0.1', "lr has no effect"),
    ],
)
def test_a_lesson_that_could_not_run_is_refused_at_the_start(old, new, problem, tmp_path, command):
    (file := tmp_path / "mine.toml").write_text(LESSON.replace(old, new))
    for arguments in (["--no-browser"], ["site", tmp_path / "site"]):
        refusal = command(*arguments, "--lessons", file)
        assert refusal.status == 2
        assert re.search(f"mine.toml.*{problem}", refusal.err)


class LaidOut(Exception):
    """Ends a command once it has a layout, which it carries."""


@pytest.fixture
def laid_out(command, monkeypatch):
    """Gives the design and layout that `digitlab study` would train, or None if it refuses."""

    def intercept(design, layout, *_, **__):
        raise LaidOut(design, layout)

    def lay_out(settings, configurations):
        lines = [f"--config={line}" for line in configurations]
        try:
            assert command("study", *as_flags(settings), *lines).status == 2
        except LaidOut as found:
            return found.args
        return None, None

    monkeypatch.setattr("digitlab.api.verbs.Runner", intercept)
    return lay_out


DROPPED = ["always", "dropped drop_branches=all"]
WIDE = ["narrow widths=8", "wide widths=16"]
DESIGNS = [
    ({"preset": "tiny", "drop_rate": 0.9}, DROPPED),
    ({"preset": "tiny", "drop_rate": "linear:0.8", "drop_branches": "all"}, ["a", "b lr=0.1"]),
    ({"preset": "tiny", "drop_branches": "3,1"}, ["a", "b drop_rate=0.1,0.2"]),
    ({"widths": "16,16", "drop_rate": 0.9}, ["plain", "bypassed residual drop_branches=1"]),
    ({"drop_branches": "2"}, ["a preset=tiny", "b preset=small"]),
    ({}, ["few train_images=100", "many train_images=1000"]),
    ({"max_seeds": 8}, WIDE),
    ({"preset": "tiny", "plan": "single"}, DROPPED),
    ({"preset": "tiny", "order": "2,1"}, []),
    ({"preset": "tiny", "plan": "subsets", "drop_branches": "1,2", "drop_rate": 0.1}, []),
]
REFUSED = [
    ({"preset": "tiny", "plan": "baseline"}, DROPPED),
    ({"preset": "tiny", "order": "2,1"}, DROPPED),
    ({"preset": "tiny", "plan": "subsets", "order": "2,1"}, []),
    ({"preset": "tiny", "drop_branches": "1,7"}, ["a", "b lr=0.1"]),
    ({"preset": "tiny", "drop_rate": 0.9}, WIDE),
    ({"drop_branches": "all"}, WIDE),
    ({"drop_rate": 0.9}, WIDE),
    ({"plan": "subsets"}, []),
    ({"seeds": 2, "max_seeds": 8}, WIDE),
]


@pytest.mark.parametrize(("settings", "configurations"), DESIGNS + REFUSED)
def test_the_form_a_lesson_and_the_command_line_reach_one_design(
    settings, configurations, laid_out, tmp_path
):
    preset = {} if "preset=" in "".join(configurations) else {"preset": "starter"}
    design, layout = laid_out(preset | settings, configurations)
    assert (design is None) == ((settings, configurations) in REFUSED)
    typed = {name: str(value) for name, value in settings.items()}
    typed = {"seeds": ""} | typed | {"configurations": "\n".join(configurations)}
    form = read_form(FIRST_EXPERIMENT | typed, INFO, Store())
    assert (form.design, form.layout) == (design, layout)
    if not configurations:
        return
    (file := tmp_path / "mine.toml").write_text(
        LESSON.partition("[settings]")[0]
        .replace('["plain", "silenced dropout=0.5"]', json.dumps(configurations))
        .replace("plain.", f"{configurations[0].split()[0]}.")
        .replace("silenced.", f"{configurations[1].split()[0]}.")
        + "[settings]\n"
        + "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    )
    if design is None:
        with pytest.raises(InputError):
            lessons.from_files([file])
        return
    fields = lessons.from_files([file])["mine"].fields
    usual = {name: fields[name] for name in USUAL_FIELDS if fields[name]}
    taken = read_form(FIRST_EXPERIMENT | fields, INFO, Store())
    assert (taken.design, taken.layout) == laid_out(usual | settings, configurations)


@pytest.mark.parametrize(
    ("settings", "configurations"),
    [*DESIGNS, ({}, ["plain", "bypassed residual"]), ({"vary": "residual=no,yes"}, [])],
)
def test_a_studys_settings_put_in_the_form_ask_for_it_again(settings, configurations, laid_out):
    design, layout = laid_out(settings, configurations)
    assert read_form(fields_of(design), INFO, Store()).layout == layout


def taken_lesson(file, text):
    """The lesson's panel once its study has trained, with that study."""
    file.write_text(text)
    lab = lab_that_trains_at_once(lessons=lessons.from_files([file]))
    state = {"lesson": file.stem, "guess": "0"}
    drawn = ask(lab, "start", state, subject="lesson", panels=["lesson"])
    return drawn["panels"]["lesson"], lab.session.study


def test_a_lesson_that_tunes_is_judged_and_draws_losses_on_an_axis_of_their_own(tmp_path):
    text = LESSON.replace("dropout=0.5", "optimizer=adam").replace('["plain"', '["plain:"')
    curves = 'curves = ["validation_accuracy", "validation_loss"]\n[settings]\nseeds = 1'
    shown, study = taken_lesson(tmp_path / "mine.toml", text.replace("[settings]", curves))
    assert len(study.record.tunings) == 2
    assert "The answer is" in shown
    assert re.findall('"Chart: (.*?)"', shown) == ["Validation accuracy", "Validation loss"]


@pytest.mark.parametrize(
    ("old", "new", "shows"),
    [
        ("dropout=0.5", "lr=1e30", "No guess is right or wrong here"),
        ("epochs = 1", "steps = 30", "Step</text>"),
        ("{plain.", "{plain:.", "% against"),
    ],
)
def test_an_odd_lesson_still_answers(old, new, shows, tmp_path):
    assert shows in taken_lesson(tmp_path / "mine.toml", LESSON.replace(old, new))[0]


def test_a_lesson_quotes_any_measure_under_any_condition(tmp_path):
    own = 'quantities.q = { measure = "loss", under = "turn=30" }\nquantities.c = { class = 3 }'
    text = LESSON.replace("[settings]", f"{own}\n[settings]\nseeds = 1")
    text = text.replace("{plain.accuracy}", "{plain.q}, {plain.c}, {plain.weight_norm}")
    shown, study = taken_lesson(tmp_path / "mine.toml", text)
    run = digitlab.load(study.run_records()[0].id)
    turned, clean = (
        run.evaluate((), "final", under=u, measure="weight-norm") for u in ("turn=30", None)
    )
    threes = clean.per_class_accuracy["3"]
    assert f"{turned.loss:.2f}, {threes:.1%}, {clean['weight_norm']:.2f} against" in shown


@pytest.mark.parametrize(
    ("goal", "problem"),
    [
        ("at_least = 0.9", "in percent"),
        ("at_least = 900", "in percent"),
        ("at_least = 90, at_most = 80", "at_least is above"),
        ('at_least = 90, fewest = "images"', "leaves no choice"),
        ('fewest = "seconds"', "needs at_least"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(goal, problem, tmp_path):
    text = f'title = "A"\nquestion = "B"\ngoal = {{ {goal} }}\nsettings.train_images = 500'
    (file := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=problem):
        lessons.from_files([file])
