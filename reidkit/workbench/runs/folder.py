"""The files of one run. The run is done when `run.json`, the last of them, has been renamed into place."""

import io
import json
import pickle
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
import torch
from filelock import BaseFileLock, Timeout

from reidkit.errors import ReidkitError
from reidkit.workbench.files import append_text, atomic, digest_of, file_digest, lock, write_text

from .formats import FORMAT, Record, from_format_1

MALFORMED = (OSError, ValueError, KeyError, TypeError, AttributeError)  # what reading a damaged JSON file can raise


class RunFolder:
    """Reads and writes one run's folder. docs/runs.md describes each file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "run.json"
        self.weights = path / "weights.safetensors"
        self.history = path / "history.csv"
        self.epochs = path / "epochs.jsonl"
        self.sources = path / "source.json"
        self.pictures = path / "pictures.txt"
        # These exist only while the run is unfinished.
        self.first_record = path / "started.json"
        self.checkpoint = path / "resume.pt"
        self.failure = path / "failure.txt"
        self.progress = path / "progress.txt"
        # These are folders of notes: small JSON files that are added at any time.
        self.rows = path / "rows"
        self.scores = path / "scores"

    @property
    def state(self) -> str:
        """Whether the run is "done", "resumable" or "missing"."""
        if self.record.exists():
            return "done"
        return "resumable" if self.checkpoint.exists() else "missing"

    def lock(self) -> BaseFileLock:
        """Returns the lock on this run, which the operating system frees when its owner dies."""
        return lock(self.path.parent / ".locks" / self.path.name)

    def is_training(self) -> bool:
        """Tells whether any process holds the run's lock."""
        try:
            with self.lock().acquire(timeout=0):
                return False
        except (Timeout, ReidkitError) as error:  # nobody trains in a folder that cannot be written
            return isinstance(error, Timeout)

    def steps_done(self) -> int:
        """Reads how many steps an unfinished run had taken when it last said so."""
        with suppress(OSError, ValueError):
            return int(self.progress.read_bytes())
        return 0

    def note_steps(self, steps: int) -> None:
        """Tells other processes how many steps are done."""
        with suppress(ReidkitError):  # only the bar needs it, and Windows refuses while another process reads it
            write_text(self.progress, str(steps))

    def start(self, record: Record, sources: Mapping[str, str], pictures: Iterable[str]) -> None:
        """Writes what is known before training: the record, the code's syntax and the training images' digests."""
        for path in (*self.path.glob(".partial-*"), self.failure):
            path.unlink(missing_ok=True)
        write_text(self.sources, json.dumps(sources, indent=1, sort_keys=True))
        write_text(self.pictures, "".join(f"{digest}\n" for digest in sorted(set(pictures))))
        write_text(self.first_record, sealed(record))

    def log(self, history: pd.DataFrame, epochs: Iterable[Record], afresh: bool = False) -> None:
        """Adds steps and epochs to the logs, or with `afresh` replaces the logs."""
        write = write_text if afresh else append_text
        write(self.history, history.to_csv(index=False, header=afresh, lineterminator="\n"))
        write(self.epochs, "".join(f"{json.dumps(epoch)}\n" for epoch in epochs))

    def read_epochs(self) -> list[Record]:
        """Reads the summary of each epoch so far."""
        return [json.loads(line) for line in whole_lines(self.epochs).splitlines()]

    def write_checkpoint(self, checkpoint: Mapping[str, Any], steps: int) -> None:
        """Replaces the checkpoint, which was taken after this many steps."""
        content = io.BytesIO()  # torch hides a full disk's error when it writes the file itself
        torch.save(checkpoint, content)
        with atomic(self.checkpoint) as scratch:
            scratch.write_bytes(content.getbuffer())
        self.note_steps(steps)

    def read_checkpoint(self) -> dict[str, Any] | None:
        """Reads the checkpoint, if there is one. No code in it is run."""
        if not self.checkpoint.exists():
            return None
        with (
            suppress(zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, OSError, EOFError),
            zipfile.ZipFile(self.checkpoint) as archive,
        ):
            if archive.testzip() is None:  # torch.load does not test the checksums
                return torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        raise ReidkitError(
            f"The checkpoint {self.checkpoint} is damaged. Delete that file to train this run from the start. "
            "Finished runs are unharmed."
        )

    def finish(self, record: Record, weights: Mapping[str, torch.Tensor]) -> None:
        """Writes the weights, and then the record with every file's checksum."""
        tensors = {
            name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in weights.items()
        }
        with atomic(self.weights) as scratch:
            size = scratch.write_bytes(safetensors.torch.save(tensors))
        files = (self.weights, self.history, self.epochs, self.sources, self.pictures)
        checksums = {path.name: file_digest(path) for path in files}
        write_text(self.record, sealed(record | {"checksums": checksums, "weights_bytes": size}))
        self.tidy()

    def tidy(self) -> None:
        """Deletes the files that a finished run no longer needs."""
        for path in (self.checkpoint, self.progress, self.first_record):
            with suppress(OSError):
                path.unlink()

    def write_note(self, path: Path, note: Record) -> None:
        """Writes a note with its checksum, its run and its own name, so that it cannot pass for another."""
        with suppress(ReidkitError):  # a run in a folder that cannot be written can still be used
            write_text(path, sealed(note | {"run": self.path.name, "name": path.name}, indent=None))

    def read_note(self, path: Path) -> Record:
        """Reads a note, unless it was changed or moved."""
        with suppress(*MALFORMED):
            note = json.loads(path.read_bytes())
            if note.pop("checksum") == digest_of(note) and (note["run"], note["name"]) == (self.path.name, path.name):
                return note
        raise ReidkitError(
            f"{path} is damaged. Restore it, or delete it and evaluate the run again where its images are. The run "
            "itself is unharmed."
        )

    def damaged(self, path: Path) -> ReidkitError:
        """Makes the error for one of the run's files that is not as it was written."""
        return ReidkitError(
            f"Run {self.path.name} is damaged: {path} is missing or has changed. Restore that file, or remove the run "
            f"with `reidkit runs remove {self.path.name}` and train it again."
        )

    def read_record(self) -> Record:
        """Reads the record, in today's format. An unfinished run has the one from its start."""
        path = self.first_record if self.first_record.exists() and not self.record.exists() else self.record
        is_newer = False
        with suppress(*MALFORMED):
            record = json.loads(path.read_bytes())
            if record["format"] == 1:
                return from_format_1(record, json.loads(self.sources.read_bytes()) if self.sources.exists() else {})
            is_newer = record["format"] > FORMAT
            if not is_newer and record.pop("checksum") == digest_of(record) and record["key"] == self.path.name:
                return {"ancestors": []} | record
        if is_newer:
            raise ReidkitError(f"{self.path} has a later run format than {FORMAT}, which this reads. Upgrade reidkit.")
        raise self.damaged(path)

    def verify(self, record: Record) -> None:
        """Raises unless a finished run's files are as it wrote them. Of the weights, only the size is checked."""
        for name, checksum in record.get("checksums", {}).items():
            path = self.path / name
            if not path.is_file() or (path != self.weights and file_digest(path) != checksum):
                raise self.damaged(path)
        if "weights_bytes" in record and self.weights.stat().st_size != record["weights_bytes"]:
            raise self.damaged(self.weights)
        if record["format"] == 1 and whole_lines(self.history).count("\n") != record["steps"] + 1:
            raise self.damaged(self.history)


def sealed(record: Record, indent: int | None = 1) -> str:
    """Writes a record as JSON, with the format's number and a checksum."""
    whole = json.loads(json.dumps({"format": FORMAT, **record}))
    return json.dumps(whole | {"checksum": digest_of(whole)}, indent=indent)


def whole_lines(path: Path) -> str:
    """Reads what a log holds so far, without a line that another process is still writing."""
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    return text[: text.rfind("\n") + 1]
