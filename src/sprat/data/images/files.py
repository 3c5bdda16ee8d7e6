"""One image file as upright RGB bytes."""

import functools
import importlib.util
import io
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.compiler import ANY, U8, Routine, integer, slot
from sprat.data.images.resize import EIGHTHS, LEAST_SIDE, MOST_SIDE, resize
from sprat.files import reading

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS = 250_000_000  # Pillow, which decodes all but plain JPEGs, has a lower limit of its own
HAS_SIMPLEJPEG = importlib.util.find_spec("simplejpeg") is not None  # it has no wheel for the newest Python

# Only formats that Pillow decodes itself: for some others it would start a program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_ORIENTATION = 0x0112
_LOST_DATA = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")  # libjpeg's words


class _Scaled(NamedTuple):
    pixels: Array
    height: int  # in the file
    width: int
    eighths: int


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
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels


def _plain_jpeg(content: bytes, size: int, scaled: bool) -> tuple[Array, int | None] | None:
    from PIL import Image, JpegImagePlugin

    decoded = (_by_simplejpeg if HAS_SIMPLEJPEG else _by_pillow)(content, size if scaled else None)
    if decoded is None:
        return None
    pixels, height, width, eighths = decoded
    orientation = None
    if b"Exif\0\0" in content:
        orientation = JpegImagePlugin.JpegImageFile(io.BytesIO(content)).getexif().get(_ORIENTATION)
    rows, columns = _scaled(height, eighths), _scaled(width, eighths)
    suits_kernel = all(LEAST_SIDE <= side <= MOST_SIDE for side in (rows, columns, size))
    if not (scaled and suits_kernel and pixels.shape == (rows, columns, 3)):
        return _stretched(Image.fromarray(pixels), size), orientation
    result = np.empty((size + columns, size, 3), np.uint8)
    _resize()(result, pixels, rows, columns, size, height * eighths, width * eighths)
    return result[:size], orientation


def _by_simplejpeg(content: bytes, size: int | None) -> _Scaled | None:
    """Unlike Pillow, simplejpeg reports damage inside a file, and it hardly holds the interpreter's lock."""
    import simplejpeg

    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        if colours in ("CMYK", "YCCK") or height * width > MOST_PIXELS:
            return None
        # Scales of 6/8 and 7/8 decode more slowly than the whole picture does.
        eighths = _least_scale((1, 2, 3, 4, 5), min(height, width), size)
        least = {"min_height": _scaled(height, eighths), "min_width": _scaled(width, eighths)}
        pixels = simplejpeg.decode_jpeg(content, **least if eighths < EIGHTHS else {})
    except ValueError as error:
        if content.startswith(b"\xff\xd8") and any(words in str(error).lower() for words in _LOST_DATA):
            raise
        return None  # another format, or one of the harmless oddities that cameras write
    return _Scaled(pixels, height, width, eighths)


def _by_pillow(content: bytes, size: int | None) -> _Scaled | None:
    from PIL import JpegImagePlugin

    try:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
    except SyntaxError:  # another format
        return None
    width, height = image.size
    if image.mode == "CMYK" or height * width > MOST_PIXELS:
        return None
    eighths = _least_scale((1, 2, 4), min(height, width), size)
    image.draft(None, (width * eighths // EIGHTHS, height * eighths // EIGHTHS))
    return _Scaled(np.asarray(image.convert("RGB")), height, width, eighths)


def _least_scale(choices: tuple[int, ...], side: int, size: int | None) -> int:
    """The fewest eighths of `side` that are still `size`."""
    return next((eighths for eighths in choices if size and side * eighths >= size * EIGHTHS), EIGHTHS)


def _scaled(side: int, eighths: int) -> int:
    return -(-side * eighths // EIGHTHS)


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
