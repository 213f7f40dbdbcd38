"""From an image file to pixels. Everything that decides a pixel's value is here or in `thermal`."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin

from reidkit.errors import ReidkitError

from .thermal import stretched

MAX_PIXELS = 25_000_000
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
_PLANES = "its values are stored in separate planes, which Pillow cannot read at this depth"

# Pillow can unpack float64 grey, NumPy's default type, but its table of TIFF types leaves it out.
for _order, _raw_mode in ((TiffImagePlugin.II, "F;64F"), (TiffImagePlugin.MM, "F;64BF")):
    TiffImagePlugin.OPEN_INFO.setdefault((_order, 1, (3,), 1, (64,), ()), ("F", _raw_mode))

_flag_lock = threading.Lock()


class Decoded(NamedTuple):
    """An image, and whether it took more than a plain reading of its file."""

    image: Image.Image
    restored: bool  # if so, its pixels go into a run's key beside the file's bytes


def read_image(path: str | Path) -> Image.Image:
    """Reads an image as a person sees it: upright, in 8-bit RGB, and with anything transparent shown on white.

    Args:
        path: A JPEG, PNG, BMP, TIFF, WebP, GIF or PPM file. Grey values of more than 8 bits are
            stretched.

    Returns:
        A Pillow image at the file's own size.
    """
    return decode(path).image


def prepare(path: str | Path, size: tuple[int, int], red_only: bool = False) -> np.ndarray:
    """Reads an image file as uint8 (H, W, 3) for `size` = (H, W).

    `red_only` repeats red, to simulate infrared.
    """
    return resized(read_image(path), size, red_only)


def resized(image: Image.Image, size: tuple[int, int], red_only: bool) -> np.ndarray:
    """Resizes an RGB image with the Lanczos filter, to uint8 (H, W, 3)."""
    array = np.array(image.resize(size[::-1], Image.Resampling.LANCZOS))
    return array[:, :, [0, 0, 0]] if red_only else array


def decode(path: str | Path) -> Decoded:
    """Decodes a file, working round the kinds of TIFF and PNG that Pillow reads wrongly."""
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that has a
    # quarter-turn tag.
    with strictly(path), Path(path).open("rb") as file, Image.open(file, formats=FORMATS) as stored:
        if stored.width * stored.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        raw_mode = _raw_mode_of(stored)
        tags: Any = getattr(stored, "tag_v2", {})
        in_planes = tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2
        white_is_zero = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0
        compressed = getattr(stored, "use_load_libtiff", False)
        # Pillow then takes each plane to hold plain values of its usual depth.
        if in_planes and not compressed:
            usual_bits = 32 if stored.mode in "IF" and tags.prefix == b"II" else 8
            if white_is_zero or tags[TiffImagePlugin.BITSPERSAMPLE][0] != usual_bits:
                raise ValueError(_PLANES)
        if re.fullmatch(r"(RGB[AX]?|LA);16[BLN]", raw_mode):
            grey = _deep_grey(path, stored, raw_mode)
            if grey and in_planes:
                raise ValueError(_PLANES)
            if grey:
                return Decoded(grey, True)
        swapped = compressed and bool(re.fullmatch(r"[FI];\d+B[FS]", raw_mode))
        if swapped:
            # Libtiff has put the bytes in order already.
            _unpack_as(stored, raw_mode.replace("B", "N"))
        image, restored = as_rgb(stored)
        # Pillow inverts only 8 bits or fewer.
        if white_is_zero and stored.mode.startswith(("I", "F")):
            return Decoded(ImageOps.invert(image), True)
        return Decoded(image, restored or swapped)


def as_rgb(stored: Image.Image) -> Decoded:
    """Turns a Pillow image upright, stretches it if it is deep grey, and shows what is transparent on white."""
    image = ImageOps.exif_transpose(stored)
    has_fill = False
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, dtype=np.float64)
        opaque = values != image.info.get("transparency", np.nan)
        if not opaque.all():
            return Decoded(_stretched_on_white(values, 255 * opaque), True)
        grey, has_fill = stretched(values)
        image = Image.fromarray(grey)
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return Decoded(image.convert("RGB"), has_fill)


@contextmanager
def strictly(name: object) -> Iterator[None]:
    """Makes damage in the image `name` an error, even where other code has told Pillow to accept truncated files."""
    try:
        with ExitStack() as stack:
            stack.enter_context(_flag_lock)
            if ImageFile.LOAD_TRUNCATED_IMAGES:  # threads then take turns, since they share this flag
                stack.callback(setattr, ImageFile, "LOAD_TRUNCATED_IMAGES", True)
                ImageFile.LOAD_TRUNCATED_IMAGES = False
            else:
                stack.close()
            yield
    except Image.DecompressionBombError as error:
        raise ReidkitError(f"{name} has more than {MAX_PIXELS:,} pixels. Crop it to one person.") from error
    except Exception as error:  # Pillow's decoders raise many kinds of error on damaged files
        raise ReidkitError(
            f"{name} cannot be read as an image ({error}). Replace it with a sound JPEG, PNG, BMP, TIFF or WebP file. "
            "HEIC must be converted, and a TIFF with float16 or several deep channels saved as one channel of float32."
        ) from error


def _deep_grey(path: str | Path, stored: Image.Image, raw_mode: str) -> Image.Image | None:
    """Returns a 16-bit grey image that was saved in several channels, stretched, or None if it is in colour.

    Pillow keeps only the upper byte of such values. Unpacking the file in the other byte order
    gives the lower one.
    """
    upper = np.asarray(ImageOps.exif_transpose(stored).convert("RGBA"))
    if (upper[..., :3] != upper[..., :1]).any():
        return None
    other = "L" if raw_mode[-1] == "B" or (raw_mode[-1] == "N" and sys.byteorder == "big") else "B"
    with Image.open(path, formats=FORMATS) as again:
        _unpack_as(again, "RGBA" if raw_mode.startswith("LA") else raw_mode[:-1] + other)
        lower = np.asarray(ImageOps.exif_transpose(again))
    return _stretched_on_white(256.0 * upper[..., 1] + lower[..., 1], upper[..., 3])


def _stretched_on_white(values: np.ndarray, alpha: np.ndarray) -> Image.Image:
    """Stretches the deep grey values (H, W) that can be seen, and lays them on white by `alpha`, from 0 to 255."""
    grey, _ = stretched(np.where(alpha, values, np.nan))
    return as_rgb(Image.fromarray(np.dstack([grey, alpha]).astype(np.uint8))).image


def _raw_mode_of(stored: ImageFile.ImageFile) -> str:
    """Returns Pillow's name for how a PNG or TIFF file stores a pixel, such as "RGB;16B"."""
    arguments = stored.tile[0].args if stored.format in ("PNG", "TIFF") else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _unpack_as(stored: ImageFile.ImageFile, raw_mode: str) -> None:
    """Makes Pillow unpack the file's bytes in another raw mode."""
    stored.tile = [
        tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
        for tile in stored.tile
    ]
