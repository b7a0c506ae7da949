"""The training part fixes one scale and one polarity, for the test part, predict and evaluate."""

import os
import pty
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from conftest import quick, spawn
from datafiles import assert_same, digits, frame, write_csv, write_folders
from PIL import Image

import digitlab
from digitlab.data import own
from digitlab.errors import InputError

(X, Y), (X_TEST, Y_TEST) = TRAIN, TEST = digits(300), digits(40, 300)
SCALES = {
    "bytes": lambda x: x,
    "shares": lambda x: x / 255,
    "around zero": lambda x: x / 127.5 - 1,
    "sixteen bits": lambda x: x.astype(np.uint16) * 257,
    "on white": lambda x: 255 - x,
    "shares on white": lambda x: 1 - x / 255,
}


def chances(predictions):
    return np.array([each.probabilities for each in predictions])


@pytest.mark.parametrize("test", SCALES)
@pytest.mark.parametrize("train", SCALES)
def test_a_test_part_on_another_scale_or_ground_is_converted_with_a_note(train, test):
    data = own.load((SCALES[train](X), Y), (SCALES[test](X_TEST), Y_TEST))
    assert_same(data, own.load(TRAIN, TEST))
    assert bool(data.info.warnings) == (train != test)
    assert data.info.inverted == ("white" in train)


def test_standardised_parts_share_the_training_parts_scale():
    mean, deviation = X.mean(0), X.std(0) + 1
    train, test = (X - mean) / deviation, (X_TEST - mean) / deviation
    test[0, 0, 0] = 500
    data = own.load((train, Y), (np.concatenate([test, train[:5]]), [*Y_TEST, *Y[:5]]))
    assert (data.test.images[-5:] == data.pool.images[:5]).all()
    with pytest.raises(InputError, match="same units"):
        own.load((train, Y), TEST)


