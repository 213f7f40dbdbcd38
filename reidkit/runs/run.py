"""A finished run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from reidkit.experiment import Experiment
from reidkit.models.weights import read_safetensors
from reidkit.runs.folder import RunFolder


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    folder: Path
    record: dict[str, Any]  # run.json
    experiment: Experiment | None = None  # None for a run opened by its key
    other_code: bool = False  # reused, at the user's request, although the code has changed since

    @classmethod
    def open(cls, folder: RunFolder, experiment: Experiment | None = None, other_code: bool = False) -> "Run":
        return cls(folder.path, folder.read_record(), experiment, other_code)

    def __repr__(self) -> str:
        record = self.record
        flag = ", COLLAPSED" if record["collapsed"] else ""
        return f"<{record['kind']} {self.key}: {record['method']} on {record['data']}, {record['scale']} scale{flag}>"

    @property
    def key(self) -> str:
        return self.record["key"]

    @property
    def seed(self) -> int:
        return self.record["settings"]["recipe"]["seed"]

    @property
    def image_size(self) -> tuple[int, int]:
        height, width = self.record["settings"]["recipe"]["image_size"]
        return height, width

    @property
    def history(self) -> pd.DataFrame:
        """One row a step: step, epoch, rate, each loss before weighting, spread and separation."""
        return pd.read_csv(RunFolder(self.folder).history)

    @property
    def sources(self) -> dict[str, str]:
        """The code that made the run, function by function."""
        return json.loads((self.folder / "source.json").read_text(encoding="utf-8"))

    def weights(self, prefix: str = "") -> dict[str, Tensor]:
        """The last epoch's weights, under "network." and "losses.of_<name>.", or those under `prefix`, without it."""
        stored = read_safetensors(RunFolder(self.folder).weights)
        return {name.removeprefix(prefix): value for name, value in stored.items() if name.startswith(prefix)}
