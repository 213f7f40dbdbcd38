"""The files of one run. It is done when `run.json`, the last of them, has been renamed into place."""

import io
import json
import pickle
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
import torch
from filelock import BaseFileLock, Timeout

from reidkit.errors import ReidkitError
from reidkit.workbench.files import append_text, atomic, digest_of, file_digest, lock, write_text
from reidkit.workbench.runs.formats import FORMAT, from_format_1


@dataclass(frozen=True)
class File:
    """A file of the folder, by its name."""

    name: str

    def __get__(self, folder: "RunFolder", _kind: type) -> Path:
        return folder.path / self.name


class RunFolder:
    record, first_record = File("run.json"), File("started.json")
    weights, history, epochs = File("weights.safetensors"), File("history.csv"), File("epochs.jsonl")
    sources, pictures = File("source.json"), File("pictures.txt")
    checkpoint, failure, progress = File("resume.pt"), File("failure.txt"), File("progress.txt")
    rows, scores = File("rows"), File("scores")  # folders of notes, which are added after the run is done

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def state(self) -> str:
        return "done" if self.record.exists() else "resumable" if self.checkpoint.exists() else "missing"

    def lock(self) -> BaseFileLock:
        """The operating system's lock on this run, which it frees when the owner dies."""
        return lock(self.path.parent / ".locks" / self.path.name)

    def is_training(self) -> bool:
        try:
            with self.lock().acquire(timeout=0):
                return False
        except (Timeout, ReidkitError) as error:  # nobody trains in a folder that cannot be written
            return isinstance(error, Timeout)

    def steps_done(self) -> int:
        """How far an unfinished run had got when it last said so."""
        try:
            return int(self.progress.read_text(encoding="utf-8"))
        except (OSError, ValueError):
            return 0

    def note_steps(self, steps: int) -> None:
        with suppress(ReidkitError):  # only the bar needs it, and Windows refuses while another process reads it
            write_text(self.progress, str(steps))

    def start(self, record: Mapping[str, Any], sources: Mapping[str, str], pictures: Sequence[str]) -> None:
        for path in (*self.path.glob(".partial-*"), self.failure):
            path.unlink(missing_ok=True)
        write_text(self.sources, json.dumps(sources, indent=1, sort_keys=True))
        write_text(self.pictures, "".join(f"{digest}\n" for digest in sorted(set(pictures))))
        write_text(self.first_record, sealed(record))

    def log(self, history: pd.DataFrame, epochs: Sequence[Mapping[str, Any]], afresh: bool = False) -> None:
        """Adds steps and epochs to the logs, or with `afresh` replaces them."""
        write = write_text if afresh else append_text
        write(self.history, history.to_csv(index=False, header=afresh, lineterminator="\n"))
        write(self.epochs, "".join(f"{json.dumps(epoch)}\n" for epoch in epochs))

    def read_history(self) -> pd.DataFrame:
        return pd.read_csv(io.StringIO(whole_lines(self.history) or "step,epoch,rate"))

    def read_epochs(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in whole_lines(self.epochs).splitlines()]

    def write_checkpoint(self, checkpoint: Mapping[str, Any], steps: int) -> None:
        content = io.BytesIO()  # torch hides a full disk's error when it writes the file itself
        torch.save(checkpoint, content)
        with atomic(self.checkpoint) as scratch:
            scratch.write_bytes(content.getbuffer())
        self.note_steps(steps)

    def read_checkpoint(self) -> dict[str, Any] | None:
        if not self.checkpoint.exists():
            return None
        try:
            with zipfile.ZipFile(self.checkpoint) as archive:  # torch.load does not test the checksums
                if archive.testzip():
                    raise zipfile.BadZipFile("a checksum differs")
            return torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, OSError, EOFError) as error:
            raise ReidkitError(
                f"The checkpoint {self.checkpoint} is damaged. Delete that file to train this run from the start. "
                "Finished runs are unharmed."
            ) from error

    def finish(self, record: Mapping[str, Any], weights: Mapping[str, torch.Tensor]) -> None:
        tensors = {
            name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in weights.items()
        }
        with atomic(self.weights) as scratch:
            scratch.write_bytes(safetensors.torch.save(tensors))
        files = (self.weights, self.history, self.epochs, self.sources, self.pictures)
        write_text(self.record, sealed({**record, "checksums": {path.name: file_digest(path) for path in files}}))
        for path in (self.checkpoint, self.progress, self.first_record):
            path.unlink(missing_ok=True)

    def write_note(self, path: Path, note: Mapping[str, Any]) -> None:
        with suppress(ReidkitError):  # a run in a folder that cannot be written can still be used
            write_text(path, sealed({"run": self.path.name, "name": path.name, **note}, indent=None))

    def read_note(self, path: Path) -> dict[str, Any]:
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            note = json.loads(path.read_bytes())
            if note.pop("checksum") == digest_of(note) and (note["run"], note["name"]) == (self.path.name, path.name):
                return note
        raise ReidkitError(
            f"{path} is damaged. Restore it, or delete it and evaluate the run again where its images are. The run "
            "itself is unharmed."
        )

    def damaged(self, path: Path) -> ReidkitError:
        return ReidkitError(
            f"Run {self.path.name} is damaged: {path} is missing or has changed. Restore that file, or remove the run "
            f"with `reidkit runs remove {self.path.name}` and train it again."
        )

    def read_record(self) -> dict[str, Any]:
        """In today's format. An unfinished run's is the one from its start."""
        path = self.first_record if self.first_record.exists() and not self.record.exists() else self.record
        try:
            record = json.loads(path.read_text(encoding="utf-8"))
            found = record["format"]
            if found == 1:
                return from_format_1(record, json.loads(self.sources.read_bytes()) if self.sources.exists() else {})
            if found == FORMAT and record.pop("checksum") == digest_of(record) and record["key"] == self.path.name:
                return {"ancestors": []} | record  # only a fine-tuned run has any
            is_newer = found > FORMAT
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise self.damaged(path) from error
        if is_newer:
            raise ReidkitError(f"{self.path} has run format {found}, and this reidkit reads {FORMAT}. Upgrade reidkit.")
        raise self.damaged(path)

    def verify(self, record: Mapping[str, Any]) -> None:
        """Raises unless a finished run's files are as it wrote them. Format 1 has no checksums, only lengths."""
        for name, checksum in record.get("checksums", {}).items():
            if not (self.path / name).is_file() or file_digest(self.path / name) != checksum:
                raise self.damaged(self.path / name)
        if record["format"] == 1:
            if whole_lines(self.history).count("\n") != record["steps"] + 1:
                raise self.damaged(self.history)
            try:
                safetensors.safe_open(self.weights, "pt")
            except (safetensors.SafetensorError, OSError) as error:
                raise self.damaged(self.weights) from error


def sealed(record: Mapping[str, Any], indent: int | None = 1) -> str:
    whole = json.loads(json.dumps({"format": FORMAT, **record}))
    return json.dumps(whole | {"checksum": digest_of(whole)}, indent=indent)


def whole_lines(path: Path) -> str:
    """What a log holds so far, without a line that another process is still writing."""
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    return text[: text.rfind("\n") + 1]
