"""The labels of a user's own images, from the rows of a CSV file or from the names of folders."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from reidkit.errors import ReidkitError, check_known

from .crops import list_crops, refuse_faults
from .spreadsheet import Record, below_header, row_values

REQUIRED = ("path", "person", "camera", "modality")
ALIASES = {
    "path": ("img_path", "image_path", "file_path", "filepath", "filename", "file_name", "file", "image"),
    "person": ("pid", "person_id", "identity"),
    "camera": ("camid", "cam_id", "camera_id", "cam"),
}
MODALITIES = dict.fromkeys(("visible", "vis", "rgb", "colour", "color"), False)  # true for infrared
MODALITIES |= dict.fromkeys(("infrared", "ir", "nir", "thermal"), True)
SPLITS = ("train", "test", "query", "gallery")
FIRST_NAMED = 10**12  # the numbers made from names start here, above any that is taken as written
Names = str | Iterable[str]

_NO_LABEL = re.compile(r"-1|#?n/a|null|none|unknown|[-?]|#\S+[!?]|(?-i:NA|NaN|nan)", re.IGNORECASE)
# Words, in a heading or in every cell of a column, which show that the column says what a row is
# for.
_QUERY_WORDS = re.compile(r"(?<![a-z])(is)?(query|gallery|probe)(?![a-z])")
_SPLIT_WORDS = re.compile(
    r"(?<![a-z])(is)?(query|gallery|probe|(train|test)(ing)?|val(id|idation)?|split|subset|partition|fold)(?![a-z])"
)


class Row(NamedTuple):
    """One image of an own set."""

    line: int  # 0 in a folder of identities
    path: str
    person: str
    camera: str
    infrared: bool
    split: str  # "" if none is given


def number(text: str) -> int:
    """Returns an identity's or a camera's number, from its text alone, so that no edit of other rows can change it.

    007, 7 and 7.0 agree, because spreadsheets turn one into another. Letter case is ignored too.
    """
    whole = re.fullmatch(r"0*(\d{1,12})([.,]0+)?", text)
    if whole:
        return int(whole[1])
    plain = unicodedata.normalize("NFKC", text).casefold()
    return FIRST_NAMED + int(hashlib.sha256(plain.encode(errors="surrogateescape")).hexdigest()[:12], 16)


def csv_rows(file: Path, problems: list[str]) -> list[Row]:
    """Returns the rows that make sense, and adds to `problems` what is wrong with the others."""
    header, records = below_header(file, REQUIRED, ("split",), ALIASES)
    if not records:
        raise ReidkitError(f"{file} has a header and no rows. Add one row for each image.")
    header = _with_split_column(header, records)
    rows = []
    for line, cells in records:
        try:
            values = row_values(header, cells, (*REQUIRED, "split"))
            modality = values["modality"].lower()
            split = values.get("split", "").lower()
            check_known("modality", modality, among=MODALITIES)
            if split:
                check_known("split", split, among=SPLITS)
            path = PurePosixPath(values["path"].replace("\\", "/")).as_posix()
            person = _checked_label(values["person"], "person")
            camera = _checked_label(values["camera"], "camera")
            rows.append(Row(line, path, person, camera, MODALITIES[modality], split))
        except ReidkitError as error:
            problems.append(f"Line {line}: {error}")
    return rows


def folder_rows(root: Path, visible: Names, infrared: Names) -> list[Row]:
    """Labels each image under `root` by the folders that it lies in, which may be nested in any order.

    A folder that is named in `visible` or `infrared`, or after a modality, gives the modality and
    the camera. One that is named after a split gives the split. Exactly one other folder must
    remain, and it is the identity.
    """
    named = dict.fromkeys(_folder_names(visible), False)
    for name in _folder_names(infrared):
        if name in named:
            raise ReidkitError(f"The folder {name!r} cannot be both visible and infrared. Name it once.")
        named[name] = True
    is_infrared = MODALITIES | named
    crops = list_crops(root, "own set")
    refuse_faults(crops.faults)
    rows = []
    for file in crops.paths:
        path = file.relative_to(root)
        folders = path.parent.parts
        cameras = [folder for folder in folders if folder.lower() in is_infrared]
        splits = [folder for folder in folders if folder.lower() in SPLITS]
        people = set(folders).difference(cameras, splits)
        modalities = {is_infrared[camera.lower()] for camera in cameras}
        if len(people) != 1 or len(modalities) != 1:
            raise ReidkitError(
                "Expected each image to lie in one folder for its identity and one for its camera, as in "
                f"day/Ana/1.jpg or Ana/day/1.jpg, but found {crops.name(file)}. Name the cameras' folders, as in "
                "load_data(folder, visible=['day'], infrared=['night']). For a benchmark, use load_data(name, folder)."
            )
        person = _checked_label(people.pop(), "person")
        split = splits[-1].lower() if splits else ""
        rows.append(Row(0, path.as_posix(), person, "/".join(cameras), modalities.pop(), split))
    return rows


def _folder_names(names: Names) -> list[str]:
    """Returns the last part of each path, in lower case."""
    if isinstance(names, str | Path):
        names = [names]
    return [Path(str(name)).name.lower() for name in names]


def _with_split_column(header: list[str], records: list[Record]) -> list[str]:
    """Returns the header with the column that holds the split called "split", whatever the file calls it.

    Any other column that seems to say what a row is for is refused, since ignoring it would change
    the scores.
    """
    columns = zip(header, zip_longest(*(cells for _, cells in records), fillvalue=""), strict=False)
    values = {heading: set(map(str.lower, column)) - {""} for heading, column in columns}
    unused = [heading for heading in values if heading not in (*REQUIRED, "split")]
    for heading in unused:
        if "split" not in values and values[heading] and values[heading] <= set(SPLITS):
            header[header.index(heading)] = "split"
            values["split"] = values[heading]
    words = _QUERY_WORDS if "split" in values else _SPLIT_WORDS
    for heading in unused:
        says_role = words.search(heading.lower()) or any(map(words.fullmatch, values[heading]))
        if says_role and "query" not in values.get("split", ()):
            raise ReidkitError(
                f"The column {heading!r} seems to say what each row is for, but cannot be used as it is. Give one "
                "column called split, with train and test, or train, query and gallery. Then delete this column."
            )
    return header


def _checked_label(label: str, column: str) -> str:
    """Returns the name of an identity or a camera, unless it is a placeholder or a spreadsheet has rounded it."""
    if _NO_LABEL.fullmatch(label):
        raise ReidkitError(f"{column} {label!r} looks like a missing label. Name the {column}, or leave it out.")
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", label):
        raise ReidkitError(f"{column} {label!r} was rounded by a spreadsheet. Format that column as text.")
    return label
