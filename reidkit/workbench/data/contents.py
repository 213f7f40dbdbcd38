"""What image files hold, as bytes and as pixels.

A file is read again only when its size or times have changed.
"""

import inspect
import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import PIL
from tqdm import tqdm
from tqdm.contrib.concurrent import thread_map

from reidkit.errors import ReidkitError
from reidkit.workbench.config import cache_folder
from reidkit.workbench.files import atomic, digest_of, file_digest

from . import copies, decoding, thermal
from .images import Images

# The coarsest file times in use; a file this fresh could change again and keep its stamp.
CLOCK_TICK_NS = 2 * 10**9
MOVE_THE_CACHE = "If the disk is full or has a quota, set REIDKIT_CACHE to a folder on another disk."


class FileFacts(NamedTuple):
    """What is remembered about one sound image file."""

    stamp: str
    sha256: str  # of the file
    signature: str  # of its pixels: see `copies`
    content: str  # what stands for the file in a run's key


def digest(images: Images) -> str:
    """Returns a SHA-256 of the images' contents, identities and modalities.

    Without a root, names are the contents.
    """
    contents = images.paths.tolist()
    if images.root:
        contents = [facts.content for facts in known_files(images.root, contents)]
    return digest_of([contents, images.person.tolist(), images.infrared.tolist(), images.simulated])


def picture_digests(images: Images) -> list[str]:
    """Returns each image's signature, by which its copies are recognised.

    Without a root there are none.
    """
    if images.root is None:
        return []
    return [facts.signature for facts in known_files(images.root, images.paths.tolist())]


def known_files(root: Path, paths: list[str]) -> list[FileFacts]:
    """Returns the facts about each file, and raises an error if one cannot be read."""
    known, faults = examine_files(root, paths)
    if faults:
        raise ReidkitError(min(faults.values()))
    return [known[path] for path in paths]


def examine_files(root: Path, paths: list[str], afresh: bool = False) -> tuple[dict[str, FileFacts], dict[str, str]]:
    """Returns the facts about the sound files, and what is wrong with each other file, both by path.

    The facts are remembered in the cache. `afresh` decodes every file again.
    """
    index = cache_folder() / "contents" / f"{digest_of([str(root.resolve()), decoder_version()])[:32]}.txt"
    known: dict[str, FileFacts] = {}
    if not afresh:
        with suppress(OSError, ValueError):  # an index that is absent or damaged counts as empty
            known.update(_parse_index(index.read_bytes()))
    by_sha256 = {facts.sha256: facts for facts in known.values()}
    faults = {}

    def is_current(path: str) -> bool:
        """Says whether the file is as it was.

        Building a Path for each file would take longer than the check.
        """
        try:
            return known[path].stamp == stamp(os.stat(os.path.join(root, path)))  # noqa: PTH116, PTH118
        except (KeyError, OSError):
            return False

    def examine(path: str) -> None:
        """Decodes the file, unless another file has the same bytes."""
        try:
            file_stamp, sha256 = _read(root / path)
            if sha256 not in by_sha256:
                image, restored = decoding.decode(root / path)
                signature = copies.signature(image)
                content = sha256 + signature[: copies.DIGEST_LENGTH] if restored else sha256
                by_sha256[sha256] = FileFacts(file_stamp, sha256, signature, content)
            known[path] = by_sha256[sha256]._replace(stamp=file_stamp)
        except ReidkitError as error:
            known.pop(path, None)
            faults[path] = str(error)

    changed = [path for path in dict.fromkeys(paths) if not is_current(path)]
    if changed:
        in_threads(examine, changed, "Checking images")
        text = json.dumps(known)
        # Of two processes the last wins, which costs only rereading.
        with atomic(index, MOVE_THE_CACHE) as scratch:
            scratch.write_bytes(f"{digest_of(text)}\n{text}".encode())
    return known, faults


def stamp(status: os.stat_result) -> str:
    """Returns text that changes whenever the file does."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


@cache
def decoder_version() -> str:
    """Returns a digest of the code on which the cached facts and pixels depend."""
    return digest_of([*map(inspect.getsource, (decoding, thermal, copies)), PIL.__version__])


def in_threads(work: Callable, items: Sequence, title: str) -> None:
    """Does `work` on each item, with a progress bar if it takes long.

    Decoding and hashing release Python's lock.
    """
    thread_map(work, items, max_workers=8, tqdm_class=tqdm, desc=title, leave=False, delay=5, mininterval=1)


def _read(file: Path) -> tuple[str, str]:
    """Returns the file's stamp, or "" if the file is too fresh to trust, and its digest."""
    try:
        status = file.stat()
        age = min(abs(time.time_ns() - moment) for moment in (status.st_mtime_ns, status.st_ctime_ns))
        return stamp(status) if age >= CLOCK_TICK_NS else "", file_digest(file)
    except OSError as error:
        raise ReidkitError(f"{file} is missing or cannot be opened ({error.strerror}). Put it back.") from error


@lru_cache(maxsize=2)
def _parse_index(content: bytes) -> dict[str, FileFacts]:
    """Parses an index, which is a line of checksum and a line of JSON."""
    checksum, text = content.decode().split("\n")
    if checksum != digest_of(text):
        return {}
    return {path: FileFacts(*facts) for path, facts in json.loads(text).items()}
