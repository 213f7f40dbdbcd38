"""The files of one run. It is done when `run.json`, the last of them, has been renamed into place."""

import io
import json
import pickle
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
import torch
from filelock import BaseFileLock, FileLock

from reidkit.errors import ReidkitError
from reidkit.files import atomic, write_text

FORMAT = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def history(self) -> Path:
        return self.path / "history.csv"

    @property
    def checkpoint(self) -> Path:
        return self.path / "resume.pt"

    @property
    def failure(self) -> Path:
        return self.path / "failure.txt"

    @property
    def progress(self) -> Path:
        return self.path / "progress.txt"

    @property
    def state(self) -> str:
        return "done" if self.record.exists() else "resumable" if self.checkpoint.exists() else "missing"

    def lock(self) -> BaseFileLock:
        """The operating system's lock on this run, which it frees when the owner dies."""
        return FileLock(self.path.parent / ".locks" / self.path.name)

    def steps_done(self) -> int:
        """How far an unfinished run had got when it last said so."""
        try:
            return int(self.progress.read_text(encoding="utf-8"))
        except (OSError, ValueError):
            return 0

    def note_steps(self, steps: int) -> None:
        with suppress(ReidkitError):  # only the bar needs it, and Windows refuses while another process reads it
            write_text(self.progress, str(steps))

    def clear_leftovers(self) -> None:
        for path in (*self.path.glob(".partial-*"), self.failure):
            path.unlink(missing_ok=True)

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

    def finish(
        self,
        record: Mapping[str, Any],
        weights: Mapping[str, torch.Tensor],
        history: pd.DataFrame,
        sources: Mapping[str, str],
    ) -> None:
        tensors = {
            name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in weights.items()
        }
        with atomic(self.weights) as scratch:
            scratch.write_bytes(safetensors.torch.save(tensors))
        write_text(self.history, history.to_csv(index=False, lineterminator="\n"))
        write_text(self.path / "source.json", json.dumps(sources, indent=1, sort_keys=True))
        write_text(self.record, json.dumps({"format": FORMAT, **record}, indent=1))
        self.drop_resume_state()

    def drop_resume_state(self) -> None:
        self.checkpoint.unlink(missing_ok=True)
        self.progress.unlink(missing_ok=True)

    def read_record(self) -> dict[str, Any]:
        try:
            record = json.loads(self.record.read_text(encoding="utf-8"))
            found = record["format"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ReidkitError(
                f"{self.record} is missing or damaged. Remove the run with `reidkit runs remove {self.path.name}`."
            ) from error
        if found != FORMAT:
            raise ReidkitError(f"{self.path} has run format {found}, and this reidkit reads {FORMAT}. Upgrade reidkit.")
        return record
