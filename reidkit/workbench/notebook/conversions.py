"""Converts a parameter to the type of its default. Papermill and the command line pass many values as text."""

import ast
from pathlib import PurePath
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from reidkit.errors import ReidkitError
from reidkit.experiment.recipe import converted
from reidkit.scale import checked_scale

Seed = Annotated[int, Field(ge=0, lt=2**63)]
TYPES = {"seed": Seed, "changes": dict[str, Any]}  # where the default's own type says too little
KEYWORDS = {"true": True, "false": False, "null": None}


class QuoteWords(ast.NodeTransformer):
    """Turns bare words, such as `epochs`, `ward-ir` and `lpgat/table3`, into strings."""

    def visit_Name(self, node: ast.expr) -> ast.Constant:
        """Returns the word as a constant."""
        word = ast.unparse(node).replace(" ", "")
        return ast.Constant(KEYWORDS.get(word, word))

    visit_BinOp = visit_Name


def parse(name: str, text: str) -> Any:
    """Reads a list or a dict in Python's syntax. Quotes around single words are optional."""
    try:
        tree = ast.parse(text.replace("\\", "\\\\"), mode="eval")  # a Windows path holds no escapes
        return ast.literal_eval(QuoteWords().visit(tree))
    except (SyntaxError, ValueError, TypeError):
        raise ReidkitError(
            f"{name} cannot be {text!r}: expected a list such as [1, 2] or a dict such as {{'epochs': 2}}, "
            "with any paths in quotes."
        ) from None


def convert(name: str, value: Any, default: Any) -> Any:
    """Returns the parameter `name` in the type of its `default`, or raises an error that says what to type."""
    if default is None:
        return value
    if isinstance(value, bool) and not isinstance(default, bool):
        raise ReidkitError(f"{name} cannot be {value!r}: expected a value like {default!r}.")
    if name == "scale":
        return checked_scale(value)
    if name == "seed" and str(value).startswith(("[", "(")):
        raise ReidkitError(f"seed takes one number. For several, leave it and set seeds = {value}.")
    if name == "seeds" and str(value).isdigit():
        raise ReidkitError(f"seeds={value} could be one seed or a count. Give a list, such as [0, 1, 2].")
    if isinstance(default, str):
        if isinstance(value, int | float | PurePath | None):
            value = "" if value is None else str(value)
    elif isinstance(value, str) and value.startswith(("[", "(", "{")):
        value = parse(name, value)
    elif isinstance(value, str | None) and not value and isinstance(default, list | dict):
        value = type(default)()
    if isinstance(default, list | tuple):
        items = value if isinstance(value, list | tuple | range | np.ndarray) else [value]
        return type(default)(convert_item(name, item, default) for item in items)
    value = converted(name, value, TYPES.get(name, type(default)))
    if name == "changes" and "seed" in value:
        raise ReidkitError(f"Take the seed out of changes, and set seed = {value['seed']}, a parameter of its own.")
    return value


def convert_item(name: str, item: Any, default: Any) -> Any:
    """Converts one item of a list. A grid of numbers takes both whole numbers and fractions."""
    if name == "seeds":
        return converted(name, item, Seed)
    example = default[0] if default else ""
    if type(example) in (int, float):
        return converted(name, item, int | float)
    return convert(name, item, example)
