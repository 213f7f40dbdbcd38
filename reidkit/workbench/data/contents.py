"""What image files hold, as bytes and as pictures. A file is read again only when its size or times have changed."""

import hashlib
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
from PIL.Image import Image
from tqdm import tqdm

from reidkit.errors import ReidkitError
from reidkit.workbench.config import cache_folder
from reidkit.workbench.data import decoding, thermal
from reidkit.workbench.data.images import Images
from reidkit.workbench.files import atomic, digest_of, file_digest

CLOCK_TICK_NS = 2 * 10**9  # the coarsest file times in use; a file this fresh could change again and keep its stamp
MOVE_THE_CACHE = "If the disk is full or has a quota, set REIDKIT_CACHE to a folder on another."
Item = TypeVar("Item")


class Known(NamedTuple):
    stamp: str
    sha256: str  # of the file
    picture: str  # of its size and pixels, as decoded
    restored: bool

    @property
    def content(self) -> str:
        """The file's digest, with the picture's where its pixels are more than a plain reading of the file."""
        return self.sha256 + self.picture * self.restored


def digest(images: Images) -> str:
    """SHA-256 over the images' contents, persons and modalities, in order. Without a root, names stand for contents."""
    paths = images.paths.tolist()
    contents = paths if images.root is None else [entry.content for entry in known_files(images.root, paths)]
    return digest_of([contents, images.person.tolist(), images.infrared.tolist(), images.simulated])


def picture_digests(images: Images) -> list[str]:
    """Sixteen hexadecimal digits for each image, equal for files that decode to the same pixels."""
    return [] if images.root is None else [entry.picture for entry in known_files(images.root, images.paths.tolist())]


def picture_digest(image: Image) -> str:
    return hashlib.sha256(f"{image.size}".encode() + image.tobytes()).hexdigest()[:16]


def known_files(root: Path, paths: list[str]) -> list[Known]:
    known, faults = _survey(root, paths)
    if faults:
        raise ReidkitError(next(iter(faults.values())))
    return [known[path] for path in paths]


def examine_files(root: Path, paths: list[str], afresh: bool = False) -> tuple[dict[str, str], dict[str, str]]:
    """The picture digest of each sound file, and what is wrong with each other. `afresh` ignores what is remembered."""
    known, faults = _survey(root, paths, afresh)
    return {path: known[path].picture for path in paths if path not in faults}, faults


def stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


@cache
def decoder_version() -> str:
    return digest_of([inspect.getsource(decoding), inspect.getsource(thermal), PIL.__version__])


def in_threads(work: Callable[[Item], object], items: Sequence[Item], title: str) -> None:
    """Do `work` on each item, with a progress bar if it takes long. Decoding and hashing release Python's lock."""
    batches = [items[start : start + 64] for start in range(0, len(items), 64)]
    bar = tqdm(desc=title, total=len(items), leave=False, delay=5, mininterval=1)
    with bar, ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        for done in threads.map(lambda batch: [work(item) for item in batch], batches):
            bar.update(len(done))


def _survey(root: Path, paths: list[str], afresh: bool = False) -> tuple[dict[str, Known], dict[str, str]]:
    index = cache_folder() / "contents" / f"{digest_of([str(root.resolve()), decoder_version()])[:32]}.txt"
    known, faults = {} if afresh else _recall(index), {}
    sound = {entry.sha256: entry for entry in known.values()}

    def is_current(path: str) -> bool:
        if path not in known:
            return False
        try:  # os.path, since building Path objects would take longer than the stat calls
            return known[path].stamp == stamp(os.stat(os.path.join(root, path)))  # noqa: PTH116, PTH118
        except OSError:
            return False

    def examine(path: str) -> None:
        try:
            as_read, sha256 = _read(root / path)
            if sha256 not in sound:
                image, restored = decoding.decode(root / path)
                sound[sha256] = Known(as_read, sha256, picture_digest(image), restored)
            known[path] = sound[sha256]._replace(stamp=as_read)
        except ReidkitError as error:
            known.pop(path, None)
            faults[path] = str(error)

    if changed := [path for path in dict.fromkeys(paths) if not is_current(path)]:
        in_threads(examine, changed, "Checking images")
        text = json.dumps(known)
        with atomic(index, MOVE_THE_CACHE) as scratch:  # of two processes the last wins, which costs only rereading
            scratch.write_bytes(f"{digest_of(text)}\n{text}".encode())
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
