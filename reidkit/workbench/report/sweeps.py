"""Sweeps: the rows that vary one or more settings."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment

Swept = str | Sequence[str] | Mapping[str, Iterable[Any]]


def shown(value: Any) -> str:
    """A setting's value, as labels and ticks give it."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(shown, value))})"
    return f"{float(value):.12g}" if is_number(value) else str(value)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def in_order(values: Iterable[Any]) -> list[Any]:
    """Each value once: numbers rising, and then the others as they came."""
    distinct = {shown(value): value for value in values}.values()
    return sorted(distinct, key=lambda value: value if is_number(value) else float("inf"))


def setting_label(name: str, value: Any) -> str:
    return f"{name} = {shown(value)}"


def label_of(point: Mapping[str, Any]) -> str:
    return ", ".join(setting_label(name, value) for name, value in point.items())


def grid_of(experiment: Experiment, setting: Swept, values: Iterable[Any] | None) -> dict[str, list[Any]]:
    """Each setting's values, as the experiment would hold them."""
    pairs: list[tuple[Any, Any]] = []
    if isinstance(setting, str):
        pairs = [(setting, values)]
    elif isinstance(setting, Mapping) and values is None:
        pairs = list(setting.items())
    elif isinstance(setting, list | tuple) and isinstance(values, list | tuple) and len(setting) == len(values):
        pairs = list(zip(setting, values, strict=True))
    if not pairs or not all(
        isinstance(n, str) and isinstance(v, Iterable) and not isinstance(v, str) for n, v in pairs
    ):
        raise ReidkitError(
            'Expected a setting and a list of its values, as in "tau", [0.1, 0.2], or a dict for several, as in '
            f'{{"tau": [0.1, 0.2], "beta": [1, 2]}}. Found {setting!r:.80}, {values!r:.80}.'
        )
    grid = {name: [experiment.vary(**{name: value}).settings[name] for value in given] for name, given in pairs}
    for name, given in grid.items():
        if not given:
            raise ReidkitError(f"A sweep of {name} needs at least one value, but the list is empty.")
    return grid


def points_of(grid: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def sweep_rows(experiment: Experiment, setting: Swept, values: Iterable[Any] | None = None) -> dict[str, Experiment]:
    """One experiment per value, labelled such as "beta = 2". A dict of several settings gives every combination."""
    return {label_of(point): experiment.vary(**point) for point in points_of(grid_of(experiment, setting, values))}
