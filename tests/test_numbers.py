"""Pictures of several digits."""

import json
import subprocess
import sys

import numpy as np
import pytest
from handwriting import LAMP, SHADOW, coverage, ruling, written
from PIL import Image, ImageDraw
from scipy import ndimage

import digitlab
from digitlab import parallel
from digitlab.data import mnist
from digitlab.pictures import filters


def glyph(number, side):
    ink = coverage(number, side)
    return ink[filters.bounds(ink > 0.3)]


def sheet(rows, side=64, gap=14, pitch=64, corner=(40, 40), shape=(300, 400), slope=0.0):
    """Its ink, its text, and each digit's box. `rows` are lists of test images' numbers."""
    ink, boxes = np.zeros(shape), []
    for index, row in enumerate(rows):
        left = corner[1]
        for number in row:
            digit = glyph(number, side)
            top = corner[0] + index * pitch + round(slope * left) + number % 5
            bottom, right = top + len(digit), left + digit.shape[1]
            ink[top:bottom, left:right] = np.maximum(ink[top:bottom, left:right], digit)
            boxes.append((left, top, right, bottom))
            left = right + gap
    labels = mnist.load().test.labels
    return ink, "\n".join("".join(map(str, labels[list(row)])) for row in rows), boxes


def rows_of(first, *lengths):
    ends = first + np.cumsum([0, *lengths])
    return [range(start, start + length) for start, length in zip(ends, lengths, strict=False)]


def plain(first, **layout):
    return sheet(rows_of(first, 5, 3, 4), **layout)[:2]


def one_row(first, **layout):
    return sheet(rows_of(first, 5), corner=(120, 40), **layout)


def on_paper(ink, text, *_, **paper):
    return written(ink, **paper), text


def on_lines(first, squares):
    ink, text = plain(first)
    return written(np.maximum(ink, ruling(squares, 1))), text


def cropped_tightly(first):
    ink, text, _ = one_row(first)
    return written(ink[filters.bounds(ink > 0.3)]), text


def underlined(first, below):
    ink, text, boxes = one_row(first)
    level = max(box[3] for box in boxes) + below
    ink[level : level + 3, 25:360] = 1
    return written(ink), text


def in_boxes(first, between):
    ink, text = np.zeros((160, 520)), ""
    for place, number in enumerate(range(first, first + 5)):
        left, digit = 30 + place * (80 + between), coverage(number, 72)
        ink[40:122, left : left + 82] = np.pad(np.zeros((78, 78)), 2, constant_values=1)
        ink[45:117, left + 5 : left + 77] = digit
        text += str(mnist.load().test.labels[number])
    return written(ink), text


def on_a_desk(first):
    picture, text = on_paper(*plain(first))
    return np.pad(picture, ((60, 40), (90, 70), (0, 0)), constant_values=70), text


def small_on_a_page(first):
    ink, text, _ = sheet(rows_of(first, 8, 8), 48, corner=(200, 900), shape=(1700, 1500))
    return written(ink), text


def of_two_sizes(first):
    large, above, _ = sheet(rows_of(first, 3), 100, shape=(150, 400))
    small, below, _ = sheet(rows_of(first + 3, 6), 56, shape=(150, 400))
    return written(np.vstack([large, small])), f"{above}\n{below}"


def in_a_margin(first, angle):
    picture, text = on_paper(*plain(first), paper=(150, 150, 140))
    framed = Image.fromarray(np.pad(picture, ((30, 30), (30, 30), (0, 0)), constant_values=255))
    return np.asarray(
        framed.rotate(angle, Image.Resampling.BILINEAR, True, fillcolor="white")
    ), text


