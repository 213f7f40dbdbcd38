"""The settings and the code that go into a run's key."""

from typing import Any

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Part, Recipe
from reidkit.experiment.variant import plain
from reidkit.presets.gate_search import trainer_class
from reidkit.workbench.checkpoints import restore, state_of
from reidkit.workbench.data.decoding import prepare
from reidkit.workbench.fingerprint import Fingerprint, fingerprint
from reidkit.workbench.hardware.device import PixelSource, choose_precision, clean_state
from reidkit.workbench.pretrained import weights_digest
from reidkit.workbench.scoring.embedding import embed_pixels

SIMPLE = (type(None), bool, int, float, str)
ALWAYS_IN_KEY = (  # any other field of the recipe is in the key only when it is not at its default
    *("seed", "weights", "image_size", "padding", "channel_augmentation", "random_erasing", "people_per_batch"),
    *("images_per_person", "with_replacement", "epochs", "steps_per_epoch", "rate", "backbone_rate", "warmup_epochs"),
    *("decay_epochs", "momentum", "weight_decay", "loss_scale", "precision"),
)


def keyed_options(part: Part) -> dict[str, Any]:
    """Chooses a component's options that go into the key.

    At their defaults, torch's options and the package's keyword-only ones are left out, so a new one moves no key.
    """
    homes = [getattr(code, "__module__", "") for code in getattr(part.maker, "__mro__", [part.maker])]
    from_torch = homes[0].startswith("torch.")
    from_package = any(home.startswith("reidkit.") for home in homes)
    arguments = part.arguments
    options = {}
    for name, value in part.options.items():
        argument = arguments[name]
        at_default = value is argument.default or (type(value) in (*SIMPLE, tuple) and value == argument.default)
        may_be_left_out = from_torch or (from_package and argument.kind is argument.KEYWORD_ONLY)
        if not (at_default and may_be_left_out):
            options[name] = value
    return options


def described(part: Part) -> dict[str, Any]:
    """Describes a component by its name and options, as JSON can hold them."""
    return {"name": part.name, "options": plain(keyed_options(part))}


def rich_options(part: Part) -> list[tuple[str, Any]]:
    """Lists the options that JSON cannot hold exactly. They are fingerprinted with the code."""
    return sorted(item for item in keyed_options(part).items() if type(item[1]) not in SIMPLE)


def code_of(part: Part, python: str = "") -> Fingerprint:
    """Fingerprints a component's code. With `python`, it is as reidkit 0.2 did on that Python."""
    return fingerprint(part.maker, rich_options(part), python=python)


def keyed_parts(experiment: Experiment) -> dict[str, Part]:
    """Lists every component that shapes a run's numbers, by the name that it has in the record."""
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
    """Tells whether an experiment has no user-defined component."""
    return all(part.is_packaged for part in keyed_parts(experiment).values())


def loop_code(experiment: Experiment) -> Fingerprint:
    """Fingerprints the package's code from an image file to the last step, resuming included."""
    around = (prepare, PixelSource, choose_precision, clean_state, state_of, restore)
    return fingerprint(trainer_class(experiment), *around)


def embedding_code() -> Fingerprint:
    """Fingerprints the package's code that turns an image file into its test features."""
    return fingerprint(embed_pixels, prepare)


def initial_weights(experiment: Experiment) -> tuple[str, str]:
    """Returns the source of the backbone's first weights, and the backbone's name."""
    if "weights" in experiment.unused_settings or not isinstance(experiment.recipe.weights, str):
        return "random", ""
    if experiment.recipe.weights == "imagenet" and "backbone" not in experiment.network.options:
        raise ReidkitError(f"{experiment.network.name} takes `pretrained`, so it also needs an option `backbone`.")
    return experiment.recipe.weights, experiment.network.options.get("backbone", "")


def settings_of(experiment: Experiment, images_digest: str) -> dict[str, Any]:
    """Collects an experiment's settings, with digests in place of the training images and the initial weights."""
    unused = experiment.unused_settings
    recipe = {}
    for name, value in experiment.recipe:
        if name not in unused and (name in ALWAYS_IN_KEY or value != Recipe.model_fields[name].default):
            recipe[name] = value
    parent = experiment.parent
    stage = experiment.search_stage()
    settings = {
        "recipe": plain(recipe) | {"weights": "parent" if parent else weights_digest(*initial_weights(experiment))},
        "network": described(experiment.network),
        "losses": {
            name: described(term.loss) | {"weight": getattr(term.weight, "name", term.weight)}
            for name, term in experiment.active_losses.items()
        },
        "gate_rate": experiment.gate_rate,
        "search": settings_of(stage, images_digest) if stage else None,
        "images": images_digest,
    }
    # The rest are present only if they are used. Modules and augmentations are lists, since their order counts.
    for name, insertion in experiment.modules.items():
        module = {"piece": name, "after": insertion.after} | described(insertion.module)
        settings.setdefault("modules", []).append(module)
    for name, part in experiment.augmentations.items():
        settings.setdefault("augmentations", []).append({"piece": name} | described(part))
    if experiment.optimiser:
        settings["optimiser"] = described(experiment.optimiser)
    if experiment.schedule:
        settings["schedule"] = described(experiment.schedule)
    if parent:
        settings["parent"] = {name: plain(getattr(parent, name)) for name in ("key", "checksum", "without", "repeats")}
    if experiment.network.options.get("consensus") and experiment.recipe.visible_views > 1:
        settings["consensus_partners"] = "other modality"  # in reidkit 0.2, some had the same modality
    return settings
