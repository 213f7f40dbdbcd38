"""The rows of a table: labels, and the experiments behind each."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from pydantic import Field, NonNegativeInt

from reidkit.errors import ReidkitError
from reidkit.experiment.experiment import Experiment
from reidkit.experiment.recipe import converted

Rows = Experiment | Mapping[str, Experiment | Sequence[Experiment]]


def labelled(rows: Rows) -> dict[str, list[Experiment]]:
    """Returns a list of experiments for each label. A lone experiment is labelled by its method."""
    if isinstance(rows, Experiment):
        return {rows.method: [rows]}
    if isinstance(rows, Mapping):
        lists: dict = {label: list(row) if isinstance(row, list | tuple) else [row] for label, row in rows.items()}
        if all(isinstance(experiment, Experiment) for row in lists.values() for experiment in row):
            return lists
    raise ReidkitError(f"Expected an experiment, or a dict from labels to experiments. Found {rows!r:.120}.")


def repeat(rows: Rows, seeds: Iterable[int]) -> dict[str, list[Experiment]]:
    """Repeats every row once for each seed.

    Args:
        rows: An experiment, or a dict from labels to experiments.
        seeds: The seeds themselves, such as `[0, 1, 2]` or `range(3)`.
    Returns:
        A dict from each label to its experiments, for `rk.train`.

    Example:
        agw = rk.presets.agw(rk.load_data("sysu", scale="smoke"), "smoke")
        rows = rk.repeat({"AGW": agw, "No triplet": agw.without("wrt")}, seeds=[0, 1, 2])
    """
    seeds = converted("seeds, a list such as [0, 1, 2],", seeds, Annotated[list[NonNegativeInt], Field(min_length=1)])
    return {
        label: [each._with_recipe({"seed": seed}) for seed in dict.fromkeys(seeds) for each in row]
        for label, row in labelled(rows).items()
    }
