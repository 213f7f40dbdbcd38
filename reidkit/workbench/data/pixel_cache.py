"""Images decoded and resized once, into an array on disk that is named after everything it depends on."""

import math
import shutil
import threading
from pathlib import Path
from typing import BinaryIO

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.workbench.config import cache_folder
from reidkit.workbench.files import atomic, digest_of, lock, write_text

from .contents import MOVE_THE_CACHE, decoder_version, in_threads, known_files, stamp
from .decoding import prepare
from .images import Images

FEW = 32  # so few images are quicker to decode than to look up


def pixels(images: Images, size: tuple[int, int]) -> np.ndarray:
    """Returns the decoded and resized pixels of a set's images. They are cached on disk.

    Args:
        images: Some or all of a set's images, such as `data.train` or `data.test[:8]`.
        size: The height and width (H, W) of the result.

    Returns:
        A uint8 array (N, H, W, 3). Writing to it never changes the cache.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        print(rk.data.pixels(data.train, (128, 64)).shape)
    """
    if images.root is None:
        raise ReidkitError("Only the names of these images are known. Open the set with load_data(name, path).")
    if images.pool is not None:
        shared = _cached(images.root, images.pool.tolist(), [False] * len(images.pool), size)
        return shared[np.searchsorted(images.pool, images.paths)]
    paths = images.paths.tolist()
    red_only = (images.infrared & images.simulated).tolist()
    if len(images) > FEW:
        return _cached(images.root, paths, red_only, size)
    array = np.empty((len(images), *size, 3), np.uint8)
    for row, path in enumerate(paths):
        array[row] = prepare(images.root / path, size, red_only[row])
    return array


def _cached(root: Path, paths: list[str], red_only: list[bool], size: tuple[int, int]) -> np.ndarray:
    """Returns the array from the cache, after writing it there if it is absent or has been changed."""
    shape = (len(paths), *map(int, size), 3)
    files = [facts.sha256 for facts in known_files(root, paths)]
    key = digest_of([files, red_only, shape, decoder_version()])[:32]
    file = cache_folder() / "pixels" / f"{key}.npy"
    # The array's stamp as written: any later change to the file shows.
    receipt = file.with_suffix(".stamp")
    with lock(file.with_suffix(".lock")):
        if not (file.exists() and receipt.exists() and receipt.read_bytes() == stamp(file.stat()).encode()):
            _make_room(file, math.prod(shape))
            with atomic(file, MOVE_THE_CACHE) as scratch, scratch.open("wb") as stream:
                _write_array(stream, shape, root, paths, red_only)
            write_text(receipt, stamp(file.stat()))
        return np.load(file, mmap_mode="c")


def _make_room(file: Path, needed: int) -> None:
    """Clears what a killed process left, then checks the space, so as not to fail after minutes of decoding."""
    for leftover in file.parent.glob(f"*{file.name}"):
        leftover.unlink()
    free = shutil.disk_usage(file.parent).free
    if free < needed:
        raise ReidkitError(
            f"The resized images need {needed / 1e6:,.0f} MB in {file.parent}, which has {free / 1e6:,.0f} MB free. "
            "Make room, or set REIDKIT_CACHE to a folder on another disk."
        )


def _write_array(stream: BinaryIO, shape: tuple[int, ...], root: Path, paths: list[str], red_only: list[bool]) -> None:
    """Writes a .npy file by plain writes, which fail with an error.

    Under a memory map, reaching a quota kills the process.
    """
    np.lib.format.write_array_header_1_0(stream, {"descr": "|u1", "fortran_order": False, "shape": shape})
    start = stream.tell()
    writing = threading.Lock()

    def write(row: int) -> None:
        """Decodes one image, and writes it at its place."""
        content = prepare(root / paths[row], (shape[1], shape[2]), red_only[row]).tobytes()
        with writing:
            stream.seek(start + row * len(content))
            stream.write(content)

    in_threads(write, range(len(paths)), "Resizing images")
