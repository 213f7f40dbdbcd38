"""CMInfoNet's settings."""

from dataclasses import replace

from reidkit import losses
from reidkit.experiment import NETWORK, Experiment, Part, Recipe, Search, Term
from reidkit.experiment.data import Data
from reidkit.experiment.recipe import SearchSchedule
from reidkit.models import NonLocalNet
from reidkit.presets.agw import AGW_SHORT
from reidkit.presets.scales import QUICK_WARMUP, SMALL_RESNET, method, scaled

# As many images as the paper's. With its four identities a step, a short run is too noisy, and seeds end far apart.
DEMO_BATCH = {"people_per_batch": 8, "images_per_person": 2}
# On whole vectors, WRQ's first gradient dwarfs the identity loss's, which scatters the seeds too. Shorter vectors are
# steadier but learn more slowly, so they need the longer run.
DEMO_PACE = {"pooled_scale": 0.35, "steps_per_epoch": 40}
SMALL_SCALES = {
    "smoke": {"search_epochs": 1, "gate_rate": 0.01},
    "demo": {"search_epochs": 1, "gate_rate": 0.01} | DEMO_BATCH | DEMO_PACE,
}
SHORT_SEARCH = {"short": {"search_epochs": 2}}


def cminfonet(data: Data, scale: str = "demo") -> Experiment:
    """CMInfoNet (its section IV-B). Where it is silent, we follow AGW, which it names as its baseline.

    Args:
        data: A data set from `rk.load_data`.
        scale: "smoke", "demo", "short" or "paper".
    Returns:
        An experiment with the losses "identity", "wrq", "ml" and "ib".

    Example:
        experiment = rk.presets.cminfonet(rk.load_data("sysu", scale="smoke"), "smoke")
    """
    options = {
        "last_stride": 2,  # paper: its last map is 9×5
        "placement": "cminfonet",  # our interpretation: one non-local block after each stage
        "saliency": True,  # paper
        "consensus": True,  # paper
    }
    retrieval = {"identity": Term.of(losses.identity), "wrq": Term.of(losses.weighted_quadruplet)}  # paper, Eq. 13
    terms = retrieval | {
        "ml": Term.of(losses.modality_contrast, 0.01, similarity="cosine"),  # paper: λ_ml
        "ib": Term.of(losses.Bottleneck, 0.0005, alpha=1, beta=1),  # paper: λ_ib, α and β
    }
    recipe = Recipe(
        images_per_person=4,  # paper
        with_replacement=True,  # our interpretation: AGW's sampler
        epochs=120,  # paper
        rate=0.1,  # paper
        warmup_epochs=10,  # our interpretation: AGW's
        decay_epochs=(20, 50),  # paper
    )
    no_consensus = {"consensus": False, "main": "global", "auxiliary": "single", "test_consensus": False}
    schedule = SearchSchedule(search_epochs=10, gate_rate=1e-3)  # our interpretation; paper
    search = Search(retrieval, no_consensus, schedule)  # our interpretation
    full = replace(method("cminfonet", data, Part.of(NonLocalNet, NETWORK, options), terms, recipe), search=search)
    return scaled(full, scale, SMALL_RESNET, QUICK_WARMUP, SMALL_SCALES, AGW_SHORT, SHORT_SEARCH)
