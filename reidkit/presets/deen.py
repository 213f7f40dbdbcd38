"""DEEN's settings."""

from reidkit import augmentations, losses
from reidkit.experiment import NETWORK, Experiment, Part, Term
from reidkit.experiment.data import Data, checked_data
from reidkit.models import ExpansionNet
from reidkit.presets.agw import AGW_RECIPE, AGW_SHORT
from reidkit.presets.scales import QUICK_WARMUP, SMALL_RESNET, method, scaled

SMALL_SCALES = {"demo": {"last_stride": 2, "rate": 0.1, "backbone_rate": 0.02}}
# Even at a tenth of their weights, the losses on distances collapse the features in so short a schedule.
LIGHTER = {"demo": {"triplet_weight": 0.01, "centres_weight": 0.008, "overlap_weight": 0.0001}}


def deen(data: Data, scale: str = "demo") -> Experiment:
    """DEEN (Zhang and Wang, CVPR 2023), as its code has it. A set without a recipe of its own gets LLCM's.

    Args:
        data: A data set from `rk.load_data`.
        scale: "smoke", "demo", "short" or "paper".
    Returns:
        An experiment with the losses "identity", "triplet", "centres" and "overlap".
    """
    name = checked_data(data).name
    network = Part.of(ExpansionNet, NETWORK, {"stages": 3 if name == "regdb" else 4})
    terms = {
        "identity": Term.of(losses.identity),
        "triplet": Term.of(losses.hard_triplet, margin=0.3),
        "centres": Term.of(losses.centre_mining, 0.8, margin=0.2),
        "overlap": Term.of(losses.branch_overlap, 0.01),
    }
    own = {"image_size": (384, 144), "people_per_batch": 6, "epochs": 151, "decay_epochs": (20, 80)}
    area = (0.2, 0.8) if name == "sysu" else (0.02, 0.4)
    full = (
        method("deen", data, network, terms, AGW_RECIPE.changed(own))
        .with_augmentation("grey", augmentations.grey)
        .with_augmentation("erase", augmentations.erase, area=area, fill=augmentations.MEAN)
        .vary(flip_test=True, rank_by="dot")
    )
    return scaled(full, scale, SMALL_RESNET, QUICK_WARMUP, SMALL_SCALES, LIGHTER, AGW_SHORT)
