"""Columns that say what each row has: its losses, modules, switches or settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.report.sweeps import shown
from reidkit.workbench.report.tables.grid import NO, YES
from reidkit.workbench.report.tables.scores import OUTSIDE
from reidkit.workbench.report.tables.statistics import Result

Names = str | Sequence[str] | Mapping[str, str]  # a dict also gives each name the text to show for it
HEADINGS = {"flip_test": "Mirror", "rerank": "Re-rank"}


def named(argument: str, names: Names, usual: Mapping[str, str] | None = None) -> dict[str, str]:
    """From each name to its text."""
    given = [names] if isinstance(names, str) else names
    if not isinstance(given, Mapping | list | tuple) or not all(isinstance(name, str) for name in given):
        raise ReidkitError(f"Expected {argument} to be a list of names, or a dict from names to text. Found {names!r}.")
    if isinstance(given, Mapping):
        return {name: text if isinstance(text, str) else str(text) for name, text in given.items()}
    return {name: (usual or {}).get(name, name) for name in given}


def tick_headings(ticks: Names, found: Sequence[Result]) -> dict[str, str]:
    headings = named("ticks", ticks, HEADINGS)
    known = {*HEADINGS, *(name for result in found for name in (*result.changes, *result.settings))}
    known |= {name.removesuffix("_weight") for name in known}
    for name in headings.keys() - known:
        raise unknown("piece or setting to tick", name, known)
    return headings


def tick(result: Result, name: str, found: Sequence[Result]) -> str:
    """Whether it has the piece or switch `name`, or the value of that setting. It is "" where nobody can know."""
    if result.method == OUTSIDE:
        return tick_of(result.settings.get(name, ""))
    if name in HEADINGS:
        return tick_of(getattr(result, name))
    if name in result.settings:
        return tick_of(result.settings[name])
    if name in result.changes:
        return tick_of(result.changes[name] is not None)
    if f"{name}_weight" in result.settings:
        return tick_of(result.settings[f"{name}_weight"] != 0)
    # Only a piece of the preset can be recorded as removed from it.
    return tick_of(any(other.method == result.method and other.changes.get(name, "") is None for other in found))


def tick_of(value: Any) -> str:
    return (YES if value else NO) if isinstance(value, bool) else shown(value)
