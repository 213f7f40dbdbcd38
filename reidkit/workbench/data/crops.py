"""Images that belong to no data set: those in a user's folder, whatever they are called, and those in memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from reidkit.errors import ReidkitError

from .contents import in_threads
from .decoding import FORMATS, MAX_PIXELS, as_rgb, read_image, resized, strictly
from .findings import some
from .folders import printable, walk

# A file with one of these endings is meant as an image, so failing to read it is an error.
IMAGE_ENDINGS = (
    ".jpg .jpeg .png .bmp .tif .tiff .webp .gif .ppm .pgm .pbm .jfif .jpe .heic .heif .hif .avif .jxl .jp2 .dng .cr2 "
    ".cr3 .nef .arw .psd .svg"
)
QUICK_PIXELS = 50_000_000  # about a second of decoding
ACCEPTED = "a file, a folder, a Pillow image, a uint8 array (H, W), (H, W, 3) or (N, H, W, 3), or a list of them"


@dataclass
class Crops:
    """The images under one folder."""

    folder: Path  # absolute
    paths: list[Path] = field(default_factory=list)  # in the order of Python's `sorted`
    area: int = 0  # pixels in all of them
    # What else the folder holds, each with the reason.
    ignored: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, path: Path) -> str:
        """Returns the path relative to the folder, with forward slashes."""
        return printable(path.relative_to(self.folder).as_posix())

    @property
    def names(self) -> list[str]:
        """The name of each image."""
        return list(map(self.name, self.paths))


def list_crops(
    folder: Path, role: str, apart: Mapping[Path, str] = {}, ours: Callable[[Path], set[Path]] = lambda _: set()
) -> Crops:
    """Lists every image at any depth, judged by its header.

    `apart` says why certain folders inside are left out, and `ours` gives the files in a folder
    that reidkit wrote.
    """
    if not folder.is_dir():
        found = "is a file" if folder.exists() else "does not exist"
        raise ReidkitError(f"Expected the {role} to be a folder of crops, but {printable(folder)} {found}.")
    crops = Crops(folder)
    for visit in walk(folder):
        left_out = visit.left_out | {child: apart[child.resolve()] for child in visit.below if child.resolve() in apart}
        visit.below[:] = [child for child in visit.below if child not in left_out]
        crops.ignored += [f"{printable(child)} ({reason})" for child, reason in left_out.items()]
        for path in sorted(set(map(visit.folder.joinpath, visit.files)) - ours(visit.folder)):
            _add(crops, path)
    if not crops.paths and not crops.faults:
        raise ReidkitError(f"The {role} folder {printable(folder)} holds no images ({', '.join(FORMATS)}).")
    crops.paths.sort()
    return crops


def check_readable(folders: list[Crops]) -> None:
    """Decodes everything, which costs little beside embedding it.

    A fault in a header is reported without waiting.
    """
    faults = [fault for crops in folders for fault in crops.faults]
    if not faults or sum(crops.area for crops in folders) <= QUICK_PIXELS:
        paths = [path for crops in folders for path in crops.paths]
        in_threads(lambda path: _decode(path, faults), paths, "Checking images")
    refuse_faults(faults)


def refuse_faults(faults: list[str]) -> None:
    """Raises an error that names the unreadable files, if there are any."""
    if faults:
        raise ReidkitError("Fix these files, or move them out of the folders:\n" + some(sorted(faults), 50, "\n"))


def _add(crops: Crops, path: Path) -> None:
    """Adds a file to the images, to what is ignored, or to the faults."""
    if path.exists() and not path.is_file():
        crops.ignored.append(f"{printable(path)} (not a plain file)")
        return
    try:
        with Image.open(path, formats=FORMATS) as image:
            area = image.width * image.height
        if area <= MAX_PIXELS:
            crops.paths.append(path)
            crops.area += area
            return
    except Exception as error:  # Pillow raises errors of many kinds, and `read_image` explains them
        if isinstance(error, Image.UnidentifiedImageError) and path.suffix.lower() not in IMAGE_ENDINGS.split():
            crops.ignored.append(f"{printable(path)} (not an image that can be read)")
            return
    _decode(path, crops.faults)


def _decode(path: Path, faults: list[str]) -> None:
    """Decodes an image, and adds to `faults` the reason if that fails."""
    try:
        read_image(path)
    except ReidkitError as error:
        faults.append(printable(error))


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
