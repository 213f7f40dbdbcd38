"""From an image file to pixels. Everything that decides a pixel's value is here or in `thermal`."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin

from reidkit.errors import ReidkitError
from reidkit.workbench.data.thermal import stretched

MAX_PIXELS = 25_000_000
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")

# Pillow can unpack float64 grey, NumPy's default type, but its table of TIFF types leaves it out.
for _order, _raw_mode in ((TiffImagePlugin.II, "F;64F"), (TiffImagePlugin.MM, "F;64BF")):
    TiffImagePlugin.OPEN_INFO.setdefault((_order, 1, (3,), 1, (64,), ()), ("F", _raw_mode))

_flags_found: list[bool] = []  # one for each thread that is decoding
_flags_lock = Lock()


class Decoded(NamedTuple):
    image: Image.Image
    restored: bool  # whether a plain reading and stretch would have lost a thermal image's contrast


def read_image(path: str | Path) -> Image.Image:
    """The picture as a person sees it: upright, 8-bit RGB, with anything transparent shown on white."""
    return decode(path).image


def prepare(path: str | Path, size: tuple[int, int], red_only: bool = False) -> np.ndarray:
    """uint8 (H, W, 3) for `size` = (H, W), by Lanczos resizing. `red_only` repeats red, to simulate infrared."""
    return resized(read_image(path), size, red_only)


def resized(image: Image.Image, size: tuple[int, int], red_only: bool) -> np.ndarray:
    height, width = size
    array = np.array(image.resize((width, height), Image.Resampling.LANCZOS))
    return array[:, :, [0, 0, 0]] if red_only else array


def decode(path: str | Path) -> Decoded:
    with strictly(path), Image.open(path, formats=FORMATS) as stored:
        if stored.width * stored.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        raw_mode = _raw_mode_of(stored)
        if re.fullmatch(r"[FI];\d+B[FS]", raw_mode) and stored.tile[0].codec_name == "libtiff":
            _unpack_as(stored, raw_mode.replace("B", "N"))  # libtiff has put the bytes in order already
            return Decoded(as_rgb(stored).image, True)
        if re.fullmatch(r"(RGB[AX]?|LA);16[BLN]", raw_mode) and (grey := _deep_grey(path, stored, raw_mode)):
            return Decoded(as_rgb(grey).image, True)
        return as_rgb(stored)


def as_rgb(stored: Image.Image) -> Decoded:
    image, has_fill = ImageOps.exif_transpose(stored), False
    if image.mode.startswith(("I", "F")):
        grey, has_fill = stretched(np.asarray(image, dtype=np.float64))
        image = Image.fromarray(grey)
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return Decoded(image.convert("RGB"), has_fill)


@contextmanager
def strictly(name: object) -> Iterator[None]:
    """Damage in the image `name` is an error, even where other code has told Pillow to accept truncated files."""
    with _flags_lock:
        _flags_found.append(ImageFile.LOAD_TRUNCATED_IMAGES)
        ImageFile.LOAD_TRUNCATED_IMAGES = False
    try:
        yield
    except Image.DecompressionBombError as error:
        raise ReidkitError(f"{name} has more than {MAX_PIXELS:,} pixels. Crop it to one person.") from error
    except Exception as error:  # Pillow's decoders raise many kinds of error on damaged files
        is_odd_tiff = isinstance(error, Image.UnidentifiedImageError) and str(name).lower().endswith((".tif", ".tiff"))
        advice = ", or if it holds float16 or several float channels, save it as one of float32" * is_odd_tiff
        raise ReidkitError(
            f"{name} cannot be read as an image ({error}). Replace it with a sound copy{advice}."
        ) from error
    finally:
        with _flags_lock:
            ImageFile.LOAD_TRUNCATED_IMAGES = _flags_found.pop()


def _deep_grey(path: str | Path, stored: Image.Image, raw_mode: str) -> Image.Image | None:
    """A 16-bit grey picture that was saved in several channels, or None if it is in colour.

    Pillow keeps only the upper byte of such values. Unpacking the file in the other byte order gives the lower one.
    """
    upper = np.asarray(ImageOps.exif_transpose(stored).convert("RGBA"))
    if (upper[..., :3] != upper[..., :1]).any():
        return None
    other = "L" if raw_mode[-1] == "B" or (raw_mode[-1] == "N" and sys.byteorder == "big") else "B"
    with Image.open(path, formats=FORMATS) as again:
        _unpack_as(again, "RGBA" if raw_mode.startswith("LA") else raw_mode[:-1] + other)
        lower = np.asarray(ImageOps.exif_transpose(again))
    return Image.fromarray(np.where(upper[..., 3], 256.0 * upper[..., 1] + lower[..., 1], np.nan).astype(np.float32))


def _raw_mode_of(stored: ImageFile.ImageFile) -> str:
    """Pillow's name for how a PNG or TIFF file stores a pixel, such as "RGB;16B"."""
    arguments = stored.tile[0].args if stored.format in ("PNG", "TIFF") else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _unpack_as(stored: ImageFile.ImageFile, raw_mode: str) -> None:
    stored.tile = [
        tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
        for tile in stored.tile
    ]
