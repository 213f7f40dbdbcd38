"""Files that several processes share: whole writes, locks and digests."""

import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import BaseFileLock, FileLock

from reidkit.errors import ReidkitError


@contextmanager
def writing(path: Path, advice: str = "") -> Iterator[None]:
    """Makes the folder for `path`, and turns a failure to write it into an error that says what to do."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise ReidkitError(
            f"Could not write {path}: {error.strerror or error}. Check that the disk has room and is writable, "
            f"then run again. Earlier files are unharmed. {advice}".strip()
        ) from error


@contextmanager
def atomic(path: Path, advice: str = "") -> Iterator[Path]:
    """Yields a scratch path beside `path`, and renames it into place if the block succeeds."""
    scratch = path.with_name(f".partial-{uuid4().hex[:8]}-{path.name}")
    try:
        with writing(path, advice):
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
    finally:
        if scratch.exists():
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    """Replaces a file's text. A reader sees either the old text or the new."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def append_text(path: Path, text: str) -> None:
    """Adds text to the end of a file."""
    with writing(path), path.open("a", encoding="utf-8", newline="") as file:
        file.write(text)


def ignore_in_git(folder: Path, *names: str) -> None:
    """Keeps these entries of `folder` out of git, since they may show people. The user's own files stay visible."""
    path = folder / ".gitignore"
    if not path.exists():
        write_text(path, "/.gitignore\n")
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
    missing = [f"/{name}" for name in names if f"/{name}" not in lines]
    if missing:
        append_text(path, "\n".join(["", *missing, ""]))


def lock(path: Path) -> BaseFileLock:
    """Returns the operating system's lock on the file `path`, not yet taken. It is freed when its owner dies."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if sys.platform != "win32":
            import fcntl

            with tempfile.TemporaryFile(dir=path.parent) as probe:  # filelock takes any refusal for a busy lock
                fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        raise ReidkitError(
            f"Cannot lock a file in {path.parent}: {error.strerror or error}. The disk must be writable, have room "
            "and support flock. Set REIDKIT_CACHE or REIDKIT_OUTPUTS, whichever this is under, to a folder that does."
        ) from error
    return FileLock(path)


def digest_of(value: object) -> str:
    """Computes the SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """Computes the SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
