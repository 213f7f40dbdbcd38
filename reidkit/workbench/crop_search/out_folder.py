"""The folder that a search writes to.

A search replaces only what an earlier one wrote and nobody has edited.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from reidkit.errors import ReidkitError
from reidkit.workbench.files import atomic, file_digest, ignore_in_git, write_text

PAGES = 5
TABLE = "matches.csv"
RECORD = "search.json"
SHEETS = [f"sheet-{page + 1}.png" for page in range(PAGES)]
FORMAT = "reidkit search 1"


def written_in(folder: Path) -> set[Path]:
    """Returns the files of an earlier search in `folder` that are still as it left them."""
    if not (folder / RECORD).is_file():
        return set()
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / RECORD).read_bytes())
        if record["format"] == FORMAT:
            digests = dict(record["files"])
            present = filter(Path.is_file, map(folder.joinpath, (TABLE, *SHEETS)))
            return {folder / RECORD, *(path for path in present if file_digest(path) == digests.get(path.name))}
    return set()


def check_free(out: Path) -> None:
    """Refuses a folder that cannot be written to, or where a file of the user's would be lost."""
    ours = written_in(out)
    taken = [name for name in (TABLE, RECORD, *SHEETS) if (out / name).exists() and out / name not in ours]
    if taken:
        raise ReidkitError(
            f"{out} already has {', '.join(taken)}, which no search wrote, or which has been edited since. "
            "Move it, or choose another folder for the results."
        )
    probe = out / ".reidkit-can-write"
    write_text(probe, "")
    probe.unlink()


def write(out: Path, contents: dict[str, bytes], about: dict) -> None:
    """Replaces the earlier search's files.

    The record goes first, so that a search cut short can be run again.
    """
    check_free(out)
    ignore_in_git(out, "sheet-*.png")
    for stale in written_in(out) - {out / RECORD}:
        try:
            stale.unlink()
        except OSError as error:
            raise ReidkitError(f"Cannot replace {stale}: {error.strerror}. Close it, then search again.") from error
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    record = {"format": FORMAT, **about, "files": digests}
    for name, content in {RECORD: json.dumps(record, indent=1).encode(), **contents}.items():
        with atomic(out / name) as scratch:
            scratch.write_bytes(content)
