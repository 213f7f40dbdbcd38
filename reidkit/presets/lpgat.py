"""LPGAT's settings."""

from reidkit import losses
from reidkit.experiment import NETWORK, Experiment, Part, Recipe, Term
from reidkit.experiment.data import Data
from reidkit.models import StripeNet
from reidkit.presets.scales import SMALL_RESNET, method, scaled

SHORT = {"short": {"epochs": 12}}  # a fifth of the schedule, so the learning rate decays at epoch 6


def lpgat(data: Data, scale: str = "demo") -> Experiment:
    """LPGAT (its section 4.3). Where it is silent, we follow the hetero-centre method, whose score its row "B" matches.

    Args:
        data: A data set from `rk.load_data`.
        scale: "smoke", "demo", "short" or "paper".
    Returns:
        An experiment with the losses "identity", "hc", "graph" and "c3l".

    Example:
        experiment = rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")
    """
    network = Part.of(StripeNet, NETWORK, {"last_stride": 1, "stripes": 6, "width": 512})  # paper
    terms = {
        "identity": Term.of(losses.identity),  # paper, Eq. 12
        "hc": Term.of(losses.hetero_centre, 0.5),  # paper: λ₁
        "graph": Term.of(losses.PairedGraph, 0.4, beta=2),  # paper: λ₂ and β
        "c3l": Term.of(losses.cross_centre_contrast, 0.5, tau=0.2),  # paper: λ₃ and τ
    }
    recipe = Recipe(
        images_per_person=8,  # paper
        with_replacement=False,  # our interpretation
        epochs=60,  # paper
        rate=0.01,  # paper
        decay_epochs=(30,),  # paper
        backbone_rate=0.1,  # our interpretation
        loss_scale=6,  # our interpretation: Eq. 12 averages the six stripes, but its baseline back-propagates their sum
    )
    return scaled(method("lpgat", data, network, terms, recipe), scale, SMALL_RESNET, SHORT)
