"""A stored run, as `rk.train` and `rk.open_run` return it."""

import io
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Testing
from reidkit.experiment.recipe import Parent
from reidkit.experiment.variant import in_words
from reidkit.workbench import data
from reidkit.workbench.files import digest_of, file_digest
from reidkit.workbench.identity.fine_tuning import is_under
from reidkit.workbench.pretrained import read_safetensors
from reidkit.workbench.scoring.embedding import Embedder

from .folder import RunFolder, whole_lines
from .formats import Record
from .rebuilding import load_network
from .rows import Row, row_notes

LINEAGE = ("key", "data", "split", "population", "training_people", "stand_in")


@dataclass(frozen=True, eq=False)
class Run:
    """One trained model, or one that is still being trained. docs/runs.md lists the fields of its `record`."""

    folder: Path
    record: Record  # run.json
    experiment: Experiment | None = None  # None for a run that was opened by its key
    other_code: bool = False  # reused, at the user's request, although the code has changed since
    own_classes: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # given with its key
    stored_row: Row | None = None  # the one of its `rows` that it stands for

    @classmethod
    def open(cls, folder: RunFolder, experiment: Experiment | None = None) -> "Run":
        """Reads a run's record."""
        return cls(folder.path, folder.read_record(), experiment)

    def __repr__(self) -> str:
        words = "<{kind} {key}: {method} on {data}, {scale} scale".format_map(self.record)
        if self.record["collapsed"]:
            return f"{words}, COLLAPSED>"
        return f"{words}>" if self.record["finished"] else f"{words}, unfinished>"

    @cached_property
    def files(self) -> RunFolder:
        """The files in its folder."""
        return RunFolder(self.folder)

    @property
    def key(self) -> str:
        """The digest of all that shapes its numbers, which is also its folder's name."""
        return self.record["key"]

    @property
    def state(self) -> str:
        """Its state now: "done", "training", "resumable", or "unfinished" if there is no checkpoint yet."""
        state = self.files.state
        return "training" if state != "done" and self.files.is_training() else state.replace("missing", "unfinished")

    @property
    def seed(self) -> int:
        """The seed of its initial weights, batches and augmentations."""
        return self.record["settings"]["recipe"]["seed"]

    @property
    def image_size(self) -> tuple[int, int]:
        """The height and width of its images."""
        return tuple(self.record["settings"]["recipe"]["image_size"])

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of its weights."""
        return self.record["checksums"].get(self.files.weights.name) or file_digest(self.files.weights)

    @property
    def rows(self) -> dict[Any, "Run"]:
        """The run under each label that it has had in `rk.train` or `rk.evaluate`, tested as that row was."""
        notes = row_notes(self.files)
        return {note["label"]: replace(self, experiment=None, stored_row=Row(**note["row"])) for note in notes}

    @cached_property
    def row(self) -> Row:
        """What a table says of it. A run that is only opened by its key is as it was trained."""
        recorded = map(self.record.get, ("method", "scale", "data", "split", "changes", "values", "testing"))
        row = Row.of(self.experiment) if self.experiment else self.stored_row or Row(*recorded)  # type: ignore[arg-type]
        return replace(row, trained_on=self.record["data"]) if "stand_in" in self.record else row

    @cached_property
    def testing(self) -> Testing:
        """How it is tested: with `flip_test`, `rerank` and `rank_by` as in its row."""
        return Testing(**self.row.testing)

    @property
    def history(self) -> pd.DataFrame:
        """A row for each step so far: step, epoch, rate, each loss before weighting, spread, separation, accuracy."""
        return pd.read_csv(io.StringIO(self.read(self.files.history) or "step,epoch,rate"))

    @property
    def epochs(self) -> pd.DataFrame:
        """A row for each epoch so far: the means of `history`, with `collapsed`, `seconds` and monitoring scores."""
        means = self.history.drop(columns="step").groupby("epoch", as_index=False).mean()
        notes = pd.DataFrame(list(map(json.loads, self.read(self.files.epochs).splitlines())) or means[["epoch"]])
        return means.merge(notes[["epoch", *notes.columns.difference(means.columns, sort=False)]], "left", "epoch")

    @property
    def sources(self) -> dict[str, str]:
        """The code that made the run, function by function."""
        self.read(self.files.sources)
        return json.loads(self.files.sources.read_bytes())

    @property
    def training_pictures(self) -> set[str]:
        """A digest of each image that it, or a run that it started from, has trained on."""
        if self.record["format"] == 1 and self.experiment:
            return set(data.picture_digests(self.experiment.data.train))
        return set(self.read(self.files.pictures).split())

    @property
    def lineage(self) -> list[Record]:
        """Which identities it trained on, and then which ones each run that it started from did."""
        return [{name: self.record[name] for name in LINEAGE if name in self.record}, *self.record["ancestors"]]

    def read(self, path: Path) -> str:
        """Reads the whole lines of one of its text files. A finished run's file must be as it was written."""
        checksum = self.record.get("checksums", {}).get(path.name)
        if checksum and not (path.exists() and file_digest(path) == checksum):
            raise self.files.damaged(path)
        return whole_lines(path)

    def trained_on(self, dataset: data.Dataset) -> bool:
        """Tells whether the training images of `dataset`, in its present split, are this run's."""
        if self.experiment and dataset.train is self.experiment.data.train:
            return True
        same_identities = dataset.train.people.tolist() == self.record["training_people"]
        return same_identities and data.digest(dataset.train) == self.record["settings"]["images"]

    def verified(self) -> "Run":
        """Returns the run, if it is finished and undamaged. This reads its weights."""
        self.weights()
        return self

    def weights(self, prefix: str = "") -> dict[str, Tensor]:
        """Reads the last epoch's weights, whose names start with "network." or "losses.of_<name>.".

        Args:
            prefix: Gives only the weights whose names start with it, and takes it off their names.
        """
        if not self.record["finished"]:
            raise ReidkitError(
                f"Run {self.key} was not finished when it was opened. Train it again, and it will resume."
            )
        self.files.verify(self.record)
        try:
            stored = read_safetensors(self.files.weights, self.record["checksums"].get(self.files.weights.name))
        except ReidkitError as error:
            raise self.files.damaged(self.files.weights) from error
        return {name.removeprefix(prefix): value for name, value in stored.items() if name.startswith(prefix)}

    def weights_without(self, *layers: str) -> Parent:
        """Makes this run the start of another, for `vary(weights=...)`.

        Args:
            *layers: The modules or layers, such as "neck", whose weights are left behind.
        """
        record = self.record
        if record["kind"] != "run":
            raise ReidkitError(f"{self.key} is the saliency search before a run, not a finished model. Choose a run.")
        without = tuple(sorted(set(map(str, layers))))
        words = f"{record['method']} on {record['data']}"
        changes = in_words({name: v for name, v in record["changes"].items() if name not in Testing.model_fields})
        if changes:
            words += f" ({changes})"
        if without:
            words += f" without {', '.join(without)}"
        return Parent(
            key=self.key,
            file=self.files.weights.absolute(),
            has_gates=any(not is_under(f"gates.{name}", without) for name in self.weights("network.gates.")),
            checksum=self.checksum,
            without=without,
            repeats=digest_of([record["experiment"], record["data"]])[:16],
            words=words,
            lineage=self.lineage,
            pictures=self.training_pictures,
        )

    def network(self) -> Embedder:
        """Builds the trained model, as a plain module in eval mode on the CPU.

        Returns:
            A module from uint8 images (N, H, W, 3) and bool `infrared` (N,) to features (N, D).
        """
        return Embedder(load_network(self, "cpu"), self.testing.flip_test, self.record["simulated_infrared"])
