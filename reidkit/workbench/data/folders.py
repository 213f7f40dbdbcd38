"""Looking through folders and list files as people have them: nested, in any letter case, and with stray files."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from reidkit.errors import ReidkitError

from .paths import CLUTTER, is_image, plain_path

MAX_DEPTH = 6
MAX_FOLDERS = 20_000


class Visit(NamedTuple):
    """One folder of a walk."""

    folder: Path
    depth: int
    files: list[str]
    below: list[Path]  # the folders that come next; the walk skips any that is taken out
    left_out: dict[Path, str]  # the other folders, each with the reason


def walk(start: Path) -> Iterator[Visit]:
    """Visits each folder from `start` downwards once, nearest first.

    It follows links, and skips hidden folders.
    """
    seen = {start.resolve()}
    waiting = [(start, 0)]
    for folder, depth in waiting:  # which grows
        folders, files = _listing(folder)
        visit = Visit(folder, depth, files, [], {})
        # Real names win over links.
        for child in sorted(map(folder.joinpath, folders), key=os.path.islink):
            if child.name.startswith("."):
                visit.left_out[child] = "a hidden folder"
            elif child.resolve() in seen:
                visit.left_out[child] = "a link to a folder that is searched"
            else:
                seen.add(child.resolve())
                visit.below.append(child)
        yield visit
        waiting += [(child, depth + 1) for child in visit.below]


def _listing(folder: Path) -> list[list[str]]:
    """Returns the sorted names of a folder's subfolders, and of its files, without what operating systems leave."""

    def refuse(error: OSError) -> None:
        """Reports a folder that cannot be read."""
        raise ReidkitError(f"Cannot list {printable(folder)}: {error.strerror}. Check the path and its permissions.")

    _, *lists = next(os.walk(folder, onerror=refuse))
    return [sorted(name for name in names if name.lower() not in CLUTTER and name[:2] != "._") for names in lists]


def entries(folder: Path) -> dict[str, Path]:
    """Returns what a folder holds, by lower-case name."""
    return {name.lower(): folder / name for names in _listing(folder) for name in names}


def printable(text: object) -> str:
    """Spells out the bytes of a file name that are not UTF-8, so that the name can be written and shown."""
    return os.fsencode(str(text)).decode(errors="backslashreplace")


def find_roots(start: Path, is_root: Callable[[dict], bool]) -> list[Path]:
    """Returns the outermost folders, from `start` downwards, whose `entries` satisfy `is_root`."""
    roots = []
    folders_seen = 0
    for visit in walk(start):
        if is_root(entries(visit.folder)):
            roots.append(visit.folder)
            visit.below.clear()
        visit.below[:] = [
            child for child in visit.below if visit.depth < MAX_DEPTH and os.access(child, os.R_OK | os.X_OK)
        ]
        folders_seen += len(visit.below)
        if folders_seen > MAX_FOLDERS:
            raise ReidkitError(f"{start} holds over {MAX_FOLDERS:,} folders. Name one nearer to the data set.")
    return roots


def locate(root: Path, *spellings: str) -> Path:
    """Returns the first of these relative paths that exists, in whatever letter case."""
    for spelling in spellings:
        path = root
        try:
            for part in spelling.lower().split("/"):
                path = entries(path)[part]
            return path
        except KeyError:
            continue
    raise ReidkitError(f"{' or '.join(spellings)} is missing from {root}. Unpack the whole set again.")


def images_in(root: Path, folder: Path, depth: int = 0) -> list[str]:
    """Lists the images in `folder` and down to `depth` levels below it, relative to `root`."""
    paths = []
    for visit in walk(folder):
        prefix = "".join(f"{part}/" for part in visit.folder.relative_to(root).parts)
        paths += [prefix + name for name in visit.files if is_image(name)]
        if visit.depth == depth:
            visit.below.clear()
    return paths


def by_plain_path(paths: Iterable[str]) -> dict[str, str]:
    """Returns each image once, under its `plain_path`.

    Of several formats, a lossless one wins over a JPEG copy.
    """
    jpeg_first = sorted(paths, key=lambda path: (not path.lower().endswith((".jpg", ".jpeg")), path))
    return {plain_path(path): path for path in jpeg_first}


def listed_paths(file: Path) -> list[str]:
    """Reads the paths of a list of `path label` lines.

    The labels restart in every list, so they are ignored.
    """
    lines = read_text(file).replace("\\", "/").splitlines()
    return [line.split()[0].removeprefix("./") for line in lines if line.strip()]


def listed_people(file: Path) -> set[int]:
    """Reads a list of identity numbers."""
    words = read_text(file).replace(",", " ").split()
    for word in words:
        if not word.isdecimal():
            raise ReidkitError(f"{file} should list identity numbers between commas, but has {word!r}. Restore it.")
    return set(map(int, words))


def read_text(file: Path) -> str:
    """Reads text as editors and spreadsheets save it: in UTF-8, UTF-16 or Windows-1252."""
    from bs4 import UnicodeDammit

    try:
        return UnicodeDammit(file.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    except OSError as error:
        raise ReidkitError(f"Cannot read {file}: {error.strerror}. Check the path and its permissions.") from error
