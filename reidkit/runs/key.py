"""A job: one model to train, under a key that covers everything that shapes its numbers."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from reidkit import data
from reidkit.data.decoding import prepare
from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Part, Recipe
from reidkit.experiment.variant import plain
from reidkit.files import digest_of
from reidkit.models.weights import weights_digest
from reidkit.presets.gate_search import trainer_class
from reidkit.runs.checkpoints import restore, state_of
from reidkit.runs.fine_tuning import inherited
from reidkit.runs.fingerprint import Fingerprint, fingerprint, held_values
from reidkit.runs.folder import RunFolder
from reidkit.runs.formats import KEY_LENGTH, family_of, repeats_of
from reidkit.runs.witness import Behaviour
from reidkit.training.device import PixelSource, choose_precision, clean_state
from reidkit.training.sampling import epoch_length

SIMPLE = (type(None), bool, int, float, str)
ALWAYS_IN_KEY = (  # any other field of the recipe is in the key only when it is not at its default
    *("seed", "weights", "image_size", "padding", "channel_augmentation", "random_erasing", "people_per_batch"),
    *("images_per_person", "with_replacement", "epochs", "steps_per_epoch", "rate", "backbone_rate", "warmup_epochs"),
    *("decay_epochs", "momentum", "weight_decay", "loss_scale", "precision"),
)


def keyed_options(part: Part) -> dict[str, Any]:
    """At their defaults, torch's options and the package's keyword-only ones are left out: a new one moves no key."""
    arguments = part.arguments
    homes = [getattr(code, "__module__", "") for code in getattr(part.maker, "__mro__", [part.maker])]
    from_torch, from_package = homes[0].startswith("torch."), any(home.startswith("reidkit.") for home in homes)

    def left_out(name: str, value: Any) -> bool:
        argument = arguments[name]
        at_default = value is argument.default or (type(value) in (*SIMPLE, tuple) and value == argument.default)
        return at_default and (from_torch or (from_package and argument.kind is argument.KEYWORD_ONLY))

    return {name: value for name, value in part.options.items() if not left_out(name, value)}


def described(part: Part) -> dict[str, Any]:
    return {"name": part.name, "options": plain(keyed_options(part))}


def rich_options(part: Part) -> list[tuple[str, Any]]:
    """Those that JSON cannot hold exactly."""
    return sorted(item for item in keyed_options(part).items() if type(item[1]) not in SIMPLE)


def code_of(part: Part) -> Fingerprint:
    return fingerprint(part.maker, rich_options(part))


def keyed_parts(experiment: Experiment) -> dict[str, Part]:
    losses = experiment.active_losses
    parts = {
        "network": experiment.network,
        **{f"module {name}": insertion.module for name, insertion in experiment.modules.items()},
        **{f"augmentation {name}": part for name, part in experiment.augmentations.items()},
        **{f"loss {name}": term.loss for name, term in losses.items()},
        **{f"weight of {name}": term.weight for name, term in losses.items()},
        "optimiser": experiment.optimiser,
        "schedule": experiment.schedule,
    }
    return {name: part for name, part in parts.items() if isinstance(part, Part)}


def is_all_packaged(experiment: Experiment) -> bool:
    return all(part.is_packaged for part in keyed_parts(experiment).values())


def loop_code(experiment: Experiment) -> Fingerprint:
    """From a file's pixels to the last step, resuming included."""
    around = (prepare, PixelSource, choose_precision, clean_state, state_of, restore)
    return fingerprint(trainer_class(experiment), *around)


def initial_weights(experiment: Experiment) -> tuple[str, str]:
    """The source of the backbone's weights, and the backbone's name."""
    if "weights" in experiment.unused_settings or not isinstance(experiment.recipe.weights, str):
        return "random", ""
    if experiment.recipe.weights == "imagenet" and "backbone" not in experiment.network.options:
        raise ReidkitError(f"{experiment.network.name} takes `pretrained`, so it also needs an option `backbone`.")
    return experiment.recipe.weights, experiment.network.options.get("backbone", "")


def settings_of(experiment: Experiment, images_digest: str) -> dict[str, Any]:
    """Resolved, with digests in place of the training images and the initial weights."""
    fields, unused, stage = Recipe.model_fields, experiment.unused_settings, experiment.search_stage()
    recipe = {n: v for n, v in experiment.recipe if n not in unused and (n in ALWAYS_IN_KEY or v != fields[n].default)}
    losses = {
        name: described(term.loss) | {"weight": term.weight.name if isinstance(term.weight, Part) else term.weight}
        for name, term in experiment.active_losses.items()
    }
    parent = experiment.parent
    seams = {  # lists, since their order counts
        "modules": [{"piece": n, "after": i.after} | described(i.module) for n, i in experiment.modules.items()],
        "augmentations": [{"piece": name} | described(part) for name, part in experiment.augmentations.items()],
        "optimiser": experiment.optimiser and described(experiment.optimiser),
        "schedule": experiment.schedule and described(experiment.schedule),
        "parent": parent and {name: plain(getattr(parent, name)) for name in ("key", "checksum", "without", "repeats")},
    }
    return {
        "recipe": plain(recipe) | {"weights": "parent" if parent else weights_digest(*initial_weights(experiment))},
        "network": described(experiment.network),
        "losses": losses,
        "gate_rate": experiment.gate_rate,
        "search": stage and settings_of(stage, images_digest),
        "images": images_digest,
    } | {name: seam for name, seam in seams.items() if seam}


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
