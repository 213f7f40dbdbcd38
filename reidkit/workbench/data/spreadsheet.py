"""Reading a CSV file as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from reidkit.errors import ReidkitError

from .folders import read_text
from .paths import EXTENSION

MAX_MEGABYTES = 100
Headings = tuple[str, ...]
Record = tuple[int, list[str]]  # a line number, and the cells of the row that starts there


def below_header(
    file: Path, required: Headings, optional: Headings = (), aliases: Mapping[str, Headings] = {}
) -> tuple[list[str], list[Record]]:
    """Returns the headings and the filled rows under them.

    Known headings are in lower case, and others as written.

    The header is the first row with the required names, and the separator is the one that reveals
    it. `aliases` gives the other usual headings of a column, which are used where the file lacks
    its own name.
    """
    if file.is_file() and file.stat().st_size > MAX_MEGABYTES * 10**6:
        raise ReidkitError(f"{file} is larger than {MAX_MEGABYTES} MB. List fewer rows.")
    text = read_text(file)
    nearest: list[str] = []
    for separator in ",;\t|":
        records = _records(file, text, separator)
        for line, cells in islice(records, 20):
            header = _headings(cells, required + optional, aliases)
            if set(required) <= set(header):
                _check_header(header, required + optional, f"Line {line} of {file}")
                # Files that were joined together repeat their header.
                again = str(cells).lower()
                return header, [(line, row) for line, row in records if any(row) and str(row).lower() != again]
            nearest = max(nearest, header, key=lambda names: (len({*required} & {*names}), bool(names)))
    missing = [name for name in required if name not in nearest]
    raise ReidkitError(
        f"{file} needs a header row with {' and optionally '.join([', '.join(required), *optional])}. "
        f"The nearest row, {', '.join(nearest)[:200]!r}, lacks {', '.join(missing)}."
    )


def row_values(header: list[str], cells: list[str], columns: Headings) -> dict[str, str]:
    """Returns a row's cells by heading. Each of `columns` that the header has must be filled."""
    if any(cells[len(header) :]):
        raise ReidkitError(f"{len(cells)} cells under {len(header)} headings. Quote any cell with a separator in it.")
    if any("\n" in cell and re.search(rf"(?i){EXTENSION}\b", cell) for cell in cells):
        raise ReidkitError("a quote opens here and takes in the rows below. Close it or remove it.")
    values = dict(zip(header, cells, strict=False))
    for name in columns:
        if name in header and not values.get(name):
            raise ReidkitError(f"no {name} is given. Fill it in, or delete the row.")
    return values


def _headings(cells: list[str], names: Headings, aliases: Mapping[str, Headings]) -> list[str]:
    """Spells the known `names` in one way, and replaces each alias.

    Spaces and hyphens in an alias count as "_".
    """
    header = [cell.lower() if cell.lower() in names else cell for cell in cells]
    for name, others in aliases.items():
        if name not in header:
            header = [name if re.sub("[ -]", "_", heading.lower()) in others else heading for heading in header]
    return header


def _check_header(header: list[str], names: Headings, where: str) -> None:
    """Refuses a header that has one of the names twice, or that seems to misspell one."""
    for name in names:
        if header.count(name) > 1:
            raise ReidkitError(f"{where} has two columns that mean {name!r}. Keep one.")
        similar = get_close_matches(name, map(str.lower, header), 1, cutoff=0.8)
        if similar and name not in header:
            raise ReidkitError(f"{where} has a column {similar[0]!r}. Did you mean {name!r}?")


def _records(file: Path, text: str, separator: str) -> Iterator[Record]:
    """Splits the text into rows."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ReidkitError(f"Line {line} of {file} is not CSV ({error}). Look for an unclosed quote.") from error
