"""The built-in reader: signs, spaces, grids, marks that are no digit, and its confidence."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import quick
from datafiles import digits
from handwriting import coverage, written
from PIL import Image, ImageDraw, ImageFont

import digitlab
from digitlab.api import reader as choosing
from digitlab.data import mnist
from digitlab.data.split import split
from digitlab.pictures import filters, marks
from digitlab.pictures.fitting import BOX, fitted
from digitlab.settings.presets import PRESETS
from digitlab.settings.spec import SETTINGS

ROOT = Path(__file__).parents[1]
LABELS = mnist.load().test.labels
# Each mark's strokes, where a digit stands from 20 to 70 down.
STROKES = {
    ".": [[(4, 67), (5, 68)]],
    ",": [[(8, 64), (7, 71), (2, 80)]],
    "-": [[(2, 46), (30, 45)]],
    "+": [[(2, 46), (32, 45)], [(17, 30), (18, 61)]],
    "/": [[(30, 10), (2, 80)]],
    "x": [[(2, 30), (30, 62)], [(30, 30), (2, 62)]],
    "=": [[(2, 39), (32, 39)], [(2, 53), (32, 53)]],
    "(": [[(16, 10), (8, 22), (3, 38), (3, 52), (8, 68), (16, 80)]],
    ":": [[(4, 37), (5, 38)], [(4, 60), (5, 61)]],
    "A": [[(2, 70), (20, 20), (38, 70)], [(9, 52), (31, 52)]],
    "w": [[(2, 35), (12, 70), (24, 42), (35, 70), (47, 35)]],
    "S": [
        [
            (33, 26),
            (22, 20),
            (10, 22),
            (4, 30),
            (8, 40),
            (28, 49),
            (34, 58),
            (29, 68),
            (14, 70),
            (2, 63),
        ]
    ],
    "▭": [[(2, 25), (60, 24), (61, 66), (3, 67), (2, 25)]],
    "△": [[(2, 70), (30, 20), (55, 69), (2, 70)]],
}


def ink_of(character, hand):
    """90 pixels tall. `hand` picks among the test images of a digit."""
    if character == " ":
        return np.zeros((90, 55))
    canvas = Image.new("L", (70, 90))
    if character.isdigit():
        digit = coverage(np.flatnonzero(int(character) == LABELS)[hand], 70)
        digit = digit[filters.bounds(digit > 0.3)]
        canvas.paste(Image.fromarray((255 * digit).astype(np.uint8)), (2, 45 - len(digit) // 2))
    for stroke in STROKES.get(character, ()):
        ImageDraw.Draw(canvas).line(stroke, 255, 5, "curve")
        for x, y in stroke:
            ImageDraw.Draw(canvas).ellipse((x - 2, y - 2, x + 3, y + 3), 255)
    ink = np.asarray(canvas) / 255
    return np.pad(ink[:, filters.bounds(ink > 0.1)[1]], ((0, 0), (6, 6)))


def line_of(text, hand=0):
    return written(np.pad(np.hstack([ink_of(character, hand) for character in text]), 25))


@pytest.mark.parametrize(
    ("text", "read"),
    [
        *((text, text) for text in ("3.70", "-27", "12 70", "12+7", "12/03/2024", "1,250", "-0.5")),
        *(("7x3", "7?3"), ("4+2=6", "4+2?6"), ("(45", "?45"), ("10:30", "10?30"), ("A4", "?4")),
        ("S37", "?37"),
    ],
)
def test_signs_and_spaces_stay_and_other_marks_are_question_marks(text, read):
    found = digitlab.predict([line_of(text, hand) for hand in range(10)])
    assert [each.label for each in found].count(read) >= 8, [each.label for each in found]
    assert all(each.label == read for each in found if (each.confidence or 0) > 0.9)


@pytest.mark.parametrize("mark", "+x=AwS▭△-.")
def test_a_picture_with_no_digit_has_no_label_whoever_reads_it(mark, reader):
    for predict in (digitlab.predict, reader.predict):
        (found,) = predict(line_of(mark))
        assert (found.label, found.confidence) == (None, None)
        assert "digit" in found.problem


def printed(text):
    picture = Image.new("L", (320, 100), 255)
    ImageDraw.Draw(picture).text((30, 25), text, 0, ImageFont.load_default(40))
    return picture


@pytest.mark.parametrize(
    ("text", "read"), [("0123456789",) * 2, ("-1,250.75",) * 2, ("12/03/2024",) * 2, ("$12", "?12")]
)
def test_print_is_read_too(text, read):
    assert digitlab.predict(printed(text))[0].label == read


def test_letters_that_are_shaped_like_digits_are_not_read_as_digits():
    wanted = dict.fromkeys(["S", "s", "g", "q", "SOS", "go", "ISO", "log"])
    wanted |= {"10s": "10?", "5S": "5?", "S3": "?3", "gas    1": "??? 1"}
    found = digitlab.predict(map(printed, wanted))
    assert dict(zip(wanted, (each.label for each in found), strict=True)) == wanted


def test_a_letter_in_mnists_own_form_is_declined_too():
    ink = ink_of("S", 0)
    image = fitted(ink[filters.bounds(ink > 0.1)], 28, 28, BOX)
    assert digitlab.predict(Image.fromarray(image))[0].label is None


def test_an_oval_or_a_bar_is_doubted_among_letters_and_not_among_digits():
    doubtful = map(printed, ["Oil", "2O5"])
    assert max(each.confidence or 0 for each in digitlab.predict(doubtful)) <= 0.9
    numbers = ["10", "100", "505", "90", "2000"]
    found = digitlab.predict(map(printed, numbers))
    assert [each.label for each in found if each.confidence > 0.9] == numbers


def test_an_exponent_never_runs_on_as_part_of_the_number():
    picture = Image.new("L", (160, 120), 255)
    for left, top, size, text in ((30, 30, 60, "3"), (66, 30, 34, "2")):
        ImageDraw.Draw(picture).text((left, top), text, 0, ImageFont.load_default(size))
    assert digitlab.predict(picture)[0].label == "3 2"


def grid_of(rows, cell=60):
    """Printed digits in ruled cells, which may be empty."""
    picture = Image.new("L", (cell * len(rows[0]) + 60, cell * len(rows) + 60), 255)
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(36)
    for down, row in enumerate(rows):
        for across, text in enumerate(row):
            left, top = 30 + cell * across, 30 + cell * down
            draw.rectangle((left, top, left + cell + 1, top + cell + 1), outline=0, width=2)
            draw.text((left + cell / 2, top + cell / 2), text, 0, font, "mm")
    return picture


SUDOKU = ["53  7    ", "6  195   ", " 98    6 ", "8   6   3", "4  8 3  1", "7   2   6"]


@pytest.mark.parametrize("angle", [0, 3])
@pytest.mark.parametrize(
    ("rows", "text"),
    [
        (["20473     "], "20473"),
        (["11 1"], "11 1"),
        (SUDOKU, "\n".join(row.rstrip() for row in SUDOKU)),
        ([["12", "7", "30"], ["4", "56", "8"]], "12 7 30\n4 56 8"),
    ],
    ids=["comb", "ones", "sudoku", "table"],
)
def test_a_grid_is_read_cell_by_cell(rows, text, angle):
    picture = grid_of(rows).rotate(angle, Image.Resampling.BILINEAR, True, fillcolor=255)
    assert digitlab.predict(picture)[0].label == text


def test_empty_boxes_and_a_black_border_are_no_digits():
    assert digitlab.predict(grid_of(["     "] * 3))[0].problem == "the boxes are empty"
    scan = written(np.zeros((220, 140)))
    scan[:, :50], scan[:, 130:132] = 5, 60
    assert digitlab.predict(scan)[0].label is None


def test_a_mark_that_is_left_out_lowers_the_confidence():
    plain = line_of("35")
    with_more = np.pad(plain, ((0, 90), (0, 0), (0, 0)), "edge")
    small = Image.fromarray(line_of("8")).reduce(3)
    with_more[160 : 160 + small.height, 50 : 50 + small.width] = small
    alone, doubted = digitlab.predict([plain, with_more])
    assert (alone.label, doubted.label) == ("35", "35")
    assert doubted.confidence < 0.96 * alone.confidence


def test_a_model_of_other_classes_says_when_it_is_given_several_marks():
    images, labels = digits(100)
    run = digitlab.train(data=(images, np.array(["even", "odd"])[labels % 2]), epochs=1)
    one, several = run.predict([line_of("8"), line_of("83")])
    assert (one.label in ("even", "odd"), several.label) == (True, None)
    assert "several marks" in several.problem


def test_a_named_run_reads_the_digits_and_only_a_better_one_is_chosen(
    monkeypatch, command, tmp_path
):
    weak = quick(lr=1e-9, upstrokes=0.1)
    Image.fromarray(line_of("12+7")).save(path := tmp_path / "sum.png")
    (found,) = weak.predict(path)
    assert (found.run, found.label[2], found.confidence < 0.01) == (weak.id, "+", True)
    assert (digitlab.predict(path)[0].run, digitlab.predict(path)[0].label) == ("built-in", "12+7")
    monkeypatch.setattr(choosing, "BUILT_IN_ACCURACY", 0.0)
    assert digitlab.predict(path)[0].run == weak.id
    assert command("predict", path, "--run=built-in", "--json").json[0]["run"] == "built-in"


def test_the_exported_script_reads_signs_too(reader, tmp_path):
    Image.fromarray(line_of("-3.5x2")).save(path := tmp_path / "sum.png")
    script = reader.export(tmp_path / "model.onnx").with_name("predict.py")
    (found,) = json.loads(subprocess.check_output([sys.executable, script, path, "--json"]))
    assert found["label"] == "-3.5?2"


def test_the_shipped_network_is_small_and_as_accurate_as_it_is_taken_to_be():
    assert marks.WEIGHTS.stat().st_size <= 600_000
    images, labels = mnist.load().pool.take(split(mnist.load(), PRESETS["classic"]).validation)
    answers = marks.mark_network().probabilities(images, 10).argmax(axis=1)
    assert np.mean(answers == labels) == pytest.approx(choosing.BUILT_IN_ACCURACY, abs=0.001)


def test_its_script_names_every_setting_and_repeats_to_the_bit(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "reader")
    import build

    assert build.SETTINGS.keys() >= SETTINGS.keys()
    monkeypatch.setattr(build, "AT_A_TIME", 30)
    brief = {"epochs": 3, "validation_images": 50, "batch_size": 32}
    monkeypatch.setattr(build, "SETTINGS", build.SETTINGS | brief)
    batches = [build.batch_of(kind, number) for kind in build.COUNTS for number in (0, 1)]
    images = build.Part(*map(np.concatenate, zip(*batches, strict=True)))
    for name in "ab":
        build.write(tmp_path / name, build.trained_on(images))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    answers = marks.ByteNetwork(tmp_path / "a").probabilities(images.images).argmax(axis=1)
    assert np.mean(answers == images.labels) > 0.4


def test_a_row_of_ones_at_the_top_of_a_list_is_kept():
    rows = [np.hstack([ink_of(character, 2) for character in text]) for text in ("11", "25", "37")]
    column = np.vstack([np.pad(row, ((0, 0), (0, 150 - row.shape[1]))) for row in rows])
    assert digitlab.predict(written(column))[0].label == "11\n25\n37"


def test_a_shadow_across_a_number_is_no_one():
    picture = np.pad(line_of("3.70"), ((120, 120), (150, 150), (0, 0)), "edge")
    picture[:, 200:270] //= 2
    assert digitlab.predict(picture)[0].label == "3.70"


def test_lighter_ink_in_another_row_is_read_too():
    pen, pencil = (
        np.hstack([ink_of(character, 1) for character in text]) for text in ("250", "-27")
    )
    rows = [np.pad(row, ((20, 20), (40, 240 - row.shape[1]))) for row in (pen, 0.35 * pencil)]
    assert digitlab.predict(written(np.vstack(rows), grain=0))[0].label == "250\n-27"


def test_a_fraction_is_no_list_and_the_ticks_of_a_comb_are_no_marks():
    fraction, comb = Image.new("L", (200, 260), 255), Image.new("L", (460, 140), 255)
    draw, font = ImageDraw.Draw(fraction), ImageFont.load_default(70)
    for down, text in ((60, "3"), (200, "4")):
        draw.text((100, down), text, 0, font, "mm")
    draw.line((60, 130, 140, 130), 0, 4)
    draw = ImageDraw.Draw(comb)
    draw.line((20, 110, 440, 110), 0, 2)
    for place, text in enumerate("2048    "):
        draw.line((20 + 60 * place, 90, 20 + 60 * place, 110), 0, 2)
        draw.text((50 + 60 * place, 70), text, 0, font, "mm")
    assert [each.label for each in digitlab.predict([fraction, comb])] == ["3\n?\n4", "2048"]


def test_a_g_that_hangs_below_its_row_is_no_nine():
    nine = ink_of("9", 1)
    rows = [
        np.hstack([ink_of("5", 1), ink_of("0", 1), last]) for last in (nine, np.roll(nine, 14, 0))
    ]
    level, hanging = digitlab.predict([written(np.pad(row, 25)) for row in rows])
    assert (level.label, hanging.label) == ("509", "50?")


def test_a_minus_at_a_little_distance_is_not_joined_to_its_digit():
    row = np.hstack([0.35 * ink_of("-", 1), ink_of("2", 1), ink_of("5", 1)])
    assert digitlab.predict(written(np.pad(row, 25), grain=0))[0].label == "-25"


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("neighbour", "0368")
def test_a_neighbours_writing_at_the_side_of_a_cell_makes_no_row(neighbour, side):
    cell, own, other = (
        np.zeros((320, 260)),
        np.hstack([ink_of(c, 1) for c in "25"]),
        ink_of(neighbour, 2),
    )
    cell[60:150, 80 : 80 + own.shape[1]] = own
    other = other[:, np.flatnonzero(other.any(axis=0))]
    if side == "left":
        cell[160:250, : other.shape[1] - 3] = other[:, 3:]
    else:
        cell[160:250, 3 - other.shape[1] :] = other[:, :-3]
    assert digitlab.predict(written(cell))[0].label == "25"


def test_rows_that_step_across_a_tightly_cropped_picture_are_all_read():
    page = np.zeros((270, 260))
    for row, character in enumerate("258"):
        ink = ink_of(character, 1)
        page[90 * row : 90 * row + 90, 90 * row : 90 * row + ink.shape[1]] = ink
    assert (
        digitlab.predict(written(np.pad(page[filters.bounds(page > 0)], 4)))[0].label == "2\n5\n8"
    )
