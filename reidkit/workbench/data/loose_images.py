"""Ordinary images, which belong to no data set, as a network takes them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path

import numpy as np
from PIL import Image

from reidkit.errors import ReidkitError
from reidkit.workbench.data.crops import list_crops, refuse_faults
from reidkit.workbench.data.decoding import as_rgb, read_image, resized, strictly

ACCEPTED = "a file, a folder, a Pillow image, a uint8 array (H, W), (H, W, 3) or (N, H, W, 3), or a list of them"


def as_pixels(images: object, size: tuple[int, int], red_only: bool = False) -> np.ndarray:
    """uint8 (N, H, W, 3) for `size` = (H, W), exactly as `prepare` makes them from files.

    `images` is a path, a Pillow image, a uint8 array in RGB order, or a list of them, of any sizes. A folder stands
    for its pictures at any depth, sorted by path.
    """
    arrays = [resized(picture, size, red_only) for picture in pictures(images)]
    if not arrays:
        raise ReidkitError(f"Expected at least one image: {ACCEPTED}.")
    return np.stack(arrays)


def pictures(images: object) -> Iterator[Image.Image]:
    if isinstance(images, str | os.PathLike):
        yield from map(read_image, _files(images))
    elif isinstance(images, Image.Image):
        with strictly(getattr(images, "filename", "") or "A Pillow image"):
            picture = as_rgb(images).image
        if not picture.width * picture.height:
            raise ReidkitError(f"A Pillow image of {picture.width} × {picture.height} pixels is empty. Check its crop.")
        yield picture
    elif isinstance(images, np.ndarray) and images.dtype.kind not in "UO" and images.ndim != 4:
        yield as_rgb(_from_array(images)).image
    elif isinstance(images, Iterable) and not (isinstance(images, Mapping | Set | bytes) or hasattr(images, "detach")):
        for image in images:
            yield from pictures(image)
    else:
        raise ReidkitError(f"Expected {ACCEPTED}. Found a {type(images).__name__}.")


def _files(given: str | os.PathLike[str]) -> list[Path]:
    path = Path(given).expanduser()
    if given == "" or not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise ReidkitError(f"There is no image or folder at {os.fspath(given)!r:.200}. Check the path.")
    if not path.is_dir():
        return [path]
    crops = list_crops(path.resolve(), "image")
    refuse_faults(crops.faults)
    return crops.paths


def _from_array(array: np.ndarray) -> Image.Image:
    if array.dtype != np.uint8 or not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ReidkitError(
            "Expected each array to be uint8, from 0 to 255, of shape (H, W) or (H, W, C) with 1, 3 or 4 channels "
            f"last. Found {array.dtype} of shape {array.shape}."
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
