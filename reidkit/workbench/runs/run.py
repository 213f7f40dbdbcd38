"""A stored run."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors import safe_open
from torch import Tensor

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Testing
from reidkit.experiment.recipe import Parent, is_under
from reidkit.experiment.variant import in_words
from reidkit.workbench import data
from reidkit.workbench.files import digest_of, file_digest
from reidkit.workbench.pretrained import read_safetensors
from reidkit.workbench.runs.folder import RunFolder, whole_lines
from reidkit.workbench.runs.rebuilding import load_network
from reidkit.workbench.runs.rows import Row, stored_rows_of
from reidkit.workbench.scoring.embedding import Embedder

LINEAGE = ("key", "data", "split", "population", "training_people", "stand_in")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    folder: Path
    record: dict[str, Any]  # run.json
    experiment: Experiment | None = None  # None for a run opened by its key
    other_code: bool = False  # reused, at the user's request, although the code has changed since
    own_classes: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # given with its key
    stored_row: Row | None = None  # the one of its `rows` that it stands for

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
    def checksum(self) -> str:
        """Of its weights."""
        return self.record["checksums"].get(self.files.weights.name) or file_digest(self.files.weights)

    @property
    def rows(self) -> dict[Any, "Run"]:
        """The run under each label that it has had in `rk.train` or `rk.evaluate`, tested as that row was."""
        return {label: replace(self, experiment=None, stored_row=row) for _, label, row in stored_rows_of(self.files)}

    @property
    def row(self) -> Row:
        row = Row.of(self.experiment) if self.experiment else self.stored_row or Row.recorded(self.record)
        return replace(row, trained_on=self.record["data"]) if "stand_in" in self.record else row

    @property
    def testing(self) -> Testing:
        """The experiment's or the stored row's. For a run that is only opened by its key, the method's own."""
        return self.experiment.testing if self.experiment else Testing(**self.row.testing)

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
        """A digest of each picture that it, or a run that it started from, has learnt from."""
        if self.record["format"] == 1 and self.experiment:
            return set(data.picture_digests(self.experiment.data.train))
        return set(whole_lines(self.files.pictures).split())

    def trained_on(self, dataset: data.Dataset) -> bool:
        """Whether the training images of `dataset`, in its present split, are this run's."""
        if self.experiment and dataset.train is self.experiment.data.train:
            return True
        people = dataset.train.people.tolist()
        return (
            people == self.record["training_people"] and data.digest(dataset.train) == self.record["settings"]["images"]
        )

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

    def weights_without(self, *layers: str) -> Parent:
        """For `vary(weights=...)`: this run, but for the weights of these modules or layers, such as "neck"."""
        record = self.verified().record
        if record["kind"] != "run":
            raise ReidkitError(f"{self.key} is the saliency search before a run, not a finished model. Choose a run.")
        with safe_open(self.files.weights, "pt") as file:
            names = [name.removeprefix("network.") for name in list(file.keys()) if name.startswith("network.")]
        without = tuple(sorted(set(map(str, layers))))
        changes = in_words({name: v for name, v in record["changes"].items() if name not in Testing.model_fields})
        words = f"{record['method']} on {record['data']}" + f" ({changes})" * bool(changes)
        return Parent(
            key=self.key,
            file=self.files.weights.absolute(),
            checksum=self.checksum,
            has_gates=any(name.startswith("gates.") and not is_under(name, without) for name in names),
            without=without,
            repeats=digest_of([record["experiment"], record["data"]])[:16],
            words=words + f" without {', '.join(without)}" * bool(without),
            lineage=[{name: record[name] for name in LINEAGE if name in record}, *record["ancestors"]],
            pictures=self.training_pictures,
        )

    def network(self) -> Embedder:
        """A plain module in eval mode on the CPU, from uint8 images (N, H, W, 3) and bool `infrared` (N,) to (N, D)."""
        return Embedder(load_network(self, "cpu"), self.testing.flip_test, self.record["simulated_infrared"])
