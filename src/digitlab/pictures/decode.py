"""Picture files, by Pillow."""

import contextlib
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from digitlab.pictures.filters import Array

MAX_PIXELS = 120_000_000
LONGEST_SIDE = 2_000  # larger pictures are reduced as they are read
FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "AVIF", "ICO", "HEIF")

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()


class UnreadablePicture(ValueError):
    """The file is no picture that can be read."""


def decode(path: Path) -> Array:
    """The picture upright, whatever its suffix: grey or colour, with its alpha if it has any."""
    Image.init()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=[f for f in FORMATS if f in Image.OPEN]) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (LONGEST_SIDE // 2, LONGEST_SIDE // 2))
            upright = ImageOps.exif_transpose(image)
            deep = upright.mode.startswith(("I", "F"))
            plain = "L" if upright.mode in ("L", "1") else "RGB"
            upright = upright.convert(
                "F" if deep else "RGBA" if upright.has_transparency_data else plain
            )
            return np.asarray(upright.reduce(-(-max(upright.size) // LONGEST_SIDE)))
    except Image.DecompressionBombError:
        raise UnreadablePicture(f"it has over {MAX_PIXELS:,} pixels; save it smaller") from None
    except UnidentifiedImageError:
        if path.suffix.lower() in (".heic", ".heif") and "HEIF" not in Image.OPEN:
            raise UnreadablePicture(
                "HEIC needs the extra heic: python -m pip install pillow-heif"
            ) from None
        raise UnreadablePicture(
            "it is not a picture in a known format, such as PNG or JPEG"
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise UnreadablePicture(
            f"it cannot be read: {getattr(error, 'strerror', None) or error}"
        ) from error
