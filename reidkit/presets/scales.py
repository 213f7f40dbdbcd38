"""What every preset shares. A smaller scale changes settings such as sizes and rates, never the code path."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Part, Recipe, Term
from reidkit.experiment.data import Data, checked_data
from reidkit.scale import checked_scale

Scaled = Mapping[str, Any]  # for each scale below `paper`, the settings that differ

SMALL = {"image_size": (96, 48), "padding": 3, "last_stride": 1}
SMALL_NETWORK = {
    "smoke": SMALL | {"backbone": "tiny", "weights": "random", "epochs": 2, "steps_per_epoch": 2},
    "demo": SMALL | {"backbone": "resnet18", "epochs": 10, "steps_per_epoch": 15},
}
SMALL_RESNET = {
    "smoke": SMALL_NETWORK["smoke"] | {"decay_epochs": (1,)},
    "demo": SMALL_NETWORK["demo"] | {"decay_epochs": (8,)},
}
# A small run must not keep the learning rate of 0.1: after so little warm-up, WRQ collapses the features.
QUICK_WARMUP = {"smoke": {"rate": 0.01, "warmup_epochs": 1}, "demo": {"rate": 0.02, "warmup_epochs": 2}}


def method(name: str, data: Data, network: Part, losses: Mapping[str, Term], recipe: Recipe) -> Experiment:
    """Makes the experiment that a method's paper describes."""
    return Experiment(name, "paper", checked_data(data), data.splits, network, losses, recipe)


def scaled(full: Experiment, scale: str, *changes: Scaled) -> Experiment:
    """Makes `full` at `scale` the preset that tables measure changes from. Below `paper`, two splits are trained."""
    data = full.data
    size = checked_scale(scale)
    if size == "paper" and data.generated:
        raise ReidkitError(f"Paper scale needs the real data set, not generated people. {data.how_to_obtain()}")
    if not len(data.train):
        raise ReidkitError(f"{data.label} has no training images. Train on market, then pass data= to evaluate.")
    splits = data.splits if size == "paper" else data.splits[:2]
    settings = {}
    for change in changes:
        settings.update(change.get(size, {}))
    small = full.vary(**settings, splits=splits if data.split == splits[0] else [data.split])
    return replace(small, scale=size, preset=small.description, pace={})
