"""Figures. Each function draws on the axes it is given, or on new ones, and returns the figure."""

from reidkit.report.plots.curves import cmc, loss_curves, sweep, sweeps
from reidkit.report.plots.embeddings import similarity_histograms, tsne
from reidkit.report.plots.forest import forest
from reidkit.report.plots.matches import match_sheet, ranked_matches

__all__ = [
    "cmc",
    "forest",
    "loss_curves",
    "match_sheet",
    "ranked_matches",
    "similarity_histograms",
    "sweep",
    "sweeps",
    "tsne",
]
