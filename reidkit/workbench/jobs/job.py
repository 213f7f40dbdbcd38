"""A job: one model to train, under a key that covers everything that shapes its numbers."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from reidkit.experiment import Experiment
from reidkit.training.sampling import epoch_length
from reidkit.workbench import data
from reidkit.workbench.files import digest_of
from reidkit.workbench.fingerprint import Fingerprint, fingerprint, held_values
from reidkit.workbench.fingerprint.revisions import counts_as
from reidkit.workbench.identity.behaviour import Behaviour
from reidkit.workbench.identity.fine_tuning import inherited
from reidkit.workbench.identity.key import code_of, is_all_packaged, keyed_parts, loop_code, rich_options, settings_of
from reidkit.workbench.runs.folder import RunFolder
from reidkit.workbench.runs.formats import KEY_LENGTH, Record, family_of, repeats_of
from reidkit.workbench.runs.rows import Row, store_row


@dataclass(frozen=True, eq=False)
class Job:
    """One model to train, or the search that comes before one."""

    experiment: Experiment
    settings: Record
    code: dict[str, Fingerprint]  # of each component, and of the loop
    keyed_code: dict[str, str]  # the digests that stand for that code in the key
    behaviour: Behaviour
    search: "Job | None"
    runs_folder: Path
    generation: int = 0  # tells apart code that reads the same and behaves otherwise
    clashes: int = 0  # how many keys it has passed over, because other runs have them
    label: Any = None  # of the row that asks for it
    asked: Record = field(default_factory=dict)  # which `call` asked for that row, and for how many `runs`
    listed_at: int = field(default_factory=time.time_ns)  # keeps stored rows in their order

    @classmethod
    def of(cls, experiment: Experiment, runs_folder: Path, images_digest: str | None = None) -> "Job":
        """Makes an experiment's job, without looking at the stored runs."""
        images_digest = images_digest or data.digest(experiment.data.train)
        stage = experiment.search_stage()
        search = cls.of(stage, runs_folder, images_digest) if stage else None
        code = {name: code_of(part) for name, part in keyed_parts(experiment).items()}
        code["loop"] = loop_code(experiment)
        if experiment.parent:
            code["fine-tuning"] = fingerprint(inherited)
        behaviour = Behaviour(experiment, thorough=not is_all_packaged(experiment))
        settings = settings_of(experiment, images_digest)
        return cls(experiment, settings, code, short_digests(code), behaviour, search, runs_folder)

    def as_keyed_on(self, python: str) -> "Job":
        """Returns the job with the key that reidkit 0.2 gave it on another Python."""
        digests = {name: counts_as(code.unrevised, python)[:KEY_LENGTH] for name, code in self.code.items()}
        digests |= short_digests({name: code_of(part, python) for name, part in keyed_parts(self.experiment).items()})
        return replace(self, keyed_code=digests, search=self.search.as_keyed_on(python) if self.search else None)

    @cached_property
    def settings_key(self) -> str:
        """The digest that is shared by runs that differ in code alone."""
        return digest_of(self.settings)[:KEY_LENGTH]

    @cached_property
    def held(self) -> dict[str, str]:
        """Digests of the settings that instances and closures carry within them."""
        parts = keyed_parts(self.experiment).items()
        digests = {name: held_values(part.maker, rich_options(part)) for name, part in parts}
        return {name: digest for name, digest in digests.items() if digest}

    @property
    def cameras(self) -> str | None:
        """The digest of the training images' cameras, if there is user-defined code that could read them."""
        return digest_of(self.experiment.data.train.camera.tolist()) if self.behaviour.thorough else None

    @cached_property
    def key(self) -> str:
        """The name of its run."""
        parts: list[object] = [self.settings, self.keyed_code, self.search_key]
        if self.generation:
            parts.append(self.generation)
        if self.clashes:
            parts.append([self.clashes])
        return digest_of(parts)[:KEY_LENGTH]

    @property
    def search_key(self) -> str | None:
        """The key of the search that it waits for, if any."""
        return self.search.key if self.search else None

    @cached_property
    def family(self) -> str:
        """The digest that is shared by runs that differ only in seed, training images and precision."""
        return family_of(self.settings, self.keyed_code)

    @property
    def repeats(self) -> str:
        """The digest that is shared by the runs of its family that behave as it does."""
        return repeats_of(self.family, self.generation, self.search.generation if self.search else 0)

    @property
    def people(self) -> list[int]:
        """The training identities."""
        return self.experiment.data.train.people.tolist()

    @cached_property
    def folder(self) -> RunFolder:
        """The folder of its run, which need not exist yet."""
        return RunFolder(self.runs_folder / self.key)

    @cached_property
    def steps_per_epoch(self) -> int:
        """The number of batches in an epoch."""
        return epoch_length(self.experiment.data.train.infrared, self.experiment.recipe)

    @property
    def steps(self) -> int:
        """The number of steps in the whole run."""
        return self.experiment.recipe.epochs * self.steps_per_epoch

    @property
    def kind(self) -> str:
        """Whether it is a "run", or the "search" before one."""
        return "run" if self.experiment.gate_rate is None else "search"

    def store_label(self) -> None:
        """Records the job's table row in its run's folder. A search has no row, and a waiting job has no folder."""
        if self.label is not None and self.folder.path.exists():
            store_row(self.folder, self.label, Row.of(self.experiment), {"time": self.listed_at}, self.asked)


def short_digests(code: dict[str, Fingerprint]) -> dict[str, str]:
    """Shortens each fingerprint to the length of a key."""
    return {name: part.digest[:KEY_LENGTH] for name, part in code.items()}
