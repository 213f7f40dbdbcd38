"""Sweeps: the rows that vary one or more settings.

A *point* gives each swept setting one value, and a *grid* gives each setting a list of values.
"""

from collections.abc import Iterable, Mapping
from itertools import product
from numbers import Real
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment

Swept = str | Mapping[str, Iterable[Any]]
Point = dict[str, Any]
Grid = dict[str, list[Any]]


def is_number(value: Any) -> bool:
    """Tells whether a value is a number. True and False are not."""
    return isinstance(value, Real) and not isinstance(value, bool)


def shown(value: Any) -> str:
    """Writes a setting's value for a label or a tick."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(shown, value))})"
    return f"{float(value):.12g}" if is_number(value) else str(value)


def in_order(values: Iterable[Any]) -> list[Any]:
    """Returns each value once: first the numbers, rising, and then the others in the order given."""
    distinct = {shown(value): value for value in values}.values()
    return sorted(distinct, key=lambda value: value if is_number(value) else float("inf"))


def setting_label(name: str, value: Any) -> str:
    """Writes one setting, such as "beta = 2"."""
    return f"{name} = {shown(value)}"


def label_of(point: Point) -> str:
    """Writes a point, such as "tau = 0.1, beta = 2"."""
    return ", ".join(setting_label(name, value) for name, value in point.items())


def grid_of(experiment: Experiment, setting: Swept, values: Iterable[Any] | None) -> Grid:
    """Checks what a user asks to sweep, and returns each setting's values as the experiment would hold them."""
    if not isinstance(experiment, Experiment):
        raise ReidkitError(f"Expected an experiment, such as rk.presets.lpgat(data). Found {experiment!r:.80}.")
    malformed = ReidkitError(
        'Expected a setting and a list of its values, as in "tau", [0.1, 0.2], or a dict for several, as in '
        f'{{"tau": [0.1, 0.2], "beta": [1, 2]}}. Found {setting!r:.80}, {values!r:.80}.'
    )
    asked = {setting: values} if isinstance(setting, str) else setting
    if not isinstance(asked, Mapping) or (asked is setting and values is not None):
        raise malformed
    grid = {}
    for name, given in asked.items():
        if not isinstance(name, str) or not isinstance(given, Iterable) or isinstance(given, str):
            raise malformed
        grid[name] = [experiment.vary(**{name: value}).settings[name] for value in given]
    if not grid or not all(grid.values()):
        raise malformed
    return grid


def points_of(grid: Grid) -> list[Point]:
    """Returns every combination of the grid's values."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def sweep_rows(
    experiment: Experiment | Mapping[str, Experiment], setting: Swept, values: Iterable[Any] | None = None
) -> dict[str, Experiment]:
    """Makes one experiment for each value of a setting, or for each combination of several settings' values.

    Args:
        experiment: The experiment to vary. To sweep several methods, pass a dict from their names to experiments.
        setting: A name that `vary` takes, or a dict from several such names to their values.
        values: The values, if `setting` is one name.

    Returns:
        Rows for `rk.train`, with labels such as "beta = 2", or "AGW, rate = 0.1" for several methods.

    Example:
        full = rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")
        rows = rk.report.sweep_rows(full, {"tau": [0.1, 0.2], "beta": [1, 2]})
    """
    methods = experiment if isinstance(experiment, Mapping) else {"": experiment}
    rows = {}
    for name, method in methods.items():
        prefix = f"{name}, " if name else ""
        for point in points_of(grid_of(method, setting, values)):
            rows[prefix + label_of(point)] = method.vary(**point)
    return rows
