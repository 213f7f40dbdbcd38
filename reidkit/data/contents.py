"""What image files hold, and whether they decode. A file is read again only when its size or times have changed."""

import inspect
import json
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import PIL
from tqdm import tqdm

from reidkit.config import cache_folder
from reidkit.data import decoding
from reidkit.data.images import Images
from reidkit.errors import ReidkitError
from reidkit.files import digest_of, file_digest, write_text

CLOCK_TICK_NS = 2 * 10**9  # the coarsest file times in use; a file this fresh could change again and keep its stamp
Item = TypeVar("Item")


class Known(NamedTuple):
    stamp: str
    sha256: str
    decodes: bool  # false until it has been tried


def digest(images: Images) -> str:
    """SHA-256 over the images' contents, persons and modalities, in order. Without a root, names stand for contents."""
    paths = images.paths.tolist()
    contents = paths if images.root is None else file_digests(images.root, paths)
    return digest_of([contents, images.person.tolist(), images.infrared.tolist(), images.simulated])


def picture_digests(images: Images) -> list[str]:
    """Sixteen hexadecimal digits for each image, equal for copies of one picture."""
    return [] if images.root is None else [sha[:16] for sha in file_digests(images.root, images.paths.tolist())]


def file_digests(root: Path, paths: list[str]) -> list[str]:
    known, faults = _survey(root, paths, decode=False)
    if faults:
        raise ReidkitError(next(iter(faults.values())))
    return [known[path].sha256 for path in paths]


def unreadable(root: Path, paths: list[str], afresh: bool = False) -> dict[str, str]:
    """What is wrong with each file that is missing or does not decode. `afresh` ignores what is remembered."""
    return _survey(root, paths, decode=True, afresh=afresh)[1]


def stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


@cache
def decoder_version() -> str:
    return digest_of([inspect.getsource(decoding), PIL.__version__])


def in_threads(work: Callable[[Item], object], items: Sequence[Item], title: str) -> None:
    """Do `work` on each item, with a progress bar if it takes long. Decoding and hashing release Python's lock."""
    batches = [items[start : start + 64] for start in range(0, len(items), 64)]
    bar = tqdm(desc=title, total=len(items), leave=False, delay=5, mininterval=1)
    with bar, ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        for done in threads.map(lambda batch: [work(item) for item in batch], batches):
            bar.update(len(done))


def _survey(
    root: Path, paths: list[str], decode: bool, afresh: bool = False
) -> tuple[dict[str, Known], dict[str, str]]:
    index = cache_folder() / "contents" / f"{digest_of([str(root.resolve()), decoder_version()])[:32]}.txt"
    known, faults = {} if afresh else _recall(index), {}
    sound = {entry.sha256 for entry in known.values() if entry.decodes}

    def is_current(path: str) -> bool:
        if path not in known or (decode and not known[path].decodes):
            return False
        try:  # os.path, since building Path objects would take longer than the stat calls
            return known[path].stamp == stamp(os.stat(os.path.join(root, path)))  # noqa: PTH116, PTH118
        except OSError:
            return False

    def examine(path: str) -> None:
        try:
            as_read, sha256 = _read(root / path)
            if decode and sha256 not in sound:
                decoding.read_image(root / path)
                sound.add(sha256)
            known[path] = Known(as_read, sha256, sha256 in sound)
        except ReidkitError as error:
            known.pop(path, None)
            faults[path] = str(error)

    if changed := [path for path in dict.fromkeys(paths) if not is_current(path)]:
        in_threads(examine, changed, "Checking images")
        text = json.dumps(known)
        write_text(index, f"{digest_of(text)}\n{text}")  # of two processes the last wins, which costs only rereading
    return known, dict(sorted(faults.items()))


def _read(file: Path) -> tuple[str, str]:
    """The file's stamp, or "" if it is too fresh to trust, and its digest."""
    try:
        status = file.stat()
        fresh = any(abs(time.time_ns() - moment) < CLOCK_TICK_NS for moment in (status.st_mtime_ns, status.st_ctime_ns))
        sha256 = file_digest(file)
    except OSError as error:
        raise ReidkitError(f"{file} is missing or cannot be opened ({error.strerror}). Put it back.") from error
    return "" if fresh else stamp(status), sha256


def _recall(index: Path) -> dict[str, Known]:
    """An index that is absent or damaged counts as empty."""
    try:
        return dict(_parsed(index.read_bytes()))
    except (OSError, ValueError):
        return {}


@lru_cache(maxsize=2)
def _parsed(index: bytes) -> dict[str, Known]:
    """An index is a line of checksum and a line of JSON."""
    checksum, text = index.decode().split("\n")
    return {path: Known(*entry) for path, entry in json.loads(text).items()} if checksum == digest_of(text) else {}
