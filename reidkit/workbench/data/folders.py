"""Looking through folders and list files as people have them: nested, in any case, with stray files."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from reidkit.errors import ReidkitError
from reidkit.workbench.data.naming import CLUTTER, is_image, plain_path

MAX_DEPTH = 6
MAX_FOLDERS = 20_000
Entries = dict[str, os.DirEntry[str]]


class Visit(NamedTuple):
    folder: Path
    depth: int
    inside: list[os.DirEntry[str]]
    below: list[Path]  # the folders that come next; the walk skips any that is taken out
    left_out: dict[Path, str]  # the other folders, each with the reason


def walk(start: Path) -> Iterator[Visit]:
    """Each folder from `start` downwards once, nearest first. Links are followed, and hidden folders are not."""
    seen, waiting = {start.resolve()}, deque([(start, 0)])
    while waiting:
        folder, depth = waiting.popleft()
        visit = Visit(folder, depth, _listing(folder), [], {})
        for child in (Path(entry) for entry in visit.inside if _is_folder(entry)):
            if child.name.startswith("."):
                visit.left_out[child] = "a hidden folder"
            elif (real := child.resolve()) in seen:
                visit.left_out[child] = "a link to a folder that is searched"
            else:
                seen.add(real)
                visit.below.append(child)
        yield visit
        waiting += [(child, depth + 1) for child in visit.below]


def _listing(folder: str | Path) -> list[os.DirEntry[str]]:
    """Without what operating systems leave behind. Links come last, so that real names win."""
    try:
        with os.scandir(folder) as found:
            kept = [entry for entry in found if entry.name.lower() not in CLUTTER and not entry.name.startswith("._")]
    except OSError as error:
        raise ReidkitError(
            f"Cannot list {printable(folder)}: {error.strerror}. Check the path and its permissions."
        ) from error
    return sorted(kept, key=lambda entry: (entry.is_symlink(), entry.name))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself, or into a folder that may not be read
        return False


def _by_name(inside: list[os.DirEntry[str]]) -> Entries:
    return {entry.name.lower(): entry for entry in inside if not entry.name.startswith(".")}


def entries(folder: str | Path) -> Entries:
    """What a folder holds, by lower-case name, without hidden files."""
    return _by_name(_listing(folder))


def printable(text: object) -> str:
    """Bytes of a file's name that are not UTF-8 are spelt out, so that the name can be written and shown."""
    return os.fsencode(str(text)).decode(errors="backslashreplace")


def find_roots(start: Path, is_root: Callable[[Entries], bool]) -> list[Path]:
    """The outermost folders, from `start` downwards, whose entries satisfy `is_root`."""
    roots, count = [], 0
    for visit in walk(start):
        if found := is_root(_by_name(visit.inside)):
            roots.append(visit.folder)
        deeper = not found and visit.depth < MAX_DEPTH
        visit.below[:] = [child for child in visit.below if deeper and os.access(child, os.R_OK | os.X_OK)]
        if (count := count + len(visit.below)) > MAX_FOLDERS:
            raise ReidkitError(f"{start} holds over {MAX_FOLDERS:,} folders. Name one nearer to the data set.")
    return roots


def locate(root: Path, *spellings: str) -> Path:
    """The first of these relative paths that exists, in whatever case."""
    for spelling in spellings:
        path = root
        for part in spelling.split("/"):
            if (entry := entries(path).get(part.lower())) is None:
                break
            path = Path(entry)
        else:
            return path
    raise ReidkitError(f"{' or '.join(spellings)} is missing from {root}. Unpack the whole set again.")


def images_in(root: Path, folder: str | Path, depth: int = 0) -> list[str]:
    """The images in `folder` and down to `depth` levels below it, relative to `root`."""
    paths = []
    for visit in walk(Path(folder)):
        prefix = "".join(f"{part}/" for part in visit.folder.relative_to(root).parts)
        paths += [prefix + e.name for e in _by_name(visit.inside).values() if not _is_folder(e) and is_image(e.name)]
        if visit.depth == depth:
            visit.below.clear()
    return paths


def by_plain_path(paths: Iterable[str]) -> dict[str, str]:
    """Each image once, under its `plain_path`. Of several formats, a lossless original wins over a JPEG copy."""
    jpeg_first = sorted(paths, key=lambda path: (not path.lower().endswith((".jpg", ".jpeg")), path))
    return {plain_path(path): path for path in jpeg_first}


def listed_paths(file: Path) -> list[str]:
    """The paths of a list of `path label` lines. The labels restart in every list, so they are ignored."""
    lines = read_text(file).replace("\\", "/").splitlines()
    return [line.split()[0].removeprefix("./") for line in lines if line.strip()]


def listed_people(file: Path) -> set[int]:
    words = read_text(file).replace(",", " ").split()
    if wrong := [word for word in words if not word.isdecimal()]:
        raise ReidkitError(f"{file} should list person numbers between commas, but has {wrong[0]!r}. Restore it.")
    return set(map(int, words))


def read_text(file: Path) -> str:
    """Text as editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252."""
    from bs4 import UnicodeDammit

    try:
        return UnicodeDammit(file.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    except OSError as error:
        raise ReidkitError(f"Cannot read {file}: {error.strerror}. Check the path and its permissions.") from error
