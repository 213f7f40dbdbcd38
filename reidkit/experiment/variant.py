"""An experiment's settings as plain data: the name of each, and how they differ from its preset's."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypedDict

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.recipe import FOLLOW_EPOCHS, Parent, moved

GENERAL = ""  # the owner of the settings that are no component's options
REPEATS = ("seed", "splits", "precision")  # runs that differ in these alone are one variant
WORDS = {
    "channel_augmentation": "channel augmentation",
    "random_erasing": "random erasing",
    "flip_test": "flip averaging",
    "rerank": "re-ranking",
}
ELSEWHERE = {  # the names that AGW's code and other libraries use, and what to use here
    "lr learning_rate": "vary(rate=...) for the learning rate",
    "batch_size": "vary(people_per_batch=P, images_per_person=K) for a batch of P·K visible and P·K infrared images. "
    "AGW's --batch-size is P",
    "num_pos": "vary(images_per_person=...)",
    "img_h img_w": "vary(image_size=(height, width))",
    "arch": "vary(backbone=...)",
    "trial": "vary(splits=[...])",
    "optim optimizer optimiser": "with_optimiser(...)",
    "dataset data method scale": "a preset, as in rk.presets.agw(rk.load_data(name), scale)",
    "mode test_only": "rk.evaluate(runs, protocol)",
    "resume save_epoch": "rk.train(rows), which saves checkpoints and resumes by itself",
}


class Owner(TypedDict):
    """One component as JSON holds it: the name of its function or class, its options and their defaults."""

    maker: str | None
    options: dict[str, Any]
    defaults: dict[str, Any]


Description = Mapping[str, Owner]  # under GENERAL, "network", "optimiser", "schedule" and each component's name
Targets = dict[str, tuple[str, str]]  # from a setting's name to its owner, and the option's name there


def plain(values: object) -> Any:
    """Returns `values` as JSON holds them. Anything richer is named by its type."""

    def named(value: object) -> str:
        return value.words if isinstance(value, Parent) else f"<{type(value).__name__}>"

    return json.loads(json.dumps(values, default=named, skipkeys=True))


def setting_names(options: Mapping[str, Mapping[str, Any]]) -> Targets:
    """Gives each owner's options the names that `vary` takes. One that two owners have becomes `<owner>_<option>`."""
    uses = Counter(option for owned in options.values() for option in owned)
    targets: Targets = {}
    for owner, owned in options.items():
        for option in owned:
            name = option
            while uses[option] > 1 and (name in uses or name in targets):
                name = f"{owner or 'recipe'}_{name}"
            targets[name] = (owner, option)
    return targets


def unknown_setting(name: str, targets: Targets) -> ReidkitError:
    """Makes the error for a name that `vary` does not take, which says what to use in its place."""
    meanings = [each for each, (_, option) in targets.items() if option == name]
    if meanings:
        return ReidkitError(f"The setting {name!r} is ambiguous here. Did you mean {' or '.join(meanings)}?")
    for names, advice in ELSEWHERE.items():
        if name in names.split():
            return ReidkitError(f"Unknown setting {name!r}. Use {advice}.")
    return unknown("setting", name, targets)


def changes_from(preset: Description, now: Description) -> dict[str, Any]:
    """Lists each component that was added or replaced (by its maker) or removed (None), and each changed setting."""
    general = now[GENERAL]["options"]
    idle = {owner for owner in now if general.get(f"{owner}_weight") == 0}  # these losses count as removed
    before = {owner: owned["maker"] for owner, owned in preset.items()}
    after = {owner: owned["maker"] for owner, owned in now.items() if owner not in idle}
    changes = {owner: after.get(owner) for owner in before | after if before.get(owner) != after.get(owner)}

    usual = {owner: dict(owned["defaults"]) for owner, owned in now.items()}
    for owner in usual.keys() & preset:
        usual[owner] |= preset[owner]["options"]
    recipe = usual[GENERAL]
    for name in recipe.keys() & FOLLOW_EPOCHS:
        recipe[name] = plain(moved(recipe[name], recipe["epochs"], general["epochs"]))
    for name in (*REPEATS, *(f"{owner}_weight" for owner in idle)):
        recipe[name] = general.get(name)

    options = {owner: owned["options"] for owner, owned in now.items()}
    for name, (owner, option) in setting_names(options).items():
        value = options[owner][option]
        if owner not in idle and (option, value) not in usual[owner].items():
            if name in changes:  # A component has this name too.
                name = f"{owner or 'setting'}_{option}"
            changes[name] = value
    return changes


def in_words(changes: Mapping[str, Any]) -> str:
    """Describes `changes` for people to read. No code reads it back."""

    def phrase(name: str, value: Any) -> str:
        if name in WORDS and isinstance(value, bool):
            return WORDS[name] if value else f"no {WORDS[name]}"
        return f"no {name}" if value is None else f"{name}={value}"

    return ", ".join(phrase(name, value) for name, value in changes.items())
