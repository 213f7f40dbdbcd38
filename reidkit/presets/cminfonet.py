"""CMInfoNet's settings."""

from dataclasses import replace

from reidkit import losses
from reidkit.experiment import NETWORK, Experiment, Part, Recipe, Search, Term
from reidkit.experiment.data import Data
from reidkit.experiment.recipe import SearchSchedule
from reidkit.models import NonLocalNet
from reidkit.presets.agw import AGW_SHORT
from reidkit.presets.scales import QUICK_WARMUP, SMALL_RESNET, Scaled, method, scaled

# As many images as the paper's. With its four people a step, a short run is too noisy, and seeds end far apart.
DEMO_BATCH = {"people_per_batch": 8, "images_per_person": 2}
# On whole vectors, WRQ's first gradient dwarfs the identity loss's, which scatters the seeds too. Shorter vectors are
# steadier but learn more slowly, so they need the longer run.
DEMO_PACE = {"pooled_scale": 0.35, "steps_per_epoch": 40}
SMALL_SCALES: Scaled = {
    "smoke": {"search_epochs": 1, "gate_rate": 0.01},
    "demo": {"search_epochs": 1, "gate_rate": 0.01} | DEMO_BATCH | DEMO_PACE,
}
SHORT_SEARCH: Scaled = {"short": {"search_epochs": 2}}


def cminfonet(data: Data, scale: str = "demo") -> Experiment:
    """CMInfoNet (its section IV-B). AGW, which it names as its baseline, fills the gaps."""
    options = {
        "last_stride": 2,  # paper: its last map is 9×5
        "placement": "cminfonet",  # our reading: one non-local block after each stage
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
        with_replacement=True,  # our reading: AGW's sampler
        epochs=120,  # paper
        rate=0.1,  # paper
        warmup_epochs=10,  # our reading: AGW's
        decay_epochs=(20, 50),  # paper
    )
    no_consensus = {"consensus": False, "main": "global", "auxiliary": "single", "test_consensus": False}
    schedule = SearchSchedule(search_epochs=10, gate_rate=1e-3)  # our reading; paper
    search = Search(retrieval, no_consensus, schedule)  # our reading
    full = replace(method("cminfonet", data, Part.of(NonLocalNet, NETWORK, options), terms, recipe), search=search)
    return scaled(full, scale, SMALL_RESNET, QUICK_WARMUP, SMALL_SCALES, AGW_SHORT, SHORT_SEARCH)
