"""Pictures of handwriting, made from MNIST's test images."""

import functools

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from digitlab.data import mnist

ROWS, COLUMNS = np.indices((300, 400))
SHADOW = ndimage.gaussian_filter(np.where(ROWS + COLUMNS > 380, 0.5, 1.0), 8)
LAMP = 0.35 + 0.65 * np.exp(-(((ROWS - 90) / 170) ** 2) - ((COLUMNS - 150) / 170) ** 2)


def coverage(number, side=200):
    """A test digit, enlarged: 1 under the pen and 0 off it."""
    small = Image.fromarray(mnist.load().test.images[number].reshape(28, 28))
    return np.asarray(small.resize((side, side), Image.Resampling.BICUBIC)) / 255


def placed(ink, height=300, width=400, top=50, left=100):
    page = np.zeros((height, width))
    page[top : top + len(ink), left : left + ink.shape[1]] = ink
    return page


@functools.lru_cache(maxsize=4)
def noise(shape, grain):
    return np.random.default_rng(1).normal(0, grain, shape)


def written(ink, paper=(235, 230, 215), pen=(40, 40, 60), light=1.0, grain=2):
    colours = np.asarray(paper) + ink[..., None] * (np.asarray(pen) - np.asarray(paper))
    colours = colours * np.asarray(light)[..., None]
    colours += noise(colours.shape, grain)
    return np.clip(colours, 0, 255, out=colours).astype(np.uint8)


def ruling(squares, angle=3, strength=0.45):
    lines = Image.new("L", (600, 600))
    for at in range(0, 600, 55):
        ImageDraw.Draw(lines).line([(0, at), (600, at)], 255, 2)
        if squares:
            ImageDraw.Draw(lines).line([(at, 0), (at, 600)], 255, 2)
    return (
        strength
        * np.asarray(lines.rotate(angle, Image.Resampling.BILINEAR))[150:450, 100:500]
        / 255
    )
