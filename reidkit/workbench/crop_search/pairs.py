"""Labelled pairs: a CSV file of query, match and same, as spreadsheets save it."""

import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.workbench.data.contents import picture_digest
from reidkit.workbench.data.crops import Crops
from reidkit.workbench.data.decoding import read_image
from reidkit.workbench.data.naming import loose_path
from reidkit.workbench.data.spreadsheet import below_header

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
    copies: int = 0  # matching pairs that were left out, since both files hold one picture
    pictures: frozenset[str] = frozenset()  # the digests of those that the pairs use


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
            self.by_path[loose_path(name)].append(position)
            self.by_name[loose_path(name).rpartition("/")[2]].append(position)

    def __call__(self, text: str) -> int:
        for spelling in (text, text.removeprefix("'")):  # matches.csv puts an apostrophe before some names
            if spelling in self.exact:
                return self.exact[spelling]
            fitting = self.by_path.get(loose_path(spelling)) or self.by_name.get(loose_path(spelling), [])
            if len(fitting) > 1:
                raise ReidkitError(f"{len(fitting)} {self.role} pictures are called {text!r}. Give its path.")
            if fitting:
                return fitting[0]
        path = self.beside / text.replace("\\", "/").replace("\0", "")
        for absolute in (Path(os.path.normpath(path)), Path(os.path.realpath(path.parent), path.name)):
            if absolute in self.absolute:
                return self.absolute[absolute]
        raise ReidkitError(f"the {self.role} folder has no picture {text!r:.200}.")


def read_pairs(file: Path, queries: Crops, gallery: Crops) -> Pairs:
    """A pair of pictures counts once, whatever their files are called, since a repeat is no new evidence."""
    find_query, find_match = Finder(queries, "query", file.parent), Finder(gallery, "gallery", file.parent)
    picture_in = cache(lambda path: picture_digest(read_image(path)))
    labels: dict[tuple[str, ...], tuple[tuple[int, int], bool, int]] = {}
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
            pictures = sorted([picture_in(queries.paths[pair[0]]), picture_in(gallery.paths[pair[1]])])
            if pictures[0] == pictures[1] and not same:
                raise ReidkitError("both files hold one picture, which cannot be two people. Delete the row.")
            _, earlier, earlier_line = labels.setdefault(tuple(pictures), (pair, same, line))
            if earlier != same:
                raise ReidkitError(f"line {earlier_line} gives the opposite answer for this pair. Keep one.")
        except ReidkitError as error:
            problems.append(f"Line {line}: {error}")
    if problems:
        more = [f"And {len(problems) - PROBLEMS_SHOWN:,} more."] if len(problems) > PROBLEMS_SHOWN else []
        raise ReidkitError("\n".join([f"{file} cannot be used as labelled pairs.", *problems[:PROBLEMS_SHOWN], *more]))
    kept = {pictures: label for pictures, label in labels.items() if pictures[0] != pictures[1]}
    query, match, answers = np.array([(*pair, same) for pair, same, _ in kept.values()], int).reshape(-1, 3).T
    return Pairs(query, match, answers.astype(bool), len(labels) - len(kept), frozenset().union(*kept))
