"""Pictures with the quirks of real ones, made from MNIST's test images."""

import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from handwriting import COLUMNS, LAMP, ROWS, SHADOW, coverage, placed, ruling, written
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

import digitlab
from digitlab.data import mnist
from digitlab.pictures import filters
from digitlab.pictures.decode import decode
from digitlab.pictures.finding.pieces import NoDigit
from digitlab.pictures.prepare import network_input

COUNT = 30
RANDOM = np.random.default_rng(0)


def prepare(picture):
    return network_input(picture, 28, 28, "digit")


def hairline(number):
    depth = ndimage.distance_transform_edt(coverage(number, 560) > 0.5)
    ridge = ndimage.gaussian_laplace(depth, 3)
    return placed((ridge < 0.45 * ridge.min()) * 1.0, 900, 1400, 200, 600)


def on_a_desk(number):
    picture = written(placed(coverage(number, 160), top=70, left=120))
    picture[:35], picture[:, :50], picture[:, -20:] = 70, 70, 70
    return picture


def with_specks(number):
    ink = placed(coverage(number))
    for y, x in ((10, 20), (280, 350), (150, 30), (40, 370)):
        ink[y : y + 5, x : x + 5] = 1
    return written(ink)


def framed(number):
    return written(np.pad(coverage(number), 4, constant_values=1))


def with_line(number, rows, columns):
    ink = placed(coverage(number, 160), top=60, left=120)
    ink[rows, columns] = 1
    return ink


def in_a_box(number):
    ink = with_line(number, slice(40, 240), [100, 101, 102, 300, 301, 302])
    ink[[40, 41, 42, 238, 239, 240], 100:303] = 1
    return written(ink)


def on_a_sheet(number):
    picture = written(placed(coverage(number, 140), top=80, left=130))
    picture[np.abs(ROWS - 150 + 0.1 * (COLUMNS - 200)) > 110] = 80
    picture[np.abs(COLUMNS - 200) > 110] = 80
    return picture


def transparent(number, pen):
    return np.dstack([np.full((200, 200, 3), pen), 255 * coverage(number)]).astype(np.uint8)


