"""The images in a user's folder, whatever they are called, and whether each can be read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from reidkit.errors import ReidkitError
from reidkit.workbench.data.contents import in_threads
from reidkit.workbench.data.decoding import FORMATS, MAX_PIXELS, read_image
from reidkit.workbench.data.findings import some
from reidkit.workbench.data.folders import printable, walk

# A file with one of these endings is meant as an image, so failing to read it is an error.
IMAGE_ENDINGS = (
    ".jpg .jpeg .png .bmp .tif .tiff .webp .gif .ppm .pgm .pbm .jfif .jpe .heic .heif .hif .avif .jxl .jp2 .dng .cr2 "
    ".cr3 .nef .arw .psd .svg"
)
QUICK_PIXELS = 50_000_000  # about a second of decoding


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
