"""The pictures in a user's folder, whatever they are called, and whether each can be read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from reidkit.errors import ReidkitError
from reidkit.workbench.data.contents import in_threads
from reidkit.workbench.data.decoding import FORMATS, MAX_PIXELS, read_image
from reidkit.workbench.data.folders import printable, walk
from reidkit.workbench.data.naming import is_image

# A file with one of these endings is meant as a picture, so failing to read it is an error.
OTHER_PICTURES = ".gif .ppm .pgm .pbm .jfif .jpe .heic .heif .hif .avif .jxl .jp2 .dng .cr2 .cr3 .nef .arw .psd .svg"
FAULTS_SHOWN = 50
QUICK_PIXELS = 50_000_000  # about a second of decoding


@dataclass
class Crops:
    folder: Path  # absolute
    paths: list[Path] = field(default_factory=list)  # in order of name
    area: int = 0  # pixels in all of them
    ignored: list[str] = field(default_factory=list)  # what else the folder holds, each with the reason
    faults: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, path: Path) -> str:
        """Relative to the folder, with forward slashes."""
        return printable(path.relative_to(self.folder).as_posix())

    @property
    def names(self) -> list[str]:
        return [self.name(path) for path in self.paths]


def list_crops(
    folder: Path, role: str, apart: Mapping[Path, str] = {}, ours: Callable[[Path], set[Path]] = lambda _: set()
) -> Crops:
    """Every picture at any depth, judged by its header.

    `apart` says why certain folders inside are left out, and `ours` gives the files in a folder that reidkit wrote.
    """
    if not folder.is_dir():
        found = "is a file" if folder.exists() else "does not exist"
        raise ReidkitError(f"Expected the {role} to be a folder of crops, but {printable(folder)} {found}.")
    crops = Crops(folder)
    for visit in walk(folder):
        left_out = visit.left_out | {child: apart[child.resolve()] for child in visit.below if child.resolve() in apart}
        visit.below[:] = [child for child in visit.below if child not in left_out]
        crops.ignored += [f"{printable(child)} ({reason})" for child, reason in left_out.items()]
        others = {*left_out, *visit.below, *ours(visit.folder)}
        for path in map(Path, visit.inside):
            if path not in others:
                _add(crops, path)
    if not crops.paths and not crops.faults:
        raise ReidkitError(f"The {role} folder {printable(folder)} holds no pictures ({', '.join(FORMATS)}).")
    crops.paths.sort(key=Path.as_posix)
    return crops


def _add(crops: Crops, path: Path) -> None:
    if path.exists() and not path.is_file():
        crops.ignored.append(f"{printable(path)} (not a plain file)")
    elif (area := _area(path)) and area <= MAX_PIXELS:
        crops.paths.append(path)
        crops.area += area
    elif area is None and not is_image(f"x{path.suffix}") and path.suffix.lower() not in OTHER_PICTURES.split():
        crops.ignored.append(f"{printable(path)} (not a picture that can be read)")
    elif area is None and path.suffix.lower() in (".heic", ".heif"):
        crops.faults.append(f"{printable(path)} is in the HEIC format, which cannot be read. Save it as JPEG or PNG.")
    else:
        crops.faults.append(_fault(path) or f"{printable(path)} changed while it was being read.")


def _area(path: Path) -> int | None:
    """Pixels, by the header alone. None for a file in no known format, and 0 for one that cannot be opened."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            return image.width * image.height
    except Image.UnidentifiedImageError:
        return None
    except Exception:  # read_image will say why
        return 0


def _fault(path: Path) -> str | None:
    try:
        read_image(path)
    except ReidkitError as error:
        return printable(error)
    return None


def check_readable(folders: Sequence[Crops]) -> None:
    """Decodes everything, which costs little beside embedding it. A fault in a header is reported without waiting."""
    faults = [fault for crops in folders for fault in crops.faults]

    def decode(path: Path) -> None:
        if fault := _fault(path):
            faults.append(fault)

    if not faults or sum(crops.area for crops in folders) <= QUICK_PIXELS:
        in_threads(decode, [path for crops in folders for path in crops.paths], "Checking pictures")
    refuse_faults(faults)


def refuse_faults(faults: list[str]) -> None:
    if named := sorted(set(faults)):
        more = [f"And {len(named) - FAULTS_SHOWN:,} more."] if len(named) > FAULTS_SHOWN else []
        headline = "Nothing was embedded. Mend these files, or move them out of the folders:"
        raise ReidkitError("\n".join([headline, *named[:FAULTS_SHOWN], *more]))
