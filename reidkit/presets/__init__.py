"""The papers' settings. Each is marked "paper", or "our reading" where the paper is silent (docs/papers.md).

A smaller scale changes sizes, schedule, rate and last stride, never the code path.
"""

from dataclasses import replace
from typing import Any

from reidkit import losses
from reidkit.config import checked_scale
from reidkit.data import Dataset, how_to_obtain
from reidkit.errors import ReidkitError
from reidkit.experiment import Experiment, Part, Recipe, Search, Term
from reidkit.experiment.part import NETWORK_INPUTS
from reidkit.experiment.recipe import SearchSchedule
from reidkit.models import NonLocalNet, StripeNet

__all__ = ["agw", "cminfonet", "lpgat"]

SMALL: dict[str, Any] = {"image_size": (96, 48), "padding": 3, "last_stride": 1}
SCALED = {
    "smoke": SMALL | {"backbone": "tiny", "weights": "random", "epochs": 2, "steps_per_epoch": 2, "decay_epochs": (1,)},
    "demo": SMALL | {"backbone": "resnet18", "epochs": 10, "steps_per_epoch": 15, "decay_epochs": (8,)},
    "paper": {},
}
# A short schedule must not keep the rate of 0.1: after so little warm-up, WRQ collapses the features.
SHORT_WARMUP = {"smoke": {"rate": 0.01, "warmup_epochs": 1}, "demo": {"rate": 0.02, "warmup_epochs": 2}, "paper": {}}
SHORT_CMINFONET = {
    "smoke": {"search_epochs": 1, "gate_rate": 0.01},
    "demo": {"search_epochs": 2, "gate_rate": 0.01, "steps_per_epoch": 20},  # its batch is half the others' size
    "paper": {},
}
# Tables mark every change to a preset but these, which the papers' own rows vary or which have columns of their own.
UNMARKED = ("graph.contextual", "saliency", "consensus", "main", "auxiliary", "ml.similarity", "seed", "splits")

CMINFONET_RECIPE = Recipe(
    images_per_person=4,  # paper
    with_replacement=True,  # our reading: AGW's sampler
    epochs=120,  # paper
    rate=0.1,  # paper
    warmup_epochs=10,  # our reading: AGW's
    decay_epochs=(20, 50),  # paper
)


def lpgat(data: Dataset, scale: str = "demo") -> Experiment:
    """LPGAT (its section 4.3). The hetero-centre baseline, whose score its row "B" matches, fills the gaps."""
    network = Part.of(StripeNet, NETWORK_INPUTS, {"last_stride": 1, "stripes": 6, "width": 512})  # paper
    terms = {
        "identity": Term.of(losses.identity),  # paper, Eq. 12
        "hc": Term.of(losses.hetero_centre, 0.5),  # paper: λ₁
        "graph": Term.of(losses.PairedGraph, 0.4, beta=2),  # paper: λ₂ and β
        "c3l": Term.of(losses.cross_centre_contrast, 0.5, tau=0.2),  # paper: λ₃ and τ
    }
    recipe = Recipe(
        images_per_person=8,  # paper
        with_replacement=False,  # our reading
        epochs=60,  # paper
        rate=0.01,  # paper
        decay_epochs=(30,),  # paper
        backbone_rate=0.1,  # our reading
        loss_scale=6,  # our reading: Eq. 12 averages the six stripes, but its baseline back-propagates their sum
    )
    return scaled(Experiment("lpgat", checked_scale(scale), data, data.splits, network, terms, recipe))


def cminfonet(data: Dataset, scale: str = "demo") -> Experiment:
    """CMInfoNet (its section IV-B). AGW, which it names as its baseline, fills the gaps."""
    size = checked_scale(scale)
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
    no_consensus = {"consensus": False, "main": "global", "auxiliary": "single", "test_consensus": False}
    schedule = SearchSchedule(search_epochs=10, gate_rate=1e-3)  # our reading; paper
    search = Search("saliency", retrieval, no_consensus, schedule)  # our reading
    network = Part.of(NonLocalNet, NETWORK_INPUTS, options)
    full = Experiment("cminfonet", size, data, data.splits, network, terms, CMINFONET_RECIPE, search)
    return scaled(full, **SHORT_WARMUP[size], **SHORT_CMINFONET[size])


def agw(data: Dataset, scale: str = "demo") -> Experiment:
    """AGW (Ye et al., TPAMI 2021), both papers' common reference, with the settings of its released code."""
    size = checked_scale(scale)
    network = Part.of(NonLocalNet, NETWORK_INPUTS, {"last_stride": 1, "placement": "agw"})
    terms = {"identity": Term.of(losses.identity), "wrt": Term.of(losses.weighted_triplet)}
    recipe = CMINFONET_RECIPE.changed({"people_per_batch": 8, "epochs": 81})
    return scaled(Experiment("agw", size, data, data.splits, network, terms, recipe), **SHORT_WARMUP[size])


def scaled(full: Experiment, **changes: Any) -> Experiment:
    """`full` at its scale. Below `paper`, that includes only two of RegDB's ten splits."""
    data = full.data
    if full.scale == "paper" and data.generated:
        raise ReidkitError(f"Paper scale needs the real data set, not generated people. {how_to_obtain(data.name)}")
    if not len(data.train):
        raise ReidkitError(f"{data.label} has no training images. Train on market, then pass data= to evaluate.")
    splits = data.splits if full.scale == "paper" else data.splits[:2]
    small = full.vary(**SCALED[full.scale] | changes, splits=splits if data.split == splits[0] else [data.split])
    return replace(small, preset={name: v for name, v in small.markable().items() if name not in UNMARKED})
