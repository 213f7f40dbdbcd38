"""Papermill and the command line pass many values as text. Here each becomes what its default is, or is refused."""

import ast
import re
from contextlib import suppress
from pathlib import PurePath
from typing import Annotated, Any

import yaml
from pydantic import Field

from reidkit.errors import ReidkitError
from reidkit.experiment.recipe import converted
from reidkit.experiment.scale import checked_scale

Seed = Annotated[int, Field(ge=0, lt=2**63)]


def parsed(name: str, text: str, example: str) -> Any:
    """A list or a dict, as Python or YAML writes it."""
    if "\\" not in text:  # Python would find escapes in a Windows path
        with suppress(ValueError, SyntaxError, TypeError):
            return ast.literal_eval(text)
    try:
        return yaml.safe_load(
            re.sub(r"(?<=[:,\[] )\(([\d\s.e+-]*,[\d\s,.e+-]*)\)", r"[\1]", text)
        )  # YAML has no tuples
    except yaml.YAMLError:
        raise ReidkitError(f"{name} cannot be {text!r}: expected a value like {example}.") from None


def as_list(name: str, value: Any) -> list[Any]:
    if isinstance(value, str) and (value.startswith("[") or (value.startswith("(") and value.endswith(")"))):
        value = parsed(name, f"[{value[1:-1]}]" if value[0] == "(" else value, "[1, 2]")
    return list(value) if isinstance(value, list | tuple | range) else [] if value in ("", None) else [value]


def as_seed(value: Any) -> int:
    if isinstance(value, list | tuple | range) or str(value).startswith("["):
        raise ReidkitError(f"seed takes one number. For several, leave it and set seeds = {value}.")
    return converted("seed", value, Seed)


def as_seeds(value: Any) -> list[int]:
    if str(value).isdigit():
        raise ReidkitError(f"seeds={value} could be one seed or a count. Give a list, such as [0, 1, 2].")
    return converted("seeds", as_list("seeds", value), list[Seed])


def as_changes(value: Any) -> dict[str, Any]:
    changes = parsed("changes", value or "{}", "{'epochs': 2}") if isinstance(value, str) else value
    if not isinstance(changes, dict) or not all(str(setting).isidentifier() for setting in changes):
        raise ReidkitError(f"changes cannot be {value!r}: expected a value like {{'epochs': 2}}.")
    if "seed" in changes:
        raise ReidkitError(
            f"The seed is a parameter of its own. Take it out of changes, and set seed = {changes['seed']}."
        )
    return changes


def like(name: str, value: Any, default: Any) -> Any:
    """`value` as the kind of thing that `default` is."""
    if isinstance(value, bool) and default is not None and not isinstance(default, bool):
        raise ReidkitError(f"{name} cannot be {value!r}: expected a value like {default!r}.")
    if name in SPECIAL:
        return SPECIAL[name](value)
    if isinstance(default, list | tuple):
        example = default[0] if default else ""
        example = 0.0 if type(example) is int else example  # a grid of whole numbers takes fractions too
        items = [
            item if type(item) is int and example != "" else like(name, item, example) for item in as_list(name, value)
        ]
        return type(default)(items)
    if isinstance(default, str) and (value is None or isinstance(value, int | float | PurePath)):
        return "" if value is None else str(value)
    if isinstance(default, dict) and isinstance(value, str):
        value = parsed(name, value, "{'name': 1}")
    return value if default is None else converted(name, value, type(default))


SPECIAL: dict[str, Any] = {"scale": checked_scale, "seed": as_seed, "seeds": as_seeds, "changes": as_changes}
