"""Figures. Each function draws on the axes it is given, or on new ones, and returns the figure."""

from .curves import cmc, live, loss_curves
from .embeddings import similarity_histograms, tsne
from .forest import forest
from .matches import match_sheet, ranked_matches
from .sensitivity import sweep, sweep_heatmap, sweeps

__all__ = [
    "cmc",
    "forest",
    "live",
    "loss_curves",
    "match_sheet",
    "ranked_matches",
    "similarity_histograms",
    "sweep",
    "sweep_heatmap",
    "sweeps",
    "tsne",
]
