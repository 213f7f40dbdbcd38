"""Losses. Each maps a `Features` record to a scalar. One that owns weights is a module."""

from reidkit.losses.bottleneck import Bottleneck, derangement, js_estimate
from reidkit.losses.centres import cross_centre_contrast, hetero_centre
from reidkit.losses.classification import identity
from reidkit.losses.graph import PairedGraph, SingleGraph
from reidkit.losses.mining import weighted_quadruplet, weighted_triplet
from reidkit.losses.modality import modality_contrast

__all__ = [
    "Bottleneck",
    "PairedGraph",
    "SingleGraph",
    "cross_centre_contrast",
    "derangement",
    "hetero_centre",
    "identity",
    "js_estimate",
    "modality_contrast",
    "weighted_quadruplet",
    "weighted_triplet",
]
