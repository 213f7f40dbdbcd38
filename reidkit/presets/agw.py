"""AGW's settings."""

from reidkit import losses
from reidkit.experiment import NETWORK, Experiment, Part, Recipe, Term
from reidkit.experiment.data import Data
from reidkit.models import NonLocalNet
from reidkit.presets.scales import QUICK_WARMUP, SMALL_RESNET, method, scaled

AGW_NETWORK = Part.of(
    NonLocalNet, NETWORK, {"last_stride": 1, "placement": "agw", "pooling": "agw", "agw_details": True}
)
AGW_RECIPE = Recipe(
    people_per_batch=8,
    images_per_person=4,
    with_replacement=True,
    epochs=81,
    rate=0.1,
    warmup_epochs=10,
    decay_epochs=(20, 50),
)
# The short scale keeps the first 20 epochs as they are, and adds five after the first learning-rate decay.
AGW_SHORT = {"short": {"epochs": 25, "warmup_epochs": 10, "decay_epochs": (20,)}}
# AGW's 1e-6 hides every negative until all distances have shrunk. A small run then collapses for good.
SMALL_SCALES = {"demo": {"agw_arithmetic": False}}


def agw(data: Data, scale: str = "demo") -> Experiment:
    """AGW (Ye et al., TPAMI 2021), both papers' common reference, with the settings and arithmetic of its code.

    Args:
        data: A data set from `rk.load_data`.
        scale: "smoke", "demo", "short" or "paper".
    Returns:
        An experiment with the losses "identity" and "wrt".
    """
    terms = {"identity": Term.of(losses.identity), "wrt": Term.of(losses.weighted_triplet, agw_arithmetic=True)}
    full = method("agw", data, AGW_NETWORK, terms, AGW_RECIPE)
    return scaled(full, scale, SMALL_RESNET, QUICK_WARMUP, SMALL_SCALES, AGW_SHORT)