def test_a_short_scale_is_the_runs_own_or_else_is_refused():
    run = digitlab.train(data=(X // 16, Y), test_data=(X_TEST // 32, Y_TEST), epochs=1)
    assert run.test_part().images.max() == 7 * 17
    np.testing.assert_allclose(chances(run.predict(X_TEST // 32)), run.probabilities(), atol=1e-6)
    with pytest.raises(
        InputError, match="reach only 15, but the training images run from 0 to 255"
    ):
        own.load(TRAIN, (X_TEST // 16, Y_TEST))


def test_a_rows_answer_never_depends_on_the_rows_beside_it(tmp_path, command):
    run = quick()
    rows = np.array([scale(X[n]) for n, scale in enumerate(SCALES.values())] + [X[9] // 3], float)
    together = run.predict(write_csv(tmp_path, rows, Y[:7]))
    alone = [run.predict(row)[0] for row in rows]
    np.testing.assert_allclose(chances(together), chances(alone), atol=1e-6)
    np.testing.assert_allclose(chances(alone[:6]), chances(run.predict(X[:6])), atol=1e-6)
    assert "2 images had the opposite background" in command("predict", tmp_path / "data.csv").err


def test_ink_on_light_paper_trains_as_its_negative_and_predicts_as_it_came(tmp_path):
    on_white = write_folders(tmp_path, 255 - X, Y)
    run = digitlab.train(data=on_white, test_data=(255 - X_TEST, Y_TEST), epochs=2)
    negative = digitlab.train(data=TRAIN, test_data=TEST, epochs=2)
    assert run.weights_sha256 == negative.weights_sha256
    pictures = [Image.fromarray(255 - image) for image in X_TEST]
    for form in (255 - X_TEST, run.test_part().images, pictures):
        np.testing.assert_allclose(chances(run.predict(form)), run.probabilities(), atol=1e-6)


def test_an_array_of_the_models_size_is_its_input_unless_prepare_says_otherwise(tmp_path):
    run = quick()
    noise = np.random.default_rng(0).integers(60, size=X_TEST.shape)
    spoilt = np.maximum(np.roll(X_TEST, 4, axis=2), noise).astype(np.uint8)
    as_table = run.predict(write_csv(tmp_path, spoilt, Y_TEST))
    colour = np.repeat(spoilt[..., None], 3, axis=3)
    for form in (spoilt, spoilt / 255, spoilt[:, None], list(spoilt), spoilt.tolist(), colour):
        predictions = run.predict(form)
        np.testing.assert_allclose(chances(predictions), chances(as_table), atol=1e-6)
        assert not any(each.prepared for each in predictions)
    shifted = np.roll(X_TEST[:1], 3, axis=2)
    (as_it_is,), (prepared,) = run.predict(shifted), run.predict(shifted, prepare=True)
    assert (prepared.prepared, prepared.probabilities != as_it_is.probabilities) == (True, True)
    large = np.kron(shifted[0], np.ones((3, 3), np.uint8))
    assert run.predict(large)[0].prepared
    assert run.predict(large, prepare=False)[0].probabilities == as_it_is.probabilities


def test_rows_are_transposed_as_the_training_rows_were(tmp_path):
    train, test = (x[:, ::2].transpose(0, 2, 1) for x in (X, X_TEST))
    run = digitlab.train(data=(train, Y), test_data=(test, Y_TEST), transpose=True, epochs=1)
    table = write_csv(tmp_path, test, Y_TEST)
    for predictions in (
        run.predict(test),
        run.predict(table),
        run.predict(X_TEST[:, ::2], transpose=False),
    ):
        np.testing.assert_allclose(chances(predictions), run.probabilities(), atol=1e-6)
    assert run.evaluate(data=table).loss == pytest.approx(run.test.selected.loss)


@pytest.mark.quick
def test_a_blank_picture_gets_no_guess_from_any_model_and_is_not_counted(tmp_path, command):
    run = digitlab.train(data=TRAIN, preparation="resize", epochs=1)
    grain = np.random.default_rng(0).normal(0, 5, (300, 400))
    blanks = [np.zeros((28, 28)), np.full((50, 50), 255), np.linspace(120, 220, 400) + grain]
    for number, picture in enumerate([*blanks, X[0]]):
        Image.fromarray(picture.astype(np.uint8)).save(tmp_path / f"{number}.png")
    arguments = ("--run", run.id, "-o", tmp_path / "out.csv", "--confidence")
    printed = command("predict", *sorted(tmp_path.glob("*.png")), *arguments).err
    assert "Wrote 1 label to" in printed
    assert "Left 3 rows blank" in printed
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.Label.isna().tolist() == [True, True, True, False]
    assert written.Confidence[3] == pytest.approx(chances(run.predict(X[0])).max(), abs=1e-6)


def test_new_data_is_scored_in_the_runs_own_classes(tmp_path, command):
    names = list("jihgfedcba")
    run = digitlab.train(data=(X, Y + 1), test_data=(X_TEST, Y_TEST + 1), class_names=names)
    by_name = np.array(names)[Y_TEST]
    for data in (
        (X_TEST, Y_TEST + 1),
        (X_TEST / 255, by_name),
        write_folders(tmp_path, X_TEST, by_name),
    ):
        assert run.evaluate(data=data).loss == pytest.approx(run.test.selected.loss)
    some = Y_TEST > 4
    path = write_csv(tmp_path, X_TEST[some], Y_TEST[some] + 1)
    scored = command("evaluate", run.id, "--data", path, "--json").json
    assert scored["correct"] == (run.answers() == Y_TEST)[some].sum()
    assert "images of data.csv" in command("evaluate", run.id, "--data", path).out
    with pytest.raises(InputError, match="has no class 0"):
        run.evaluate(data=TEST)
    with pytest.raises(InputError, match="training images are 28 × 28"):
        run.evaluate(data=(X_TEST[:, ::2], Y_TEST + 1))


def test_a_terminal_shows_some_images_before_training(tmp_path):
    frame(X, np.array(["even", "odd"])[Y % 2]).to_csv(tmp_path / "t.csv")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm-256color"}
    with spawn("train", "--data", tmp_path / "t.csv", stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        while b"--transpose" not in shown:
            shown += os.read(ours, 1 << 16)
        process.kill()
    os.close(ours)
    assert shown.decode(errors="ignore").count("▀") > 400
    assert b" even " in shown


def test_numbers_are_never_guessed_to_mean_classes_that_are_words():
    images, labels = digits(60)
    run = digitlab.train(data=(images, np.array(["zero", "one"])[labels % 2]), epochs=1)
    with pytest.raises(InputError, match="has no class 0"):
        run.evaluate(data=(images, labels % 2))


def test_predict_reads_archives_and_folders_of_tables(tmp_path):
    (images, labels), run = digits(12), quick()
    folder = write_folders(tmp_path, images, labels)
    packed = run.predict(shutil.make_archive(tmp_path / "pictures", "zip", folder))
    assert [each.probabilities for each in packed] == [e.probabilities for e in run.predict(folder)]
    assert packed[0].file.endswith("pictures.zip/0/1.png")
    (tmp_path / "table").mkdir()
    write_csv(tmp_path / "table", images, labels)
    for given in (
        tmp_path / "table",
        shutil.make_archive(tmp_path / "t", "gztar", tmp_path / "table"),
    ):
        assert [each.label for each in run.predict(given)] == [e.label for e in run.predict(images)]


def test_arrays_are_scored_as_they_are_and_files_say_what_was_converted(tmp_path, command):
    run = quick(epochs=5)
    images, labels = run.test_part()
    plain = run.evaluate(data=(images, labels)).accuracy
    for altered in (255 - images, 160 + images // 3):
        truth = np.mean(run.logits(altered).argmax(axis=1) == labels)
        with pytest.warns(UserWarning, match="opposite background"):
            assert run.evaluate(data=(altered, labels)).accuracy == truth < plain
    with pytest.warns(UserWarning, match="far fainter"):
        run.evaluate(data=(images // 20, labels))
    negatives = (255 - images).reshape(-1, 28, 28)
    assert run.evaluate(data=(negatives, labels), prepare=True).accuracy == plain
    truth = np.mean(run.logits(negatives).argmax(axis=1) == labels)
    for write in (write_csv, write_folders):
        arguments = "evaluate", "--data", write(tmp_path, negatives, labels)
        shown = command(*arguments).out
        assert f"{plain:.2%}" in shown
        assert "black and white were swapped" in shown
        assert command(*arguments, "--no-prepare", "--json").json["accuracy"] == truth


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize("error", [-7e-7, 7e-7])
def test_rounding_past_an_end_of_the_scale_changes_nothing(white, error):
    run, rounded = quick(), white * (X / 255 + error)
    np.testing.assert_array_equal(run.logits(rounded), run.logits(X))
    assert_same(own.load((rounded, Y)), own.load(TRAIN))


def test_an_image_that_overshoots_1_is_not_read_as_black():
    with pytest.raises(InputError, match="is just above 1"):
        quick().logits(X / 255 * 1.2)


def test_evaluate_says_that_it_resized_pictures_and_left_out_the_unlabelled(tmp_path):
    run, large = quick(), np.kron(X_TEST, np.ones((3, 3), np.uint8))
    with warnings.catch_warnings(action="ignore"):  # It trained on some of these.
        scored = run.evaluate(data=write_folders(tmp_path, large, Y_TEST))
        partly = run.evaluate(data=(X_TEST, np.where(np.arange(40) < 10, -1, Y_TEST)))
    assert "40 pictures of another size brought to the model's." in scored.notes
    assert partly.images == 30


def test_a_file_name_that_is_not_utf_8_can_be_printed(tmp_path, command):
    Image.fromarray(X[0]).save(path := tmp_path / os.fsdecode(b"B\xe4r.png"))
    (found,) = command("predict", path, "--run", quick().id, "--json").json
    assert found["file"].endswith("B\\xe4r.png")
