"""From an image file to pixels. Everything that decides a pixel's value is here, and is part of every run's key."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from reidkit.errors import ReidkitError

MAX_PIXELS = 25_000_000
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")


def read_image(path: str | Path) -> Image.Image:
    """The picture as a person sees it: upright, 8-bit RGB, with anything transparent shown on white."""
    try:
        with Image.open(path, formats=FORMATS) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return _as_rgb(ImageOps.exif_transpose(stored))
    except Image.DecompressionBombError as error:
        raise ReidkitError(f"{path} has more than {MAX_PIXELS:,} pixels. Crop it to one person.") from error
    except Exception as error:  # Pillow's decoders raise many kinds of error on damaged files
        raise ReidkitError(f"{path} cannot be read as an image ({error}). Replace it with a sound copy.") from error


def prepare(path: str | Path, size: tuple[int, int], red_only: bool = False) -> np.ndarray:
    """uint8 (H, W, 3) for `size` = (H, W), by Lanczos resizing. `red_only` repeats red, to simulate infrared."""
    height, width = size
    resized = np.array(read_image(path).resize((width, height), Image.Resampling.LANCZOS))
    return resized[:, :, [0, 0, 0]] if red_only else resized


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_stretched(np.asarray(image, dtype=np.float64)))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _stretched(values: np.ndarray) -> np.ndarray:
    """Spread a thermal sensor's narrow band over 0 to 255. Percentiles keep a dead or hot pixel from setting it."""
    low, high = np.percentile(values[np.isfinite(values)], (0.5, 99.5))
    return np.nan_to_num((values - low) * 255 / (high - low or 1)).clip(0, 255).round().astype(np.uint8)
