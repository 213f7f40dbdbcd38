"""Paths as people and other programs write them, and the files that they mean."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable

from reidkit.errors import ReidkitError

from .images import grouped

EXTENSION = r"\.(jpe?g|png|bmp|tiff?|webp)"
CLUTTER = {"thumbs.db", "desktop.ini", ".ds_store", "__macosx", ".ipynb_checkpoints"}
_EXTENSIONS = re.compile(f"({EXTENSION})+$")


def loose_path(path: str) -> str:
    """Returns one spelling of the path, whatever its letter case, its slashes and the way its accents are stored."""
    return posixpath.normpath(unicodedata.normalize("NFC", path).lower().replace("\\", "/"))


def is_image(path: str) -> bool:
    """Says whether the path is an image's, and not one of the hidden copies that macOS and Jupyter leave."""
    *folders, name = loose_path(path).split("/")
    return bool(_EXTENSIONS.search(name)) and not name.startswith(".") and CLUTTER.isdisjoint(folders)


def plain_path(path: str) -> str:
    """Returns the loose path without its extension, which also varies from one copy of a set to the next."""
    return _EXTENSIONS.sub("", loose_path(path))


def plain_name(path: str) -> str:
    """Returns the file name alone, in lower case and without its extension."""
    return plain_path(path.rpartition("/")[2])


def as_text(paths: Iterable) -> list[str]:
    """Returns the paths as text with forward slashes, without the spaces with which a .mat file pads them."""
    if isinstance(paths, str | bytes):
        raise ReidkitError(f"Expected a list of paths, one for each image, but found the single text {paths[:80]!r}.")
    try:
        return [os.fsdecode(path).rstrip().replace("\\", "/") for path in paths]
    except TypeError as error:
        raise ReidkitError(f"Expected a flat list of paths, one for each image: {error}.") from error


class PathIndex:
    """Finds which of some files a written path means.

    A path fits a file if it is an ending of the file's absolute path, such as its bare name. The
    file's own relative path wins over a longer one that ends in the same way.
    """

    def __init__(self, root: object, paths: list[str]) -> None:
        """Indexes `paths`, which are absolute or relative to the folder `root`."""
        self.exact = {path: row for row, path in enumerate(paths)}
        self.lengths = [len(_parts(path)) for path in paths]
        absolute = [_parts(posixpath.join(str(root), path)) for path in paths]
        endings = [(parts[start:], row) for row, parts in enumerate(absolute) for start in range(len(parts))]
        self.by_ending = grouped(endings, lambda entry: entry[0])

    def find(self, text: str, moved: bool = False) -> list[int]:
        """Returns the positions of the files that fit.

        With `moved`, any folders may precede a file's relative path.
        """
        if text in self.exact:
            return [self.exact[text]]
        parts = _parts(text)
        fitting = [row for _, row in self.by_ending[parts]]
        for start in range(len(parts) if moved else 1):
            ending = parts[start:]
            whole = [row for _, row in self.by_ending[ending] if self.lengths[row] <= len(ending)]
            if whole or fitting:
                return whole or fitting
        return []


def _parts(path: str) -> tuple[str, ...]:
    """Splits a loose path into its folders and its file name."""
    return tuple(part for part in loose_path(path).split("/") if part != "..")
