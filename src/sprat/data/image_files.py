"""One image file as upright RGB bytes."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from sprat.arrays import Array
from sprat.compiler import ANY, F32, U8, Routine, integer, slot
from sprat.kernels.resize import EIGHTHS, resample_rows

if TYPE_CHECKING:
    from PIL.Image import Image

# Only formats that Pillow decodes itself: for some others it would start a program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_ORIENTATION = 0x0112


def decode_image(path: str, size: int, scaled_decode: bool) -> Array:
    """`(size, size, 3)`, stretched with a bicubic filter. What is transparent lies on white."""
    from PIL import Image

    with open(path, "rb") as file:  # noqa: PTH123
        try:
            image = Image.open(file, formats=_FORMATS)
            scaled = image.draft(None, (size, size)) if scaled_decode else None
            image.load()
            orientation = image.getexif().get(_ORIENTATION)
            rgb = _as_rgb(image)
        except Image.UnidentifiedImageError:
            raise ValueError(
                f"{path} is damaged, or is none of {', '.join(_FORMATS)}. Convert or remove it."
            ) from None
        except Exception as error:  # Pillow's decoders raise many types
            raise ValueError(f"{path} cannot be decoded ({error}). Replace or remove it.") from error
    if scaled and rgb.size != (size, size):
        *_, width, height = scaled[1]
        pixels = _resample(_resample(np.asarray(rgb), size, height), size, width)
    else:
        pixels = np.asarray(rgb.resize((size, size), Image.Resampling.BICUBIC))
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _as_rgb(image: "Image") -> "Image":
    from PIL import Image

    if image.mode[0] in "IF":  # Pillow's own conversion clips deep pixels to white
        values, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values leave the range from 0 to {white}")
        image = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _resample(pixels: Array, size: int, extent: float) -> Array:
    """Pillow's resizing takes as long as the decoding, and this a tenth of that."""
    rows, columns, _ = pixels.shape
    result, line = np.empty((columns, size, 3), np.uint8), np.empty(columns * 3, np.float32)
    _routine()(result, pixels, line, rows, columns, size, round(extent * EIGHTHS))
    return result


@functools.cache
def _routine() -> Routine:
    pixels, number = slot((ANY,), U8), integer(0)
    return Routine(resample_rows, pixels, pixels, slot((ANY,), F32), number, number, number, number)
