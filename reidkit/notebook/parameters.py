"""Papermill only warns of a mistyped parameter, and passes many values as text. Here both are put right."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.recipe import converted

INJECTED_HEADING = "# Parameters\n"  # how papermill starts the cell that it adds
PAPERMILL_NAMES = {"PAPERMILL_INPUT_PATH", "PAPERMILL_OUTPUT_PATH"}


def assignments(source: str) -> dict[str, ast.expr]:
    statements = ast.parse(source).body
    if not all(isinstance(s, ast.Assign) and isinstance(s.targets[0], ast.Name) for s in statements):
        raise ReidkitError("A parameters cell may hold only lines of the form `name = literal`.")
    return {ast.unparse(s.targets[0]): s.value for s in statements if isinstance(s, ast.Assign)}


def declared(source: str) -> dict[str, Any]:
    """The defaults in a parameters cell. A derived value is refused, since it would ignore injected ones."""
    try:
        return {name: ast.literal_eval(value) for name, value in assignments(source).items()}
    except (ValueError, SyntaxError) as error:
        raise ReidkitError("A parameters cell may hold only literals. Derive other values in a later cell.") from error


def as_list(name: str, value: Any) -> list[Any]:
    if isinstance(value, str) and value.startswith("(") and value.endswith(")"):
        value = f"[{value[1:-1]}]"
    if isinstance(value, str) and value.startswith("["):
        try:
            value = yaml.safe_load(value)
        except yaml.YAMLError:
            raise ReidkitError(f"{name} cannot be {value!r}: expected a list, such as [1, 2].") from None
    return list(value) if isinstance(value, list | tuple) else [] if value in ("", None) else [value]


def like(name: str, value: Any, default: Any) -> Any:
    """`value` as the kind of thing that `default` is."""
    if name == "seeds":
        if not isinstance(value, list | tuple) and str(value).isdigit():
            raise ReidkitError(f"seeds={value} could be one seed or a count. Give a list, such as '[0, 1, 2]'.")
        return converted(name, as_list(name, value), list[int])
    if isinstance(default, list | tuple):
        example = default[0] if default else ""
        example = 0.0 if type(example) is int else example  # a grid of whole numbers takes fractions too
        items = [
            item if type(item) is int and example != "" else like(name, item, example) for item in as_list(name, value)
        ]
        return type(default)(items)
    if isinstance(value, bool) and not isinstance(default, bool):
        raise ReidkitError(f"{name} cannot be {value!r}: expected a value like {default!r}.")
    if isinstance(default, str) and isinstance(value, int | float):
        return str(value)
    if isinstance(default, dict) and isinstance(value, str):
        value = yaml.safe_load(value)
    return value if default is None else converted(name, value, type(default))


def checked(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    for name in values.keys() - defaults.keys() - PAPERMILL_NAMES:
        raise unknown("parameter", name, defaults)
    return {name: like(name, value, defaults[name]) for name, value in values.items() if name in defaults}


def injected(history: Sequence[str], namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that papermill set, converted. `history` is the text of the cells run so far, this one last."""
    if len(history) < 3 or not history[-2].startswith(INJECTED_HEADING):
        return {}
    return checked({name: namespace[name] for name in assignments(history[-2])}, declared(history[-3]))
