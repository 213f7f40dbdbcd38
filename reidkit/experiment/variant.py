"""An experiment's settings as plain data: the name of each, and how they differ from its preset's."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypedDict

from reidkit.experiment.part import Part
from reidkit.experiment.recipe import FOLLOW_EPOCHS, Parent, moved

GENERAL = ""  # the owner of the settings that are no part's options
REPEATS = ("seed", "splits", "precision")  # runs that differ in these alone are one variant
WORDS = {
    "channel_augmentation": "channel augmentation",
    "random_erasing": "random erasing",
    "flip_test": "flip averaging",
    "rerank": "re-ranking",
}


class Owner(TypedDict):
    maker: str | None
    options: dict[str, Any]
    defaults: dict[str, Any]


Description = Mapping[str, Owner]  # under GENERAL, "network", "optimiser", "schedule" and each piece's name


def plain(values: object) -> Any:
    """`values` as JSON holds them. Anything richer is named by its type."""

    def named(value: object) -> str:
        return value.words if isinstance(value, Parent) else f"<{type(value).__name__}>"

    return json.loads(json.dumps(values, default=named, skipkeys=True))


def describe(general: Mapping[str, Any], parts: Mapping[str, Part]) -> Description:
    owners = {
        name: Owner(maker=part.public_name, options=plain(dict(part.options)), defaults=plain(part.defaults))
        for name, part in parts.items()
    }
    return {GENERAL: Owner(maker=None, options=plain(general), defaults={})} | owners


def setting_names(options: Mapping[str, Mapping[str, Any]]) -> dict[str, tuple[str, str]]:
    """From the name that `vary` takes to (owner, option). No name reaches two.

    An option goes by `<owner>_<option>` where its own name is taken. General settings come first, then the network's.
    """
    uses = Counter(option for owned in options.values() for option in owned)

    def name(owner: str, option: str) -> str:
        first = owner == GENERAL or (owner == "network" and option not in options[GENERAL])
        return option if first or uses[option] == 1 else f"{owner}_{option}"

    return {name(owner, option): (owner, option) for owner, owned in options.items() for option in owned}


def values_of(description: Description) -> dict[str, Any]:
    options = {owner: owned["options"] for owner, owned in description.items()}
    return {name: options[owner][option] for name, (owner, option) in setting_names(options).items()}


def changes_from(preset: Description, now: Description) -> dict[str, Any]:
    """Each piece that was added or replaced (its maker) or removed (None), and each setting with a new value."""
    general, expected = now[GENERAL]["options"], dict(preset[GENERAL]["options"])
    for name in expected.keys() & FOLLOW_EPOCHS:
        expected[name] = plain(moved(expected[name], expected["epochs"], general["epochs"]))
    idle = {owner for owner in now if general.get(f"{owner}_weight") == 0}
    was, present = ({o: d[o]["maker"] for o in d if d is preset or o not in idle} for d in (preset, now))
    changes = {owner: present.get(owner) for owner in was | present if was.get(owner) != present.get(owner)}
    unmarked = {*REPEATS, *(f"{owner}_weight" for owner in idle)}
    for name, (owner, option) in setting_names({o: owned["options"] for o, owned in now.items()}).items():
        usual = expected if owner == GENERAL else now[owner]["defaults"] | preset.get(owner, {}).get("options", {})  # type: ignore[call-overload]
        value = now[owner]["options"][option]
        if owner not in idle and name not in unmarked and (option not in usual or usual[option] != value):
            changes[f"{owner or 'setting'}_{option}" if name in changes else name] = value
    return changes


def in_words(changes: Mapping[str, Any]) -> str:
    """For people to read. Nothing reads it back."""

    def phrase(name: str, value: Any) -> str:
        if name in WORDS and isinstance(value, bool):
            return WORDS[name] if value else f"no {WORDS[name]}"
        return f"no {name}" if value is None else f"{name}={value}"

    return ", ".join(phrase(name, value) for name, value in changes.items())
