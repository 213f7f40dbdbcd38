"""What notebooks have saved, with a record of each, so that nothing is lost and nothing old passes for new."""

import json
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath

from reidkit.workbench.files import atomic, digest_of, ignore_in_git, lock, write_text

RECORDS, EARLIER, FAILED = ".records", "earlier", ".failed"
ENDINGS = {"tables": (".csv", ".md", ".tex", ".html"), "figures": (".png", ".pdf"), "executed": (".html", ".ipynb")}


@dataclass(frozen=True)
class Record:
    stem: str  # <kind>/<scale>/<data>/<name>[_suffix], under the outputs folder
    notebook: str
    title: str = ""  # the notebook's
    parameters: dict[str, str] = field(default_factory=dict)
    code: str = ""  # a digest of the notebook's other cells
    caption: str = ""
    content: str = ""  # a digest of a table's numbers
    measured: str = ""  # a table as HTML, without the rows that it quotes, if it has any
    has_verdicts: bool = False
    failure: str = ""  # why an executed notebook did not finish
    started: float = field(default_factory=time.time)
    finished: float = 0

    @property
    def kind(self) -> str:
        return self.stem.split("/")[0]

    @property
    def scale(self) -> str:
        return self.stem.split("/")[1]

    @property
    def data(self) -> str:
        return self.stem.split("/")[2]

    @property
    def aside(self) -> str:
        """Its stem once something else has taken its place."""
        stem = PurePosixPath(self.stem)
        return str(stem.parent / EARLIER / digest_of([self.parameters, self.caption, self.content])[:8] / stem.name)

    @property
    def is_aside(self) -> bool:
        return self.stem.split("/")[-3] == EARLIER

    def files(self, outputs: Path) -> list[Path]:
        stem = self.stem + FAILED * bool(self.failure)
        return [path for ending in ENDINGS[self.kind] if (path := outputs / (stem + ending)).exists()]

    def outdates(self, other: "Record") -> bool:
        """Whether `other`, of the same notebook, is out of date now that this has been made."""
        if self.scale != other.scale or self.started <= other.finished or self.is_aside:
            return False
        if other.failure:
            return self.data == other.data or not other.parameters
        if self.data != other.data:
            return self.parameters == other.parameters and (self.code != other.code or bool(self.failure))
        return self.kind == "executed" or (self.parameters, self.code) != (other.parameters, other.code)


def record_file(outputs: Path, stem: str) -> Path:
    return outputs / RECORDS / f"{stem}.json"


def read_records(paths: Iterable[Path]) -> Iterator[Record]:
    for path in paths:
        with suppress(OSError, ValueError, TypeError):  # a result without a record is merely left out of the book
            yield Record(**json.loads(path.read_bytes()))


def write_record(outputs: Path, record: Record) -> None:
    write_text(record_file(outputs, record.stem), json.dumps(asdict(record)))


def discard(outputs: Path, record: Record) -> None:
    for path in [*record.files(outputs), record_file(outputs, record.stem)]:
        path.unlink(missing_ok=True)
    with suppress(OSError):
        (outputs / record.stem).parent.rmdir()


def set_aside(outputs: Path, stem: str) -> None:
    """Copies what is at `stem` into a folder `earlier` beside it."""
    old = next(read_records([record_file(outputs, stem)]), Record(stem, ""))
    if old.failure or not (files := old.files(outputs)):
        return
    for path in files:
        with atomic((outputs / old.aside).with_name(path.name)) as scratch:
            shutil.copyfile(path, scratch)
    if old.notebook:
        write_record(outputs, replace(old, stem=old.aside))


@contextmanager
def filing(outputs: Path, record: Record) -> Iterator[Path]:
    """Yields the stem at which to write. What was there is kept under `earlier`, unless it is the same result."""
    ignore_in_git(outputs, RECORDS, "index.html", *ENDINGS)
    with lock(outputs / RECORDS / "lock"):
        set_aside(outputs, record.stem)
        record_file(outputs, record.stem).unlink(missing_ok=True)  # so that it never describes other files
        yield outputs / record.stem
        write_record(outputs, replace(record, finished=time.time()))
        if not record.failure:
            discard(outputs, replace(record, stem=record.aside))
            with suppress(OSError):
                (outputs / record.aside).parents[1].rmdir()


def results(outputs: Path) -> tuple[list[Record], list[Record]]:
    """The current results and the earlier ones, each in the order in which they were made."""
    stored = read_records((outputs / RECORDS).rglob("[!.]*.json"))
    records = sorted((r for r in stored if r.failure or r.files(outputs)), key=lambda record: record.finished)
    current, earlier = [], []
    for record in records:
        if not record.is_aside and not any(r.notebook == record.notebook and r.outdates(record) for r in records):
            current.append(record)
        elif not record.failure:
            earlier.append(record)
    return current, earlier