def with_marks(first, draw):
    """`draw` gets the ink, and the row and the column in the middle of each gap."""
    ink, text, boxes = one_row(first, gap=34, shape=(300, 520))
    for _, top, right, bottom in boxes:
        draw(ink, (top + bottom) // 2, right + 17)
    return written(ink), text


def divider(ink, _, x):
    ink[105:190, x : x + 2] = 1


def plus(ink, y, x):
    ink[y - 10 : y + 11, x - 1 : x + 2] = ink[y - 1 : y + 2, x - 10 : x + 11] = 1


def in_two_inks(first):
    ink, text, boxes = one_row(first)
    ink[:, boxes[3][0] - 5 :] *= 0.33
    return written(ink), text


def beside_a_border(first):
    ink, text, _ = sheet(rows_of(first, 2), 40, 4, corner=(90, 75), shape=(220, 150))
    ink[:, 140:142] = ink[8:10, 85:140] = 0.8
    picture = written(ink, paper=(200, 200, 200))
    picture[:, :55] = 8
    return picture, text


SCENES = {
    "in a white margin": lambda n: in_a_margin(n, 0),
    "turned in an editor": lambda n: in_a_margin(n, -9),
    "between dividers": lambda n: with_marks(n, divider),
    "between plus signs": lambda n: (with_marks(n, plus)[0], "+".join(one_row(n)[1]) + "+"),
    "in two inks": in_two_inks,
    "rows that all but touch": lambda n: on_paper(*plain(n, pitch=50)),
    "rows": lambda n: on_paper(*plain(n)),
    "one row": lambda n: on_paper(*one_row(n)),
    "two digits": lambda n: on_paper(*sheet(rows_of(n, 2), 140)),
    "a column": lambda n: on_paper(*sheet(rows_of(n, 1, 1, 1))),
    "crowded": lambda n: on_paper(*plain(n, gap=4, pitch=56)),
    "sloping": lambda n: on_paper(*plain(n, slope=0.15, shape=(360, 400))),
    "chalk": lambda n: on_paper(*plain(n), paper=(40, 70, 50), pen=(220, 220, 220)),
    "a shadow": lambda n: on_paper(*plain(n), light=SHADOW),
    "a lamp": lambda n: on_paper(*plain(n), light=LAMP),
    "ruled paper": lambda n: on_lines(n, False),
    "squared paper": lambda n: on_lines(n, True),
    "cropped tightly": cropped_tightly,
    "underlined": lambda n: underlined(n, 8),
    "on a line": lambda n: underlined(n, -3),
    "in boxes": lambda n: in_boxes(n, 10),
    "in a comb of boxes": lambda n: in_boxes(n, 0),
    "beside a scan's black border": beside_a_border,
    "on a desk": on_a_desk,
    "small on a page": small_on_a_page,
    "two sizes": of_two_sizes,
}


@pytest.mark.parametrize("scene", SCENES)
def test_the_digits_are_read_in_order(scene):
    pictures, texts = zip(*map(SCENES[scene], range(0, 96, 16)), strict=True)
    found = [(each.label or "").replace(" ", "") for each in digitlab.predict(list(pictures))]
    right = sum(
        sum(map(str.__eq__, label, text)) * (len(label) == len(text))
        for label, text in zip(found, texts, strict=True)
    )
    assert right >= 0.8 * sum(map(len, texts)), list(zip(found, texts, strict=True))


def test_boxes_are_in_the_files_own_pixels(reader, tmp_path, command):
    ink, text, boxes = sheet(rows_of(0, 4, 3))
    upright, sideways = Image.fromarray(written(ink)).resize((4000, 3000)), Image.Exif()
    sideways[0x0112] = 6
    upright.rotate(90, expand=True).save(photo := tmp_path / "photo.jpg", exif=sideways)
    (found,) = reader.predict(photo)
    assert (found.label, found.probabilities) == (text, None)
    assert [digit.label for digit in found.digits] == list(text.replace("\n", ""))
    np.testing.assert_allclose([digit.box for digit in found.digits], 10 * np.array(boxes), atol=25)
    assert np.prod([digit.probability for digit in found.digits]) >= found.confidence > 0.5

    script = reader.export(tmp_path / "model.onnx").with_name("predict.py")
    (exported,) = json.loads(subprocess.check_output([sys.executable, script, photo, "--json"]))
    assert (exported["label"], exported["confidence"]) == (
        text,
        pytest.approx(found.confidence, 1e-3),
    )
    assert [tuple(each["box"]) for each in exported["digits"]] == [d.box for d in found.digits]

    id = digitlab.import_file(reader.export(tmp_path / "reader.digitlab")).id
    shown = command("predict", photo, "--run", id).out.splitlines()[1:]
    assert [shown[0].split()[-2], shown[1].strip()] == text.split()


def touching(first):
    one, other = (np.pad(glyph(number, 112), 20) for number in (first, first + 1))
    ink = np.zeros((140, 300))
    ink[: len(one), : one.shape[1]] = one
    for left in range(one.shape[1], 0, -1):
        window = ink[: len(other), left : left + other.shape[1]]
        if (np.minimum(window, other) > 0.6).any():
            np.maximum(window, other, out=window)
            return written(ink)
    raise AssertionError("they never met")


def test_digits_that_touch_are_parted_or_doubted():
    firsts, labels = range(0, 200, 2), mnist.load().test.labels
    found = digitlab.predict(map(touching, firsts))
    is_right = [
        each.label == f"{labels[n]}{labels[n + 1]}" for each, n in zip(found, firsts, strict=True)
    ]
    assert sum(is_right) >= 70
    # Bold strokes that merge can make a true digit: a 1 against a 3 is an 8.
    sure = [
        right for right, each in zip(is_right, found, strict=True) if (each.confidence or 0) > 0.9
    ]
    assert sure.count(False) <= 3


@pytest.mark.parametrize(
    ("quarters", "says"), [(1, "on its side"), (2, "upside down"), (3, "on its side")]
)
def test_a_page_that_is_turned_is_declined(quarters, says):
    picture, _ = SCENES["rows"](0)
    assert says in digitlab.predict(np.rot90(picture, quarters))[0].problem


def test_a_one_with_an_upstroke_is_no_seven():
    def drawn(*points):
        picture = Image.new("L", (200, 200), 255)
        ImageDraw.Draw(picture).line(points, 0, 7, "curve")
        return picture

    ones = [drawn((110 - reach, 30 + reach), (110, 30), (105, 170)) for reach in (25, 40, 55)]
    sevens = [drawn((50, 30 + droop), (140, 30), (90, 170)) for droop in (-5, 5, 15)]
    assert [each.label for each in digitlab.predict(ones + sevens)] == list("111777")


def test_many_pictures_are_shared_among_processes_with_the_same_result(
    reader, tmp_path, monkeypatch
):
    for number in range(40):
        (folder := tmp_path / "pictures" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(written(ndimage.zoom(coverage(number, 50), 3, order=1))).save(
            folder / f"{number}.png"
        )

    def outcome():
        run = digitlab.train(data=folder.parent, epochs=1)
        return reader.predict(folder.parent), run.data.sha256

    alone = outcome()
    monkeypatch.setattr(parallel.machine, "usable_cores", lambda: 2)
    for name in ("TRIAL_SECONDS", "WORTHWHILE_SECONDS", "PIECE_SECONDS"):
        monkeypatch.setattr(parallel, name, 0.0)
    assert outcome() == alone
    (folder / "broken.png").write_bytes((folder / "1.png").read_bytes()[:300])
    with pytest.raises(digitlab.InputError, match=r"broken\.png: .* remove it$"):
        outcome()
