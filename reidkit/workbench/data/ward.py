"""Downloading WARD, the one set here whose licence allows it."""

import hashlib
import re
import tempfile
import zipfile
from pathlib import Path

from reidkit.errors import ReidkitError
from reidkit.workbench.config import cache_folder
from reidkit.workbench.files import lock

COMMIT = "8f8995701312cbfc6095fead10d5e0735537d5c5"
ARCHIVE_URL = f"https://github.com/iN1k1/CVPR2012/archive/{COMMIT}.zip"
# GitHub does not promise an archive's bytes, so the checksum is that of the photographs'
# `sha256sum` listing.
LISTING_SHA256 = "ea3243a26e60bc770520abdbb22375fa5a12e3bde1a934eee9c2a9ad7c76e017"
_PHOTOGRAPH = re.compile(r"[^/]+/toolbox/Datasets/WARD/(\d{12}\.png)")


def downloaded_root() -> Path:
    """Returns the folder of verified photographs, and downloads it first if needed.

    It appears whole or not at all.
    """
    root = cache_folder() / "downloads" / f"ward-{COMMIT[:8]}"
    with lock(root.with_suffix(".lock")):
        if not root.exists():
            try:
                with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                    _fetch(Path(scratch)).rename(root)
            except Exception as error:  # a broken transfer or archive raises errors of many kinds
                raise ReidkitError(
                    f"Could not download WARD from {ARCHIVE_URL}: {error}\nTry again, or fetch that archive yourself, "
                    "unpack it and pass its folder, as in --data ward-ir=PATH."
                ) from error
    return root


def listing_sha256(digests: dict[str, str]) -> str:
    """Returns the checksum of what `sha256sum *.png` prints for files with these names and digests."""
    return hashlib.sha256("".join(f"{digests[name]}  {name}\n" for name in sorted(digests)).encode()).hexdigest()


def _fetch(scratch: Path) -> Path:
    """Downloads the archive into `scratch`, and returns the folder of its photographs after checking them."""
    import pooch  # here, so that training needs no download library

    archive = scratch / "repository.zip"
    folder = scratch / "WARD"
    digests = {}
    pooch.get_logger().info("Downloading WARD (100 MB or more, once) from %s", ARCHIVE_URL)
    pooch.HTTPDownloader(chunk_size=2**20, timeout=60)(ARCHIVE_URL, str(archive), None)
    folder.mkdir()
    with zipfile.ZipFile(archive) as members:
        for found in filter(None, map(_PHOTOGRAPH.fullmatch, members.namelist())):
            content = members.read(found[0])
            (folder / found[1]).write_bytes(content)
            digests[found[1]] = hashlib.sha256(content).hexdigest()
    actual = listing_sha256(digests)
    if actual != LISTING_SHA256:
        raise ValueError(f"its {len(digests):,} photographs have the checksum {actual}, not {LISTING_SHA256}.")
    return folder
