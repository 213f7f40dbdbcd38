"""PMT's settings."""

from math import cos, pi

import torch
from pydantic import NonNegativeFloat

from reidkit import augmentations, losses
from reidkit.experiment import NETWORK, Experiment, Part, Recipe, Term
from reidkit.experiment.data import Data, checked_data
from reidkit.losses.checks import Share
from reidkit.models import TransformerNet
from reidkit.presets.scales import method, scaled

SMALL_TRANSFORMER = {
    "smoke": {"image_size": (96, 48), "backbone": "tiny", "weights": "random", "epochs": 2, "steps_per_epoch": 2},
    "demo": {"image_size": (96, 48), "backbone": "vit_tiny", "epochs": 8, "steps_per_epoch": 25, "dropout": 0},
}
# In 200 steps at the paper's learning rate the classifier barely moves, and the other losses only shrink the features.
FAST_HEAD = {"demo": {"rate": 0.02, "backbone_rate": 0.025, "rate_shares": {}, "floor": 0}}
LIGHTER = {"demo": {"triplet_weight": 0.1, "modality_weight": 0.05, "centres_weight": 0.05}}


def warm_cosine(
    progress: float, epoch: int, epochs: int, share: float, warmup: Share = 0.125, floor: NonNegativeFloat = 0.01
) -> float:
    """Scales the learning rate by half a cosine, stepped once an epoch, whose first fraction `warmup` is a ramp.

    Every group ends at `floor` times the full rate, whatever its `share` of that rate.
    """
    done = (epoch + 1) / max(epochs, 1)
    lowest = floor / share if share else 0.0
    height = done / warmup if done < warmup else (1 + cos(pi * done)) / 2
    return lowest + (1 - lowest) * height


def pmt(data: Data, scale: str = "demo") -> Experiment:
    """PMT (Lu et al., 2022), as its code has it. A set without a recipe of its own gets SYSU-MM01's.

    Args:
        data: A data set from `rk.load_data`.
        scale: "smoke", "demo", "short" or "paper".
    Returns:
        An experiment with the losses "identity", "triplet", "modality" and "centres".
    """
    epochs = 36 if checked_data(data).name == "regdb" else 24
    stage = {"first_stage": 6 / epochs}
    terms = {
        "identity": Term.of(losses.identity, 2.0),  # the sum of each modality's mean
        "triplet": Term.of(losses.progressive_triplet, **stage),
        "modality": Term.of(losses.modality_balance, 0.5, **stage),
        "centres": Term.of(losses.centre_ratio, 0.5, **stage),
    }
    recipe = Recipe(
        image_size=(256, 128),
        padding=0,
        people_per_batch=8,
        images_per_person=4,
        with_replacement=False,
        epochs=epochs,
        rate=3e-4,
        backbone_rate=0.5,
        rate_shares={"backbone.cls_token": 1, "backbone.pos_embed": 1, "backbone.norm.": 1},
        decay_epochs=(),
    )
    full = (
        method("pmt", data, Part.of(TransformerNet, NETWORK, {}), terms, recipe)
        .with_augmentation("grey", augmentations.early_grey, **stage)
        .with_augmentation("jitter", augmentations.jitter_or_blur)
        .with_augmentation("erase", augmentations.erase, fill=augmentations.MEAN)
        .with_optimiser(torch.optim.AdamW, weight_decay=1e-4, fused=True)
        .with_schedule(warm_cosine, warmup=3 / epochs)
    )
    short = {"short": {"epochs": epochs // 3}}  # the warm-up and the first stage keep their shares, in whole epochs
    return scaled(full, scale, SMALL_TRANSFORMER, FAST_HEAD, LIGHTER, short)
