"""The rows of a sweep over one setting. Each row's label carries its value, so scores alone can be plotted."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment


def shown(value: Any) -> str:
    """A setting's value, as labels and ticks give it."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(shown, value))})"
    return f"{float(value):.12g}" if is_number(value) else str(value)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def setting_label(name: str, value: Any) -> str:
    return f"{name} = {shown(value)}"


def sweep_rows(experiment: Experiment, setting: str, values: Iterable[float]) -> dict[str, Experiment]:
    """One experiment per value, labelled such as "beta = 2"."""
    varied = [(value, experiment.vary(**{setting: value})) for value in values]
    if not varied:
        raise ReidkitError(f"A sweep of {setting} needs at least one value, but the list is empty.")
    return {f"{setting} = {float(value):.12g}": row for value, row in varied}


def swept_value(label: str, setting: str) -> float | None:
    """The value in a label made by `sweep_rows` for this setting; None for any other label."""
    name, _, value = label.partition(" = ")
    try:
        return float(value) if name == setting else None
    except ValueError:
        return None
