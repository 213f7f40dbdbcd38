"""What every preset shares. A smaller scale changes settings such as sizes and rates, never the code path."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Part, Recipe, Term
from reidkit.experiment.data import Data
from reidkit.experiment.scale import checked_scale

Scaled = Mapping[str, Mapping[str, Any]]  # for each scale below `paper`, the settings that differ

SMALL: dict[str, Any] = {"image_size": (96, 48), "padding": 3, "last_stride": 1}
SMALL_RESNET: Scaled = {
    "smoke": SMALL | {"backbone": "tiny", "weights": "random", "epochs": 2, "steps_per_epoch": 2, "decay_epochs": (1,)},
    "demo": SMALL | {"backbone": "resnet18", "epochs": 10, "steps_per_epoch": 15, "decay_epochs": (8,)},
}
# A short schedule must not keep the rate of 0.1: after so little warm-up, WRQ collapses the features.
QUICK_WARMUP: Scaled = {"smoke": {"rate": 0.01, "warmup_epochs": 1}, "demo": {"rate": 0.02, "warmup_epochs": 2}}


def method(name: str, data: Data, network: Part, losses: Mapping[str, Term], recipe: Recipe) -> Experiment:
    """A method as its paper has it."""
    return Experiment(name, "paper", data, data.splits, network, losses, recipe)


def scaled(full: Experiment, scale: str, *changes: Scaled) -> Experiment:
    """`full` at `scale`, as the preset that tables measure changes from. Below `paper`, only two splits are trained."""
    data, size = full.data, checked_scale(scale)
    if size == "paper" and data.generated:
        raise ReidkitError(f"Paper scale needs the real data set, not generated people. {data.how_to_obtain()}")
    if not len(data.train):
        raise ReidkitError(f"{data.label} has no training images. Train on market, then pass data= to evaluate.")
    splits = data.splits if size == "paper" else data.splits[:2]
    settings = {name: value for change in changes for name, value in change.get(size, {}).items()}
    small = full.vary(**settings, splits=splits if data.split == splits[0] else [data.split])
    return replace(small, scale=size, preset=small.description, pace={})
