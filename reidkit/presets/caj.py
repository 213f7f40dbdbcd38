"""CAJ's settings."""

from reidkit import augmentations, losses
from reidkit.experiment import Experiment, Term
from reidkit.experiment.data import Data
from reidkit.presets.agw import AGW_NETWORK, AGW_RECIPE, AGW_SHORT
from reidkit.presets.scales import QUICK_WARMUP, SMALL_RESNET, method, scaled

# The triplet stays at its cap through a short run, and cross-entropy alone needs a higher learning rate.
SMALL_SCALES = {"demo": {"last_stride": 2, "rate": 0.06}}


def caj(data: Data, scale: str = "demo") -> Experiment:
    """CAJ (Ye et al., ICCV 2021), as its code has it: AGW, with a second view in one channel and a squared triplet.

    Args:
        data: A data set from `rk.load_data`.
        scale: "smoke", "demo", "short" or "paper".
    Returns:
        An experiment with the losses "identity" and "triplet".
    """
    terms = {"identity": Term.of(losses.identity), "triplet": Term.of(losses.squared_triplet)}
    full = (
        method("caj", data, AGW_NETWORK, terms, AGW_RECIPE.changed({"epochs": 100, "visible_views": 2}))
        .with_augmentation("erase", augmentations.erase)
        .with_augmentation("exchange", augmentations.second_view)
        .with_augmentation("channel", augmentations.copy_channel, chance=7 / 8, mix=1 / 7, on="infrared")
        .vary(flip_test=True)
    )
    return scaled(full, scale, SMALL_RESNET, QUICK_WARMUP, SMALL_SCALES, AGW_SHORT)
