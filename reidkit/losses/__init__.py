"""Losses. Each maps a `Features` record to a scalar, in any training loop. One that has weights is a module."""

from reidkit.losses.balance import centre_ratio, modality_balance
from reidkit.losses.bottleneck import Bottleneck, derangement, js_estimate
from reidkit.losses.centres import cross_centre_contrast, hetero_centre
from reidkit.losses.circle_loss import circle
from reidkit.losses.classification import identity
from reidkit.losses.expansion import branch_overlap, centre_mining
from reidkit.losses.graph import PairedGraph, SingleGraph
from reidkit.losses.mining import weighted_quadruplet, weighted_triplet
from reidkit.losses.modality import modality_contrast
from reidkit.losses.shifting import Distillation, alignment
from reidkit.losses.triplets import hard_triplet, progressive_triplet, squared_triplet

__all__ = [
    "Bottleneck",
    "Distillation",
    "PairedGraph",
    "SingleGraph",
    "alignment",
    "branch_overlap",
    "centre_mining",
    "centre_ratio",
    "circle",
    "cross_centre_contrast",
    "derangement",
    "hard_triplet",
    "hetero_centre",
    "identity",
    "js_estimate",
    "modality_balance",
    "modality_contrast",
    "progressive_triplet",
    "squared_triplet",
    "weighted_quadruplet",
    "weighted_triplet",
]
