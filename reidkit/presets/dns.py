"""DNS's settings."""

from typing import Annotated

import numpy as np
from pydantic import Field

from reidkit import augmentations, losses
from reidkit.experiment import NETWORK, Experiment, Part, Term
from reidkit.experiment.data import Data, checked_data
from reidkit.models import GatedNet
from reidkit.presets.agw import AGW_RECIPE
from reidkit.presets.scales import SMALL_NETWORK, method, scaled

SMALL_SCALES = {"smoke": {"rate": 0.01}, "demo": {"rate": 0.03}}
SHORT = {"short": {"epochs": 25}}  # the triangle keeps its shape


def triangle(
    progress: float,
    epoch: int,
    epochs: int,
    step: int,
    steps_per_epoch: int,
    warmup: Annotated[float, Field(gt=0, lt=1)] = 0.16,
) -> float:
    """Scales the learning rate up from 1e-4 to 1 over the fraction `warmup` of training, and then down to 0.

    The authors' code reads its table of an epoch's rates one place early, so an epoch starts with its last rate.
    """
    places = max(steps_per_epoch - 1, 1)
    return float(np.interp((epoch + (step - 1) % places / places) / max(epochs, 1), (0, warmup, 1), (1e-4, 1, 0)))


def augmented(plain: Experiment, name: str) -> Experiment:
    """Adds the augmentations that DNS uses on the data set `name`."""
    if name != "regdb":
        plain = plain.with_augmentation("hue", augmentations.hue, on="infrared")
    if name != "llcm":
        plain = plain.with_augmentation("box", augmentations.box)
    if name != "regdb":
        plain = plain.with_augmentation("erase", augmentations.erase)
    mix = 0.0 if name in ("regdb", "llcm") else 0.25
    return plain.with_augmentation("channel", augmentations.copy_channel, chance=2 / 3, mix=mix)


def dns(data: Data, scale: str = "demo") -> Experiment:
    """DNS (Jiang et al., ECCV 2024), as its code has it. A set without a recipe of its own gets SYSU-MM01's.

    Args:
        data: A data set from `rk.load_data`.
        scale: "smoke", "demo", "short" or "paper".
    Returns:
        An experiment with the losses "identity", "circle", "alignment" and "distillation".
    """
    name = checked_data(data).name
    terms = {
        "identity": Term.of(losses.identity),
        "circle": Term.of(losses.circle, divide_by_rows=True),
        "alignment": Term.of(losses.alignment, 0.2),
        "distillation": Term.of(losses.Distillation),
    }
    own = {"people_per_batch": 6, "epochs": 100, "rate": 0.1 if name == "regdb" else 0.2}
    recipe = AGW_RECIPE.changed(own | {"rate_shares": {"backbone.stage3.": 0.2, "backbone.stage4.": 0.25}})
    plain = method("dns", data, Part.of(GatedNet, NETWORK, {}), terms, recipe).with_schedule(triangle)
    return scaled(augmented(plain, name).vary(flip_test=True, rank_by="dot"), scale, SMALL_NETWORK, SMALL_SCALES, SHORT)
