"""The rows of a CSV file of path, person, camera, modality and optionally split, as spreadsheets save it."""

import csv
import hashlib
import io
import re
import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.data.folders import read_text

REQUIRED = ("path", "person", "camera", "modality")
MODALITIES = dict.fromkeys(("visible", "vis", "rgb", "colour", "color"), False) | dict.fromkeys(
    ("infrared", "ir", "nir", "thermal"), True
)
SPLITS = ("train", "test", "query", "gallery")
MAX_MEGABYTES = 100
FIRST_NAMED = 10**12  # the numbers made from names start here, above any that is taken as written
_NO_LABEL = re.compile(r"-1|#?n/a|null|none|unknown|[-?]|#\S+[!?]|(?-i:NA|NaN|nan)", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    path: str
    person: str
    camera: str
    infrared: bool
    split: str  # "" without that column


def read_rows(file: Path) -> tuple[list[Row], list[str]]:
    """The rows that make sense, and what is wrong with the others."""
    header, records = below_header(file, REQUIRED, optional=("split",))
    rows, problems = [], []
    for line, cells in records:
        try:
            rows.append(_row(line, header, cells))
        except ReidkitError as error:
            problems.append(f"Line {line}: {error}")
    if not rows and not problems:
        raise ReidkitError(f"{file} has a header and no rows. Add one row for each image.")
    return rows, problems


def number(text: str) -> int:
    """A person's or camera's number, from its text alone, so that no edit of other rows can change it.

    007, 7 and 7.0 agree, because spreadsheets turn one into another. Case is ignored too.
    """
    if whole := re.fullmatch(r"0*(\d{1,12})([.,]0+)?", text):
        return int(whole[1])
    plain = unicodedata.normalize("NFKC", text).casefold()
    return FIRST_NAMED + int(hashlib.sha256(plain.encode()).hexdigest()[:12], 16)


def below_header(
    file: Path, required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header, and the filled rows under it with their line numbers.

    The header is the first row with the required names, and the separator is the one that reveals it.
    """
    if file.is_file() and file.stat().st_size > MAX_MEGABYTES * 10**6:
        raise ReidkitError(f"{file} is larger than {MAX_MEGABYTES} MB. List fewer rows.")
    text = read_text(file)
    nearest: list[str] = []
    for separator in ",;\t|":
        records = _records(file, text, separator)
        for _, (line, cells) in zip(range(20), records, strict=False):
            header = [cell.lower() for cell in cells]
            if set(required) <= set(header):
                if repeated := [name for name in (*required, *optional) if header.count(name) > 1]:
                    raise ReidkitError(f"Line {line} of {file} has two columns called {repeated[0]!r}. Keep one.")
                for name in set(optional) - set(header):
                    if near := get_close_matches(name, header, 1, cutoff=0.8):
                        raise ReidkitError(f"Line {line} of {file} has a column {near[0]!r}. Did you mean {name!r}?")
                # Joined files repeat their header.
                return header, ((n, row) for n, row in records if any(row) and [c.lower() for c in row] != header)
            nearest = max(nearest, header, key=lambda names: (len({*required} & {*names}), bool(names)))
    missing = [name for name in required if name not in nearest]
    raise ReidkitError(
        f"{file} needs a header row with {' and optionally '.join([', '.join(required), *optional])}. "
        f"The nearest row, {', '.join(nearest)[:200]!r}, lacks {', '.join(missing)}."
    )


def _records(file: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ReidkitError(f"Line {line} of {file} is not CSV ({error}). Look for an unclosed quote.") from error


def _row(line: int, header: list[str], cells: list[str]) -> Row:
    if any(cells[len(header) :]):
        raise ReidkitError(f"{len(cells)} cells under {len(header)} headings. Quote any cell with a separator in it.")
    if any("\n" in cell and re.search(r"\.(jpe?g|png|bmp|tiff?|webp)\b", cell, re.IGNORECASE) for cell in cells):
        raise ReidkitError("a quote opens here and takes in the rows below. Close it or remove it.")
    values = dict(zip(header, cells, strict=False))
    if empty := [name for name in (*REQUIRED, "split") if name in header and not values.get(name)]:
        raise ReidkitError(f"no {' or '.join(empty)}. Fill it in, or delete the row.")
    modality, split = values["modality"].lower(), values.get("split", "").lower()
    if modality not in MODALITIES:
        raise unknown("modality", values["modality"], MODALITIES)
    if split and split not in SPLITS:
        raise unknown("split", values["split"], SPLITS)
    for column in ("person", "camera"):
        if _NO_LABEL.fullmatch(label := values[column]):
            raise ReidkitError(f"{column} {label!r} looks like a missing label. Name the {column}, or delete the row.")
        if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", label):
            raise ReidkitError(f"{column} {label!r} was rounded by a spreadsheet. Format that column as text.")
    path = PurePosixPath(values["path"].replace("\\", "/")).as_posix()
    return Row(line, path, values["person"], values["camera"], MODALITIES[modality], split)
