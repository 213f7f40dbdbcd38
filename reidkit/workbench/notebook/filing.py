"""What notebooks have saved, with a record of each, so that nothing is lost and nothing old passes for new."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from reidkit.workbench.files import atomic, digest_of, ignore_in_git, lock, write_text

RECORDS = ".records"  # the folder of records, under the outputs folder
EARLIER = "earlier"  # the folder, beside a result, that keeps what it replaced
UNSET = {"''", "[]", "{}", "False", "'community'"}  # the values of parameters that are not worth stating
ENDINGS = {"tables": (".csv", ".md", ".tex", ".html"), "figures": (".png", ".pdf"), "executed": (".html", ".ipynb")}


@dataclass(frozen=True)
class Record:
    """What is known about one saved table, figure or executed notebook."""

    stem: str  # <kind>/<scale>/<data>/<name>[_suffix], under the outputs folder
    notebook: str
    title: str = ""  # the notebook's
    parameters: dict[str, str] = field(default_factory=dict)  # as the first cell stated them when this was saved
    code: str = ""  # a digest of the notebook's other cells
    caption: str = ""
    caveat: str = ""  # the part of the caption that even a journal's figure keeps
    facts: dict[str, str] = field(default_factory=dict)  # the settings that the book gives for it
    runs: list[str] = field(default_factory=list)  # the keys of the runs behind it
    real: bool = True  # whether any of its data are real photographs
    content: str = ""  # a digest of a table's numbers
    measured: str = ""  # a table as HTML, without the rows that it quotes
    quoted_rows: int = 0
    has_verdicts: bool = False
    failure: str = ""  # why an executed notebook did not finish
    started: float = field(default_factory=time.time)
    finished: float = 0

    @property
    def kind(self) -> str:
        """Returns the top folder: tables, figures or executed."""
        return self.stem.split("/")[0]

    @property
    def scale(self) -> str:
        """Returns the folder that names the scale."""
        return self.stem.split("/")[1]

    @property
    def data(self) -> str:
        """Returns the folder that names the data."""
        return self.stem.split("/")[2]

    @property
    def aside(self) -> str:
        """Returns the stem that it gets once something else has taken its place."""
        folder, _, name = self.stem.rpartition("/")
        digest = digest_of([self.runs, self.facts, self.caption, self.content or self.parameters])
        return f"{folder}/{EARLIER}/{digest[:8]}/{name}"

    @property
    def is_aside(self) -> bool:
        """Returns whether something else has taken its place."""
        return self.stem.split("/")[-3] == EARLIER

    def settings(self) -> str:
        """Returns its settings in words, without those that are empty or off."""
        settings = self.facts or self.parameters
        return ", ".join(f"{name} = {text}" for name, text in settings.items() if text not in UNSET)

    def path(self, outputs: Path, ending: str) -> Path:
        """Returns the path of its file with this ending. A failed notebook's files are marked in their names."""
        mark = ".failed" if self.failure else ""
        return outputs / f"{self.stem}{mark}{ending}"

    def files(self, outputs: Path) -> list[Path]:
        """Returns those of its files that exist."""
        paths = [self.path(outputs, ending) for ending in ENDINGS[self.kind]]
        return [path for path in paths if path.exists()]

    def outdates(self, other: "Record") -> bool:
        """Returns whether `other` is out of date now that this has been made."""
        if (self.notebook, self.scale) != (other.notebook, other.scale):
            return False
        if self.started <= other.finished or self.is_aside:
            return False
        if other.failure:  # one that has no parameters could not even be planned
            return self.data == other.data or not other.parameters
        if self.data != other.data:
            return self.parameters == other.parameters and (self.code != other.code or bool(self.failure))
        if self.runs and self.runs == other.runs:
            return False
        return self.kind == "executed" or (self.parameters, self.code) != (other.parameters, other.code)


def record_file(outputs: Path, stem: str) -> Path:
    """Returns the path of the record of the result at `stem`."""
    return outputs / RECORDS / f"{stem}.json"


def read_record(path: Path) -> Record | None:
    """Reads a record. A result whose record is missing or damaged is merely left out of the book."""
    with suppress(OSError, ValueError, TypeError):
        return Record(**json.loads(path.read_bytes()))
    return None


def write_record(outputs: Path, record: Record) -> None:
    """Writes a record in its place."""
    write_text(record_file(outputs, record.stem), json.dumps(asdict(record)))


def set_aside(outputs: Path, old: Record) -> None:
    """Copies a result into a folder `earlier` beside it."""
    kept = replace(old, stem=old.aside)
    for path in old.files(outputs):
        with atomic(kept.path(outputs, path.suffix)) as scratch:
            shutil.copyfile(path, scratch)
    if old.notebook:
        write_record(outputs, kept)


@contextmanager
def filing(outputs: Path, record: Record) -> Iterator[Path]:
    """Yields the stem at which to write. What was there is kept under `earlier`, unless it is the same result."""
    ignore_in_git(outputs, RECORDS, "index.html", *ENDINGS)
    with lock(outputs / RECORDS / "lock"):
        old = read_record(record_file(outputs, record.stem)) or Record(record.stem, "")
        if not old.failure:
            set_aside(outputs, old)
        record_file(outputs, record.stem).unlink(missing_ok=True)  # so that it never describes other files
        yield outputs / record.stem
        write_record(outputs, replace(record, finished=time.time()))
        if not record.failure:  # an earlier copy of this very result is no longer needed
            copy = replace(record, stem=record.aside)
            for path in [*copy.files(outputs), record_file(outputs, copy.stem)]:
                path.unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs((outputs / copy.stem).parent)


def results(outputs: Path) -> tuple[list[Record], list[Record]]:
    """Returns the current results and the earlier ones, each in the order in which they were made."""
    stored = filter(None, map(read_record, (outputs / RECORDS).rglob("[!.]*.json")))
    records = [record for record in stored if record.failure or record.files(outputs)]
    current = []
    earlier = []
    for record in sorted(records, key=lambda record: record.finished):
        if not record.is_aside and not any(other.outdates(record) for other in records):
            current.append(record)
        elif not record.failure:
            earlier.append(record)
    return current, earlier
