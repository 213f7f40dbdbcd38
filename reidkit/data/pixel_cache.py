"""Images decoded and resized once, into an array on disk that is named after everything it depends on."""

import math
import shutil
from pathlib import Path

import numpy as np

from reidkit.config import cache_folder
from reidkit.data.contents import decoder_version, file_digests, in_threads, stamp
from reidkit.data.decoding import prepare
from reidkit.data.images import Images
from reidkit.errors import ReidkitError
from reidkit.files import atomic, digest_of, lock, write_text

FEW = 32  # so few images are quicker to decode than to look up


def pixels(images: Images, size: tuple[int, int]) -> np.ndarray:
    """uint8 (N, H, W, 3) for `size` = (H, W). Writing to the result never changes the cache."""
    if images.root is None:
        raise ReidkitError("Only the names of these images are known. Open the set with load_data(name, path).")
    if images.pool is not None:
        shared = _cached(images.root, images.pool.tolist(), [False] * len(images.pool), size)
        return shared[np.searchsorted(images.pool, images.paths)]
    paths, red_only = images.paths.tolist(), (images.infrared & images.simulated).tolist()
    if len(images) > FEW:
        return _cached(images.root, paths, red_only, size)
    array = np.empty((len(images), *size, 3), np.uint8)
    _decode_into(array, images.root, paths, red_only)
    return array


def _cached(root: Path, paths: list[str], red_only: list[bool], size: tuple[int, int]) -> np.ndarray:
    shape = (len(paths), int(size[0]), int(size[1]), 3)
    key = digest_of([file_digests(root, paths), red_only, shape, decoder_version()])[:32]
    file = cache_folder() / "pixels" / f"{key}.npy"
    receipt = file.with_suffix(".stamp")  # the array's stamp as written: any later change to the file shows
    with lock(file.with_suffix(".lock")):
        if not (file.exists() and receipt.exists() and receipt.read_bytes() == stamp(file.stat()).encode()):
            _make_room(file, math.prod(shape))
            with atomic(file) as scratch:
                array = np.lib.format.open_memmap(scratch, "w+", np.uint8, shape)
                _decode_into(array, root, paths, red_only)
                array.flush()
                del array  # Windows cannot rename a mapped file
            write_text(receipt, stamp(file.stat()))
        return np.load(file, mmap_mode="c")


def _make_room(file: Path, needed: int) -> None:
    """Clear what a killed process left, then check the space: a full disk under a memory map is a crash."""
    for leftover in file.parent.glob(f"*{file.name}"):
        leftover.unlink()
    if (free := shutil.disk_usage(file.parent).free) < needed:
        raise ReidkitError(
            f"The resized images need {needed / 1e6:,.0f} MB in {file.parent}, which has {free / 1e6:,.0f} MB free. "
            "Make room, or set REIDKIT_CACHE to a folder on another disk."
        )


def _decode_into(array: np.ndarray, root: Path, paths: list[str], red_only: list[bool]) -> None:
    def decode(row: int) -> None:
        array[row] = prepare(root / paths[row], (array.shape[1], array.shape[2]), red_only[row])

    in_threads(decode, range(len(paths)), "Resizing images")
