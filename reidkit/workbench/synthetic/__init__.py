"""Seeded drawings of pedestrians, written in the official layouts so that the real readers read them."""

import json
import shutil
from pathlib import Path

from reidkit.errors import ReidkitError, unknown
from reidkit.scale import checked_scale
from reidkit.workbench.config import cache_folder
from reidkit.workbench.files import digest_of, file_digest, lock, write_text
from reidkit.workbench.synthetic.stand_ins import WRITERS
from reidkit.workbench.synthetic.tree import Tree

__all__ = ["generated_root", "write_tree"]


def write_tree(name: str, folder: Path | str, scale: str) -> None:
    """Write the stand-in for set `name` into a new or empty `folder`. Its manifest, `generated.json`, comes last."""
    _check_request(name, scale)
    tree = Tree(name, Path(folder), small=scale == "smoke")
    if tree.root.is_dir() and any(tree.root.iterdir()):
        raise ReidkitError(f"Expected a new or empty folder, but {folder} holds files. Choose another folder.")
    try:
        WRITERS[name](tree)
    except OSError as error:
        raise ReidkitError(
            f"Could not write generated people to {folder}: {error.strerror or error}. "
            "Check that the disk has room and is writable, then run again."
        ) from error
    manifest = {"format": 1, "name": name, "scale": scale, "counts": tree.counts()}
    write_text(tree.root / "generated.json", json.dumps(manifest, indent=2) + "\n")


def generated_root(name: str, scale: str) -> Path:
    """The stand-in's folder in the cache. The first process to ask writes it, and the others wait."""
    _check_request(name, scale)
    scale = "demo" if scale == "short" else scale  # the same people, which training resizes
    root = cache_folder() / "generated" / f"{name}-{scale}-{_source_digest()}"
    if root.is_dir():
        return root
    try:
        with lock(root.with_name(f"{root.name}.lock")):
            if not root.is_dir():
                scratch = root.with_name(f".partial-{root.name}")
                shutil.rmtree(scratch, ignore_errors=True)  # left by a process that was killed
                write_tree(name, scratch, scale)
                scratch.rename(root)
    except OSError as error:
        raise ReidkitError(
            f"Could not use the cache at {root.parent}: {error.strerror or error}. "
            "Set REIDKIT_CACHE to a folder that you can write to."
        ) from error
    return root


def _check_request(name: str, scale: str) -> None:
    if name not in WRITERS:
        raise unknown("generated data set", name, WRITERS)
    if checked_scale(scale) == "paper":
        raise ReidkitError("There are no generated people at paper scale. Use the real data set, or a smaller scale.")


def _source_digest() -> str:
    """Changes with any edit to the generator, so that a cached tree is never stale."""
    return digest_of([file_digest(file) for file in sorted(Path(__file__).parent.glob("*.py"))])[:12]
