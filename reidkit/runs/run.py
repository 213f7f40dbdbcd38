"""A stored run."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor, nn

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Testing
from reidkit.models.weights import read_safetensors
from reidkit.runs.folder import RunFolder, whole_lines
from reidkit.runs.rebuilding import load_network
from reidkit.scoring.embedding import Embedder


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    folder: Path
    record: dict[str, Any]  # run.json
    experiment: Experiment | None = None  # None for a run opened by its key
    other_code: bool = False  # reused, at the user's request, although the code has changed since
    own_classes: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # given with its key

    @classmethod
    def open(cls, folder: RunFolder, experiment: Experiment | None = None) -> "Run":
        return cls(folder.path, folder.read_record(), experiment)

    def __repr__(self) -> str:
        record = self.record
        flag = ", COLLAPSED" if record["collapsed"] else "" if record["finished"] else ", unfinished"
        return f"<{record['kind']} {self.key}: {record['method']} on {record['data']}, {record['scale']} scale{flag}>"

    @property
    def files(self) -> RunFolder:
        return RunFolder(self.folder)

    @property
    def key(self) -> str:
        return self.record["key"]

    @property
    def state(self) -> str:
        """As of now: "done", "training", "resumable", or "unfinished" if there is no checkpoint yet."""
        state = self.files.state
        return "training" if state != "done" and self.files.is_training() else state.replace("missing", "unfinished")

    @property
    def seed(self) -> int:
        return self.record["settings"]["recipe"]["seed"]

    @property
    def image_size(self) -> tuple[int, int]:
        height, width = self.record["settings"]["recipe"]["image_size"]
        return height, width

    @property
    def testing(self) -> Testing:
        """The experiment's, or for a run opened by its key the method's own."""
        return self.experiment.testing if self.experiment else Testing(**self.record["testing"])

    @property
    def history(self) -> pd.DataFrame:
        """One row a step so far: step, epoch, rate, each loss before weighting, spread and separation."""
        return self.files.read_history()

    @property
    def epochs(self) -> pd.DataFrame:
        """One row an epoch so far: the means of `history`, with `collapsed`, `seconds` and any monitoring scores."""
        means = self.history.drop(columns="step").groupby("epoch", as_index=False).mean()
        notes = pd.DataFrame(self.files.read_epochs() or means[["epoch"]])
        return means.merge(notes[["epoch", *notes.columns.difference(means.columns, sort=False)]], "left", "epoch")

    @property
    def sources(self) -> dict[str, str]:
        """The code that made the run, function by function."""
        return json.loads(self.files.sources.read_text(encoding="utf-8"))

    @property
    def training_pictures(self) -> set[str]:
        """A digest of each picture that it has learnt from."""
        return set(whole_lines(self.files.pictures).split())

    def verified(self) -> "Run":
        """Itself, if it is finished and undamaged."""
        if not self.record["finished"]:
            raise ReidkitError(
                f"Run {self.key} was not finished when it was opened. Train it again, and it will resume."
            )
        self.files.verify(self.record)
        return self

    def weights(self, prefix: str = "") -> dict[str, Tensor]:
        """The last epoch's weights, under "network." and "losses.of_<name>.", or those under `prefix`, without it."""
        stored = read_safetensors(self.verified().files.weights)
        return {name.removeprefix(prefix): value for name, value in stored.items() if name.startswith(prefix)}

    def network(self) -> nn.Module:
        """A plain module in eval mode on the CPU, from uint8 images (N, H, W, 3) and bool `infrared` (N,) to (N, D)."""
        return Embedder(load_network(self, "cpu"), self.testing.flip_test)
