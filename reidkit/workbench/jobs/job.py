"""A job: one model to train, under a key that covers everything that shapes its numbers."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from reidkit.experiment import Experiment
from reidkit.training.sampling import epoch_length
from reidkit.workbench import data
from reidkit.workbench.files import digest_of
from reidkit.workbench.fingerprint import Fingerprint, fingerprint, held_values
from reidkit.workbench.identity.behaviour import Behaviour
from reidkit.workbench.identity.fine_tuning import inherited
from reidkit.workbench.identity.key import code_of, is_all_packaged, keyed_parts, loop_code, rich_options, settings_of
from reidkit.workbench.runs.folder import RunFolder
from reidkit.workbench.runs.formats import KEY_LENGTH, family_of, repeats_of
from reidkit.workbench.runs.rows import Row, store_row


@dataclass(frozen=True, eq=False)
class Job:
    experiment: Experiment
    settings: dict[str, Any]
    code: dict[str, Fingerprint]
    behaviour: Behaviour
    search: "Job | None"
    runs_folder: Path
    generation: int = 0  # tells apart code that reads the same and behaves otherwise
    label: Any = None  # of the row that asks for it
    listed_at: int = field(default_factory=time.time_ns)  # which keeps stored rows in their order

    @classmethod
    def of(cls, experiment: Experiment, runs_folder: Path, images_digest: str | None = None) -> "Job":
        images_digest = images_digest or data.digest(experiment.data.train)
        stage, parts = experiment.search_stage(), keyed_parts(experiment)
        search = cls.of(stage, runs_folder, images_digest) if stage else None
        code = {name: code_of(part) for name, part in parts.items()} | {"loop": loop_code(experiment)}
        code |= {"fine-tuning": fingerprint(inherited)} if experiment.parent else {}
        behaviour = Behaviour(experiment, thorough=not is_all_packaged(experiment))
        return cls(experiment, settings_of(experiment, images_digest), code, behaviour, search, runs_folder)

    @cached_property
    def settings_key(self) -> str:
        """Shared by runs that differ in code alone."""
        return digest_of(self.settings)[:KEY_LENGTH]

    @cached_property
    def held(self) -> Mapping[str, str]:
        """Digests of the settings that instances and closures carry within them."""
        parts = keyed_parts(self.experiment).items()
        digests = {name: held_values(part.maker, rich_options(part)) for name, part in parts}
        return {name: digest for name, digest in digests.items() if digest}

    @property
    def code_digests(self) -> dict[str, str]:
        return {name: code.digest[:KEY_LENGTH] for name, code in self.code.items()}

    @cached_property
    def key(self) -> str:
        generation = [self.generation] if self.generation else []
        return digest_of([self.settings, self.code_digests, self.search and self.search.key, *generation])[:KEY_LENGTH]

    @cached_property
    def family(self) -> str:
        return family_of(self.settings, self.code_digests)

    @property
    def repeats(self) -> str:
        return repeats_of(self.family, self.generation, self.search.generation if self.search else 0)

    @property
    def people(self) -> list[int]:
        return np.unique(self.experiment.data.train.person).tolist()

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.runs_folder / self.key)

    @cached_property
    def steps_per_epoch(self) -> int:
        return epoch_length(self.experiment.data.train.infrared, self.experiment.recipe)

    @property
    def steps(self) -> int:
        return self.experiment.recipe.epochs * self.steps_per_epoch

    @property
    def kind(self) -> str:
        return "run" if self.experiment.gate_rate is None else "search"

    def store_label(self) -> None:
        """Records the job's table row in its run's folder. A search has no row, and a waiting job has no folder."""
        if self.label is not None and self.folder.path.exists():
            store_row(self.folder, self.label, Row.of(self.experiment), self.listed_at)
