"""The rows of a table: labels, and the experiments behind each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.experiment.experiment import Experiment

Rows = Experiment | Mapping[str, Experiment | Sequence[Experiment]]


def labelled(rows: Rows) -> dict[str, list[Experiment]]:
    if isinstance(rows, Experiment):
        return {rows.method: [rows]}
    if isinstance(rows, Mapping):
        lists: dict[str, list[Any]] = {
            label: list(row) if isinstance(row, list | tuple) else [row] for label, row in rows.items()
        }
        if all(isinstance(experiment, Experiment) for row in lists.values() for experiment in row):
            return lists
    raise ReidkitError(f"Expected an experiment, or a dict from labels to experiments. Found {rows!r:.120}.")


def repeat(rows: Rows, seeds: Iterable[int]) -> dict[str, list[Experiment]]:
    """Every row once for each seed."""
    distinct = list(dict.fromkeys(seeds))
    if not distinct:
        raise ReidkitError("Expected at least one seed, such as [0, 1, 2].")
    return {label: [e.vary(seed=seed) for seed in distinct for e in row] for label, row in labelled(rows).items()}


def expand(rows: Rows) -> dict[str, list[Experiment]]:
    """One experiment for each model to train: RegDB needs one for every split."""
    return {
        label: [replace(e, data=e.data.with_split(split), splits=(split,)) for e in row for split in e.splits]
        for label, row in labelled(rows).items()
    }
