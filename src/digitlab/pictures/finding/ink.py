"""Separates ink from paper, whatever their colours and the light."""

import numpy as np

from digitlab.pictures.filters import Array, bounds, close, dilate

LUMA = (0.299, 0.587, 0.114)
FAINTEST = 0.02  # of the range from black to white
ABOVE_NOISE = 6  # standard deviations of the paper's grain
LINE_SLOPES = np.linspace(-0.2, 0.2, 41)


def white_in(picture: Array) -> float:
    """Return the value that stands for white in a picture."""
    top = float(picture.max())
    return 255 if picture.dtype == np.uint8 or 1 < top <= 255 else max(top, 1)


def grey_levels(picture: Array) -> Array:
    """Turn grey or colour, with or without alpha, into one channel from 0 (black) to 1."""
    picture = np.atleast_3d(picture)
    white, channels = white_in(picture), picture.shape[2]
    shares = LUMA if channels >= 3 else (1.0,)
    grey = sum(
        picture[..., c].astype(np.float32) * np.float32(share / white)
        for c, share in enumerate(shares)
    )
    assert isinstance(grey, np.ndarray)
    if channels in (1, 3) or picture[..., -1].min() >= 0.9 * picture[..., -1].max() > 0:
        return grey
    alpha = picture[..., -1].astype(np.float32) / np.float32(max(picture[..., -1].max(), 1e-9))
    opaque = alpha > 0.9
    if opaque.any() and opaque[bounds(opaque)].mean() > 0.7 and np.ptp(grey[opaque]) > 0.2:
        return np.where(opaque, grey, np.median(grey[opaque]))  # a cut-out piece of paper
    return alpha  # strokes on a transparent background


def ink_of(grey: Array, radius: int | None = None) -> Array | None:
    """Return each pixel's ink, about 1 along a stroke, or None for a blank picture.

    Whatever is wider than twice `radius` is taken for a shadow.
    """
    widest = max(2, min(max(grey.shape) // 5, min(grey.shape)))
    # With the right polarity, closing wipes out the strokes and leaves the smoother paper. A wide
    # window would also wipe out the paper between crowded strokes, so narrower ones count too.
    levels = (255 * grey).astype(np.int16)  # Small integers are several times as fast.
    as_dark, as_light = (
        sum(_roughness(close(image, max(1, widest // share))) for share in (1, 3, 9))
        for image in (levels, -levels)
    )
    dark, radius = as_dark <= as_light, max(2, radius or widest)
    image = grey if dark else 1 - grey
    # What is dark along the border is taken to go on beyond it, as a shadow or a desk does.
    beyond = close(np.pad(image, 2 * radius, "edge"), radius)[
        2 * radius : -2 * radius, 2 * radius : -2 * radius
    ]
    ink = _against(beyond, image, dark)
    if ink is not None and _is_cropped_tightly(ink):
        return _against(close(image, radius), image, dark)
    return ink


def _against(paper: Array, image: Array, dark: bool) -> Array | None:
    ink = paper - image
    if dark:  # in shadow, the same ink stands out less from its paper
        ink = ink * paper.max() / np.maximum(paper, paper.max() / 2 + 1e-6)
    ink = ink - np.percentile(ink, 30)
    grain = 1.5 * float(np.median(np.abs(np.diff(ink.ravel())))) if ink.size > 1 else 0
    darkest, ink = _stroke_level(ink), _without_ruling(ink)
    level = _stroke_level(ink)
    if level < max(FAINTEST, min(0.5, ABOVE_NOISE * grain), darkest / 3):
        return None
    return np.asarray(np.clip(ink / level, 0, 1))


def _is_cropped_tightly(ink: Array) -> bool:
    """Whether the writing fills the picture, so that what is dark at its border is a stroke."""
    rows = (ink > 0.5).any(axis=1)
    return bool(rows.mean() > 0.7 and (ink > 0.5).sum() > (ink[2:-2, 2:-2] > 0.5).sum())


def _roughness(paper: Array) -> float:
    return float(np.abs(np.diff(paper, axis=0)).sum() + np.abs(np.diff(paper, axis=1)).sum())


def _stroke_level(ink: Array) -> float:
    """Return a typical stroke's darkness, ignoring very dark specks."""
    count = max(1, max(ink.shape) // 8)
    darkest = np.partition(ink.ravel(), -count)[-count]
    return float(np.percentile(ink[ink >= min(darkest, darkest / 2)], 80))


def _without_ruling(ink: Array) -> Array:
    if min(ink.shape) < 64:
        return ink
    across = _ruling(ink, fewest=2)
    # Ruled paper often has a margin. In a strip, what runs from top to bottom is a 1.
    is_strip = ink.shape[1] > 1.6 * ink.shape[0] and not across.any()
    down = across if is_strip else _ruling(ink.T, fewest=1 if across.any() else 2).T
    rest = np.maximum(0, ink - np.maximum(across, down))
    mended = close(rest, 3 + max(ink.shape) // 100)  # where strokes crossed a line
    return np.asarray(np.minimum(ink, mended))


def _ruling(ink: Array, fewest: int) -> Array:
    """Return the ink of thin parallel lines that cross the whole picture."""
    # Lines that end within the picture belong to a form's grid, which is removed later.
    if (ink.max(axis=0) > ink.max() / 10).mean() < 0.98:
        return np.zeros_like(ink)
    height, width = ink.shape
    spread = dilate(ink, 1 + height // 200)  # forgives a little perspective
    rows, across = np.arange(height)[:, None], np.arange(width) - width // 2
    sampled = np.linspace(0, width - 1, 40).astype(int)

    def along(slope: float) -> Array:
        places = rows + np.rint(slope * across[sampled]).astype(int)
        values = np.where(
            (places >= 0) & (places < height), spread[places % height, sampled], np.inf
        )
        inside = np.isfinite(values).sum(axis=1)
        return np.asarray(
            np.sort(values, axis=1)[rows[:, 0], inside // 10] * (inside > 12)
            if inside.all()
            else np.zeros(height)
        )

    slope = max(LINE_SLOPES, key=lambda slope: float(np.square(along(slope)).sum()))
    profile = along(slope)
    profile = np.maximum(0, profile - np.median(profile))
    on_line = profile > max(FAINTEST, profile.max() / 3)
    lines = np.count_nonzero(np.diff(on_line, prepend=False)) / 2
    if lines < fewest - 0.5 or on_line.sum() / lines > 4 + 0.035 * height:
        return np.zeros_like(ink)
    places = np.clip(rows - np.rint(slope * across).astype(int), 0, height - 1)
    return np.asarray(1.2 * dilate(profile[:, None], 1)[places, 0], np.float32)
