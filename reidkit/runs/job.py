"""A job: one model to train, under the key that covers everything that shapes its numbers."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from reidkit import data
from reidkit.data.decoding import prepare
from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Part
from reidkit.models.weights import weights_digest
from reidkit.runs import RunFolder
from reidkit.runs.fingerprint import Fingerprint, digest_of, fingerprint
from reidkit.training.loop import Trainer
from reidkit.training.sampling import epoch_length

KEY_LENGTH = 16


def plain(options: object) -> Any:
    """`options` as JSON holds them. Anything richer is named by its type here, and counted in the code's digest."""
    return json.loads(json.dumps(options, default=lambda value: f"<{type(value).__name__}>", skipkeys=True))


def described(part: Part) -> dict[str, Any]:
    return {"name": part.name, "options": plain(dict(part.options))}


def code_of(part: Part) -> Fingerprint:
    """The part's code, and those of its options that JSON cannot hold exactly."""
    simple = (type(None), bool, int, float, str)
    return fingerprint(part.maker, sorted(item for item in part.options.items() if type(item[1]) not in simple))


def code_of_parts(experiment: Experiment) -> dict[str, Fingerprint]:
    losses = {f"loss {name}": code_of(term.loss) for name, term in experiment.active_losses.items()}
    return {"network": code_of(experiment.network)} | losses


def initial_weights(experiment: Experiment) -> tuple[str, str]:
    """The source of the backbone's weights, and the backbone's name."""
    if "pretrained" not in experiment.network.arguments:
        return "random", ""
    if experiment.recipe.weights == "imagenet" and "backbone" not in experiment.network.options:
        raise ReidkitError(f"{experiment.network.name} takes `pretrained`, so it also needs an option `backbone`.")
    return experiment.recipe.weights, experiment.network.options.get("backbone", "")


@dataclass(frozen=True, eq=False)
class Job:
    experiment: Experiment
    settings: dict[str, Any]  # resolved, with digests of the training images and the initial weights
    code: dict[str, Fingerprint]
    search: "Job | None"
    runs_folder: Path

    @classmethod
    def of(cls, experiment: Experiment, runs_folder: Path, images_digest: str | None = None) -> "Job":
        images_digest = images_digest or data.digest(experiment.data.train)
        stage = experiment.search_stage()
        search = cls.of(stage, runs_folder, images_digest) if stage else None
        losses = experiment.active_losses
        settings = {
            "recipe": plain(dict(experiment.recipe)) | {"weights": weights_digest(*initial_weights(experiment))},
            "network": described(experiment.network),
            "losses": {name: described(term.loss) | {"weight": term.weight} for name, term in losses.items()},
            "gate_rate": experiment.gate_rate,
            "search": search and search.settings,
            "images": images_digest,
        }
        code = code_of_parts(experiment) | {"loop": fingerprint(Trainer, Part.build, prepare)}
        return cls(experiment, settings, code, search, runs_folder)

    @cached_property
    def settings_key(self) -> str:
        """Shared by runs that differ in code alone."""
        return digest_of(self.settings)[:KEY_LENGTH]

    @property
    def code_digests(self) -> dict[str, str]:
        return {name: code.digest[:KEY_LENGTH] for name, code in self.code.items()}

    @cached_property
    def key(self) -> str:
        return digest_of([self.settings, self.code_digests, self.search and self.search.key])[:KEY_LENGTH]

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.runs_folder / self.key)

    @property
    def steps(self) -> int:
        return self.experiment.recipe.epochs * epoch_length(self.experiment.data.train.infrared, self.experiment.recipe)

    @property
    def kind(self) -> str:
        return "run" if self.experiment.gate_rate is None else "search"
