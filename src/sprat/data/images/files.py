"""One image file as upright RGB bytes."""

import functools
import io
from typing import TYPE_CHECKING

import numpy as np

from sprat.arrays import Array
from sprat.compiler import ANY, U8, Routine, integer, slot
from sprat.data.images.resize import EIGHTHS, LEAST_SIDE, MOST_SIDE, resize
from sprat.files import reading

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS = 250_000_000  # Pillow, which decodes all but plain JPEGs, has a lower limit of its own

# Only formats that Pillow decodes itself: for some others it would start a program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_ORIENTATION = 0x0112
_LOST_DATA = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")  # libjpeg's words


def decode_image(path: str, size: int, scaled_decode: bool) -> Array:
    """`(size, size, 3)`, stretched with a bicubic filter. What is transparent lies on white."""
    from PIL import UnidentifiedImageError

    with reading(path), io.FileIO(path) as file:
        content = file.readall()
    try:
        pixels, orientation = _plain_jpeg(content, size, scaled_decode) or _any_image(content, size)
    except UnidentifiedImageError:
        raise ValueError(
            f"{path} is damaged, or is none of {', '.join(_FORMATS)}. Convert or remove it."
        ) from None
    except Exception as error:  # Pillow's decoders raise many types
        reason = "there is not enough memory" if isinstance(error, MemoryError) else error
        raise ValueError(f"{path} cannot be decoded ({reason}). Replace or remove it.") from error
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _plain_jpeg(content: bytes, size: int, scaled: bool) -> tuple[Array, int | None] | None:
    """Unlike Pillow, simplejpeg reports damage inside a file, and it hardly holds the interpreter's lock."""
    import simplejpeg
    from PIL import Image, JpegImagePlugin

    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        if colours in ("CMYK", "YCCK") or height * width > MOST_PIXELS:
            return None
        # Scales of 6/8 and 7/8 decode more slowly than the whole picture does.
        needed = -(-size * EIGHTHS // min(height, width))
        scale = needed if scaled and needed < 6 else EIGHTHS
        rows, columns = -(-height * scale // EIGHTHS), -(-width * scale // EIGHTHS)
        least = {} if scale == EIGHTHS else {"min_height": rows, "min_width": columns}
        pixels = simplejpeg.decode_jpeg(content, **least)
    except ValueError as error:
        if content.startswith(b"\xff\xd8") and any(words in str(error).lower() for words in _LOST_DATA):
            raise
        return None  # another format, or one of the harmless oddities that cameras write
    orientation = None
    if b"Exif\0\0" in content:
        orientation = JpegImagePlugin.JpegImageFile(io.BytesIO(content)).getexif().get(_ORIENTATION)
    sides = rows, columns, size
    if not (
        scaled and pixels.shape == (rows, columns, 3) and LEAST_SIDE <= min(sides) <= max(sides) <= MOST_SIDE
    ):
        return _stretched(Image.fromarray(pixels), size), orientation
    result = np.empty((size + columns, size, 3), np.uint8)
    _resize()(result, pixels, *sides, height * scale, width * scale)
    return result[:size], orientation


def _any_image(content: bytes, size: int) -> tuple[Array, int | None]:
    from PIL import Image

    image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
    if image.width * image.height > MOST_PIXELS:  # many programs lift Pillow's own limit
        raise ValueError(f"it has {image.width} x {image.height} pixels, past the limit of {MOST_PIXELS:,}")
    image.load()
    orientation = image.getexif().get(_ORIENTATION)
    if image.mode[0] in "IF":  # Pillow's own conversion clips deep pixels to white
        values, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values leave the range from 0 to {white}")
        image = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return _stretched(image.convert("RGB"), size), orientation


def _stretched(image: "Image", size: int) -> Array:
    from PIL.Image import Resampling

    return np.asarray(image.resize((size, size), Resampling.BICUBIC))


@functools.cache
def _resize() -> Routine:
    """Pillow's resizing takes nearly as long as a scaled decode."""
    pixels, n = slot((ANY,), U8), integer(0)
    return Routine(resize, pixels, pixels, n, n, n, n, n)