QUIRKS = {
    "pen on paper": lambda n: written(placed(coverage(n))),
    "chalk on a board": lambda n: written(placed(coverage(n)), (40, 70, 50), (220, 220, 220)),
    "faint pencil": lambda n: written(placed(coverage(n)), (170, 170, 170), (145, 145, 145)),
    "red on yellow": lambda n: written(placed(coverage(n)), (250, 230, 90), (210, 40, 40)),
    "a shadow across it": lambda n: written(placed(coverage(n)), light=SHADOW),
    "pencil under a shadow": lambda n: written(
        placed(coverage(n)), pen=(150, 150, 150), light=SHADOW
    ),
    "a lamp": lambda n: written(placed(coverage(n)), light=LAMP),
    "a noisy camera": lambda n: written(placed(coverage(n)), grain=25),
    "ruled paper": lambda n: written(np.maximum(placed(coverage(n)), ruling(False, -2, 0.6))),
    "squared paper": lambda n: written(np.maximum(placed(coverage(n)), ruling(True))),
    "a hairline": lambda n: written(hairline(n), grain=0),
    "small in a corner": lambda n: written(placed(coverage(n, 70), 900, 1200, 15, 1100)),
    "cropped tightly": lambda n: written(np.pad(coverage(n)[filters.bounds(coverage(n) > 0.3)], 2)),
    "on a desk": on_a_desk,
    "on a sheet on a desk": on_a_sheet,
    "white on a disc": lambda n: written(
        (np.hypot(ROWS - 150, COLUMNS - 200) < 130) - placed(coverage(n))
    ),
    "in an answer box": in_a_box,
    "on an answer line": lambda n: written(with_line(n, slice(222, 226), slice(90, 310))),
    "beside a margin": lambda n: written(
        np.maximum(with_line(n, slice(None), [60, 61]), ruling(False))
    ),
    "specks": with_specks,
    "a frame": framed,
    "black on nothing": lambda n: transparent(n, 0),
    "white on nothing": lambda n: transparent(n, 255),
    "28 pixels, inverted": lambda n: 1 - coverage(n, 28),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_digit_is_read_despite(quirk):
    predictions = digitlab.predict([QUIRKS[quirk](number) for number in range(COUNT)])
    labels = mnist.load().test.labels[:COUNT]
    wrong = [
        (n, p.label or p.problem) for n, p in enumerate(predictions) if p.label != str(labels[n])
    ]
    assert len(wrong) <= COUNT // 10, wrong


@pytest.mark.parametrize("number", [10975, 11701, 33823, 35481, 57451, 59730])
def test_a_bold_zero_on_white_is_no_photo_of_a_one(number):
    image = Image.fromarray(255 - mnist.load().pool.images[number].reshape(28, 28))
    picture = np.asarray(image.resize((112, 112), Image.Resampling.BICUBIC))
    assert digitlab.predict(picture)[0].label == "0"


def test_enlarged_and_inverted_mnist_loses_under_a_point(reader):
    images, labels = (array[:1000] for array in mnist.load().test)
    enlarged = reader.predict(1 - coverage(number, 112) for number in range(len(labels)))
    through = np.array([each.label for each in enlarged]) == labels.astype(str)
    assert through.mean() > (reader.logits(images).argmax(axis=1) == labels).mean() - 0.01


def test_the_result_is_fitted_and_centred_like_mnist():
    image = prepare(QUIRKS["small in a corner"](0))
    assert max(span.stop - span.start for span in filters.bounds(image > 0)) == 20
    assert np.abs(np.array(ndimage.center_of_mass(image)) - 14).max() <= 0.5
    assert network_input(QUIRKS["pen on paper"](0), 28, 28, "resize").mean() > 200


SQUARE, CROSS = [(40, 40), (160, 40), (160, 160), (40, 160), (40, 40)], [(70, 70), (130, 130)]
OUTLINED = {
    "a square": [SQUARE],
    "a crooked square": [[(45, 38), (162, 44), (158, 163), (38, 157), (45, 38)]],
    "a ticked box": [SQUARE, CROSS],
    "a house with a loose roof": [SQUARE, [(40, 30), (100, 8), (160, 30)]],
    "a ring around a stroke": [
        [(100 + 70 * np.cos(turn), 100 + 70 * np.sin(turn)) for turn in np.linspace(0, 6.3, 60)],
        CROSS,
    ],
}


@pytest.mark.parametrize("drawing", OUTLINED)
def test_a_drawing_keeps_its_outline(drawing):
    picture = Image.new("L", (200, 200), 255)
    for stroke in OUTLINED[drawing]:
        ImageDraw.Draw(picture).line(stroke, 0, 5)
    ink = 1 - np.asarray(picture) / 255
    image = network_input(np.asarray(picture), 28, 28, "drawing")
    found = image[filters.bounds(image > 0)]
    expected = filters.resample(ink[filters.bounds(ink > 0)], *found.shape)
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.7


BLANKS = {
    "white": np.full((50, 50), 255, np.uint8),
    "black": np.zeros((28, 28)),
    "one pixel": np.ones((1, 1)),
    "transparent": np.zeros((40, 40, 4), np.uint8),
    "grain": written(np.zeros((300, 400)), grain=12),
    "a shadow": written(np.zeros((300, 400)), light=SHADOW),
    "a lamp": written(np.zeros((300, 400)), light=LAMP),
    "ruled": written(ruling(False)),
    "squared": written(ruling(True)),
    "a speck": written(placed(np.ones((3, 3)))),
    "a dot": written(1.0 * (np.hypot(ROWS - 150, COLUMNS - 200) < 9)),
    "a fold": written(1.0 * (np.abs(COLUMNS - 180 - 0.1 * ROWS) < 1.5)),
    "a dash": written(placed(np.ones((5, 120)))),
    "a frame": written(np.pad(np.zeros((200, 200)), 4, constant_values=1)),
    "static": RANDOM.integers(256, size=(200, 200), dtype=np.uint8),
}


@pytest.mark.parametrize("blank", BLANKS)
def test_a_blank_picture_is_never_a_guess(blank):
    (found,) = digitlab.predict(BLANKS[blank], prepare=True)
    assert (found.label, found.confidence, found.digits) == (None, None, [])
    assert "digit" in found.problem


@pytest.mark.parametrize("gap", [10, 30, 200])
@pytest.mark.parametrize("axis", [0, 1])
def test_several_digits_are_never_one_image_of_a_data_set(gap, axis):
    for first in range(0, 40, 2):
        one, other = (coverage(n, 160) for n in (first, first + 1))
        one, other = (ink.compress((ink > 0.3).any(axis=1 - axis), axis) for ink in (one, other))
        space = np.zeros((160, gap) if axis else (gap, 160))
        with pytest.raises(NoDigit, match="several"):
            prepare(written(np.pad(np.concatenate([one, space, other], axis), 30)))


@given(arrays(bool, st.tuples(st.integers(1, 30), st.integers(1, 30))), st.integers(0, 9))
def test_the_filters_agree_with_scipy(mask, radius):
    ours, (theirs, count) = filters.connected(mask), ndimage.label(mask, np.ones((3, 3)))
    assert len(set(zip(ours[mask], theirs[mask], strict=True))) == count == len(set(ours[mask]))
    assert (
        filters.dilate(theirs, radius)
        == ndimage.maximum_filter(theirs, 2 * radius + 1, mode="nearest")
    ).all()


@given(arrays(np.uint8, st.tuples(st.integers(1, 70), st.integers(1, 70), st.integers(1, 4))))
def test_any_picture_gives_an_image_or_no_digit(picture):
    try:
        image = prepare(picture)
    except NoDigit:
        return
    assert (image.shape, image.dtype) == ((28, 28), np.uint8)
    assert image.any()


def test_files_as_cameras_and_editors_save_them(reader, tmp_path):
    seven = Image.fromarray(QUIRKS["pen on paper"](0))
    sideways = Image.Exif()
    sideways[0x0112] = 6
    seven.rotate(90, expand=True).save(tmp_path / "rotated.JPG", exif=sideways)
    seven.save(tmp_path / "really-png.jpg", "PNG")
    seven.convert("CMYK").save(tmp_path / "cmyk.jpg")
    seven.quantize(16).save(tmp_path / "palette.gif")
    seven.filter(ImageFilter.GaussianBlur(3)).resize((4000, 3000)).save(tmp_path / "large.jpeg")
    seven.convert("L").point(lambda grey: 255 * (grey > 128)).convert("1").save(
        tmp_path / "bits.bmp"
    )
    Image.fromarray(np.asarray(seven.convert("L")).astype(np.uint16) * 257).save(
        tmp_path / "deep.png"
    )
    Image.fromarray(transparent(0, 0)).save(tmp_path / "clear.webp")
    pillow_heif.from_pillow(seven).save(tmp_path / "phone.heic")
    (tmp_path / "notes.txt").write_text("not a picture")
    (tmp_path / "._large.jpeg").write_text("a Mac's sidecar")
    assert [p.label for p in reader.predict(tmp_path)] == ["7"] * 9


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["tif", "png", "webp"])
def test_every_orientation_is_turned_upright(tmp_path, suffix, orientation):
    upright = np.random.default_rng(0).integers(256, size=(30, 50), dtype=np.uint8)
    as_stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1], upright.T]
    as_stored += [upright.T[::-1], upright.T[::-1, ::-1], upright.T[:, ::-1]]
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(as_stored[orientation - 1]).save(path, exif=exif, lossless=True)
    assert (np.atleast_3d(decode(path).picture)[..., 0] == upright).all()


