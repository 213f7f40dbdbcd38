"""Labelled pairs: a CSV file of query, match and same, as spreadsheets save it."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidkit.crop_search.crops import Crops
from reidkit.data.spreadsheet import below_header
from reidkit.errors import ReidkitError

COLUMNS = ("query", "match", "same")
ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "same"), True) | dict.fromkeys(
    ("no", "n", "false", "0", "different"), False
)
PROBLEMS_SHOWN = 10


class Pairs(NamedTuple):
    """P distinct pairs. Every array has shape (P,)."""

    query: np.ndarray  # positions among the query crops
    match: np.ndarray  # positions among the gallery's
    same: np.ndarray  # bool


class Finder:
    """From a path as someone wrote it to a crop's position.

    It may be absolute, or start at the crops' folder or the CSV file's. A bare file name will do, as will another
    case, where only one crop fits.
    """

    def __init__(self, crops: Crops, role: str, beside: Path) -> None:
        self.role, self.beside = role, beside
        self.exact = {name: position for position, name in enumerate(crops.names)}
        self.absolute = {path: position for position, path in enumerate(crops.paths)}
        self.by_path, self.by_name = defaultdict(list), defaultdict(list)
        for name, position in self.exact.items():
            self.by_path[_loose(name)].append(position)
            self.by_name[_loose(name).rpartition("/")[2]].append(position)

    def __call__(self, text: str) -> int:
        for spelling in (text, text.removeprefix("'")):  # matches.csv puts an apostrophe before some names
            if spelling in self.exact:
                return self.exact[spelling]
            fitting = self.by_path.get(_loose(spelling)) or self.by_name.get(_loose(spelling), [])
            if len(fitting) > 1:
                raise ReidkitError(f"{len(fitting)} {self.role} pictures are called {text!r}. Give its path.")
            if fitting:
                return fitting[0]
        path = self.beside / text.replace("\\", "/").replace("\0", "")
        for absolute in (Path(os.path.normpath(path)), Path(os.path.realpath(path.parent), path.name)):
            if absolute in self.absolute:
                return self.absolute[absolute]
        raise ReidkitError(f"the {self.role} folder has no picture {text!r:.200}.")


def _loose(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/").removeprefix("./")


def read_pairs(file: Path, queries: Crops, gallery: Crops) -> Pairs:
    """A pair that is listed twice counts once, since a repeat is no new evidence."""
    find_query, find_match = Finder(queries, "query", file.parent), Finder(gallery, "gallery", file.parent)
    labels: dict[tuple[int, int], tuple[bool, int]] = {}
    problems = []
    header, records = below_header(file, COLUMNS)
    for line, cells in records:
        values = dict(zip(header, cells, strict=False))
        try:
            if any(re.search(r"\n.*\.(jpe?g|png|bmp|tiff?|webp)\b", cell, re.IGNORECASE) for cell in values.values()):
                raise ReidkitError("a quote opens here and takes in the rows below. Close it or remove it.")
            if empty := [name for name in COLUMNS if not values.get(name)]:
                raise ReidkitError(f"no {' or '.join(empty)}. Fill it in, or delete the row.")
            if (same := ANSWERS.get(re.sub(r"[.,]0+$", "", values["same"].lower()))) is None:
                raise ReidkitError(f"same is {values['same']!r:.80}. Write yes or no.")
            pair = find_query(values["query"]), find_match(values["match"])
            if queries.paths[pair[0]] == gallery.paths[pair[1]]:
                raise ReidkitError("a picture is paired with itself. Delete the row.")
            if queries.folder == gallery.folder:
                pair = min(pair), max(pair)
            earlier, earlier_line = labels.setdefault(pair, (same, line))
            if earlier != same:
                raise ReidkitError(f"line {earlier_line} gives the opposite answer for this pair. Keep one.")
        except ReidkitError as error:
            problems.append(f"Line {line}: {error}")
    if problems:
        more = [f"And {len(problems) - PROBLEMS_SHOWN:,} more."] if len(problems) > PROBLEMS_SHOWN else []
        raise ReidkitError("\n".join([f"{file} cannot be used as labelled pairs.", *problems[:PROBLEMS_SHOWN], *more]))
    query, match = np.array(list(labels), int).reshape(-1, 2).T
    return Pairs(query, match, np.array([same for same, _ in labels.values()], bool))
