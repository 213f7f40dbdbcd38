"""Looking through folders and list files as people have them: nested, in any case, with stray files."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from reidkit.data.naming import is_image, plain_name
from reidkit.errors import ReidkitError

MAX_DEPTH = 6
MAX_FOLDERS = 20_000
Entries = dict[str, os.DirEntry[str]]


def entries(folder: str | Path) -> Entries:
    """What a folder holds, by lower-case name, without hidden files and macOS's archive debris."""
    try:
        with os.scandir(folder) as found:
            return {e.name.lower(): e for e in found if not e.name.startswith(".") and e.name != "__MACOSX"}
    except OSError as error:
        raise ReidkitError(f"Cannot list {folder}: {error.strerror}. Check the path and its permissions.") from error


def find_roots(start: Path, is_root: Callable[[Entries], bool]) -> list[Path]:
    """The outermost folders, from `start` downwards, whose entries satisfy `is_root`."""
    roots, seen, level = [], {start.resolve()}, [start]
    for _ in range(MAX_DEPTH + 1):
        below = []
        for folder in level:
            inside = entries(folder) if folder == start or os.access(folder, os.R_OK | os.X_OK) else {}
            if is_root(inside):
                roots.append(folder)
                continue
            for child in sorted(Path(entry) for entry in inside.values() if entry.is_dir()):
                if (real := child.resolve()) not in seen:
                    seen.add(real)
                    below.append(child)
            if len(seen) > MAX_FOLDERS:
                raise ReidkitError(f"{start} holds over {MAX_FOLDERS:,} folders. Name one nearer to the data set.")
        level = below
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
    prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
    paths = []
    for entry in entries(folder).values():
        if entry.is_dir():
            paths += images_in(root, entry.path, depth - 1) if depth else []
        elif is_image(entry.name):
            paths.append(prefix + entry.name)
    return paths


def plain_path(path: str) -> str:
    """The same for a listed path and for its file, whatever their case and extension."""
    return f"{path.rpartition('/')[0].lower()}/{plain_name(path)}"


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
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ReidkitError(f"Cannot read {file}: {error.strerror}. Check the path and its permissions.") from error
    except UnicodeDecodeError as error:
        raise ReidkitError(f"{file} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8').") from error