def test_a_tag_of_the_wrong_type_spoils_nothing(reader, tmp_path):
    orientation = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 4, b"abc")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    seven = Image.fromarray(QUIRKS["pen on paper"](0)).rotate(90, expand=True)
    seven.save(tmp_path / "odd.jpg", exif=exif)
    assert reader.predict(tmp_path / "odd.jpg")[0].label == "7"


def test_arrays_in_the_networks_own_form_pass_untouched(reader):
    images = reader.test_part().images[:20]
    for form in (
        images,
        images.reshape(-1, 28, 28) / 255,
        images.reshape(-1, 1, 28, 28),
        list(images),
    ):
        np.testing.assert_allclose(
            [p.probabilities for p in reader.predict(form)], reader.probabilities()[:20], atol=1e-6
        )
    for nonsense in (
        np.zeros(5),
        -1.0 * images,
        np.full((9, 9), np.nan),
        np.zeros((2, 9, 9, 9)),
        7,
        None,
    ):
        with pytest.raises(digitlab.InputError):
            reader.predict(nonsense)


def test_the_command_trains_nothing_and_names_each_bad_file(command, tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    Image.fromarray(QUIRKS["pen on paper"](0)).save(folder / "1.png")
    Image.fromarray(BLANKS["white"]).save(folder / "2.png")
    whole = (folder / "1.png").read_bytes()
    (folder / "3.png").write_bytes(whole[:500])
    header = b"IHDR" + struct.pack(">II", 12_000, 12_000) + whole[24:29]
    (folder / "10.png").write_bytes(
        whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]
    )
    answer = command("predict", folder, tmp_path / "absent.png", "--json")
    assert (answer.status, [p["label"] for p in answer.json]) == (2, ["7", None, None, None, None])
    assert (answer.json[0]["run"], digitlab.runs()) == ("built-in", [])
    assert answer.json[0]["confidence"] > 0.9
    for text in (
        "3.png: it cannot be read",
        "10.png: it has over",
        "absent.png: it cannot be read",
    ):
        assert text in answer.err
    again = command("predict", folder / "2.png")
    assert "no digit found" in again.out
    assert again.err.startswith("The built-in reader answered")
