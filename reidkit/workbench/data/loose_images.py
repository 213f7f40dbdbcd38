"""Ordinary images, which belong to no data set, as a network takes them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from reidkit.errors import ReidkitError
from reidkit.workbench.data.crops import list_crops, refuse_faults
from reidkit.workbench.data.decoding import as_rgb, read_image, resized, strictly

ACCEPTED = "a file, a folder, a Pillow image, a uint8 array (H, W), (H, W, 3) or (N, H, W, 3), or a list of them"


def as_pixels(images: object, size: tuple[int, int], red_only: bool = False) -> np.ndarray:
    """Decodes and resizes any images exactly as those of a data set are.

    Args:
        images: A path, a Pillow image, a uint8 array in RGB order, or a list of them, of any sizes.
            A folder stands for its images at any depth, in the order of Python's `sorted` on their
            `Path`s.
        size: The height and width (H, W) of the result.
        red_only: Whether to repeat the red channel three times, which simulates infrared.

    Returns:
        A uint8 array (N, H, W, 3).

    Example:
        test = rk.load_data("sysu", scale="smoke").test
        print(rk.data.as_pixels(test.root / test.paths[0], (128, 64)).shape)
    """
    arrays = [resized(image, size, red_only) for image in each_image(images)]
    if not arrays:
        raise ReidkitError(f"Expected at least one image: {ACCEPTED}.")
    return np.stack(arrays)


def each_image(images: object) -> Iterator[Image.Image]:
    """Decodes, one at a time, whatever `as_pixels` accepts."""
    if isinstance(images, str | os.PathLike):
        yield from map(read_image, _files(images))
    elif isinstance(images, PngImageFile | TiffImageFile) and images.tile and images.filename and not images.tell():
        # Pillow has not decoded it yet, and reads some of these wrongly.
        yield read_image(os.fsdecode(images.filename))
    elif isinstance(images, Image.Image):
        with strictly(getattr(images, "filename", "") or "A Pillow image"):
            rgb = as_rgb(images).image
        if 0 in rgb.size:
            raise ReidkitError(f"A Pillow image of {rgb.width} × {rgb.height} pixels is empty. Check its crop.")
        yield rgb
    elif isinstance(images, np.ndarray) and images.dtype.kind not in "UO" and images.ndim != 4:
        yield as_rgb(_from_array(images)).image
    elif isinstance(images, Iterable) and not (isinstance(images, Mapping | Set | bytes) or hasattr(images, "detach")):
        for image in images:
            yield from each_image(image)
    else:
        raise ReidkitError(f"Expected {ACCEPTED}. Found a {type(images).__name__}.")


def _files(given: str | os.PathLike) -> list[Path]:
    """Returns the file at this path, or the images under this folder."""
    path = Path(given).expanduser()
    if given == "" or not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise ReidkitError(f"There is no image or folder at {os.fspath(given)!r:.200}. Check the path.")
    if not path.is_dir():
        return [path]
    crops = list_crops(path.resolve(), "image")
    refuse_faults(crops.faults)
    return crops.paths


def _from_array(array: np.ndarray) -> Image.Image:
    """Returns the image in a uint8 array (H, W) or (H, W, C)."""
    if array.dtype != np.uint8 or not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ReidkitError(
            "Expected each array to be uint8, from 0 to 255, of shape (H, W) or (H, W, C) with 1, 3 or 4 channels "
            f"last. Found {array.dtype} of shape {array.shape}."
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
