"""Labelled pairs: a CSV file of query, match and same, as spreadsheets save it."""

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.workbench.data.copies import signature
from reidkit.workbench.data.crops import Crops
from reidkit.workbench.data.decoding import read_image
from reidkit.workbench.data.findings import some
from reidkit.workbench.data.paths import PathIndex
from reidkit.workbench.data.spreadsheet import below_header, row_values

COLUMNS = ("query", "match", "same")
ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "same"), True)
ANSWERS |= dict.fromkeys(("no", "n", "false", "0", "different"), False)


class Pairs(NamedTuple):
    """P distinct pairs. Every array has shape (P,)."""

    query: np.ndarray  # positions among the query crops
    match: np.ndarray  # positions among the gallery's
    same: np.ndarray  # bool
    copies: int = 0  # matching pairs that were left out, since both files hold one image
    signatures: frozenset[str] = frozenset()  # of the images that the pairs use


NO_PAIRS = Pairs(*np.empty((3, 0), int))


def read_pairs(file: Path, queries: Crops, gallery: Crops) -> Pairs:
    """Reads the pairs.

    Two images count once, whatever their files are called, since a repeat is no new evidence.
    """
    query_index = PathIndex(queries.folder, queries.names)
    gallery_index = PathIndex(gallery.folder, gallery.names)
    signature_of = cache(lambda path: signature(read_image(path)))
    labels: dict[frozenset[str], tuple] = {}
    problems = []
    header, records = below_header(file, COLUMNS)
    for line, cells in records:
        try:
            values = row_values(header, cells, COLUMNS)
            same = ANSWERS.get(re.sub(r"[.,]0+$", "", values["same"].lower()))
            if same is None:
                raise ReidkitError(f"same is {values['same']!r:.80}. Write yes or no.")
            query = _position(values["query"], query_index, "query", file.parent)
            match = _position(values["match"], gallery_index, "gallery", file.parent)
            paths = {queries.paths[query], gallery.paths[match]}
            if len(paths) == 1:
                raise ReidkitError("an image is paired with itself. Delete the row.")
            images = frozenset(map(signature_of, paths))
            if len(images) == 1 and not same:
                raise ReidkitError("both files hold one image, which cannot be two people. Delete the row.")
            *_, earlier, earlier_line = labels.setdefault(images, (query, match, same, line))
            if earlier != same:
                raise ReidkitError(f"line {earlier_line} gives the opposite answer for this pair. Keep one.")
        except ReidkitError as error:
            problems.append(f"Line {line}: {error}")
    if problems:
        raise ReidkitError(f"{file} cannot be used as labelled pairs.\n" + some(problems, 10, "\n"))
    kept = {images: label for images, label in labels.items() if len(images) == 2}
    columns = np.array([*kept.values()], int).reshape(-1, 4).T
    return Pairs(columns[0], columns[1], columns[2] == 1, len(labels) - len(kept), frozenset().union(*kept))


def _position(text: str, index: PathIndex, role: str, beside: Path) -> int:
    """Returns the position of the one crop that a cell names.

    Its path may start at the folder `beside`.
    """
    path = beside / text.replace("\\", "/").replace("\0", "")
    without_links = f"{os.path.realpath(path.parent)}/{path.name}"
    # matches.csv puts an apostrophe before some names.
    fitting = index.find(text) or index.find(text.removeprefix("'")) or index.find(without_links)
    if not fitting:
        raise ReidkitError(f"the {role} folder has no image {text!r:.200}.")
    if len(fitting) > 1:
        raise ReidkitError(f"{len(fitting)} {role} images are called {text!r}. Give its path.")
    return fitting[0]
