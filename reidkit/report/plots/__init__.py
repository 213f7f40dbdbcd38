"""Figures. Each function draws on the axes it is given, or on new ones, and returns the figure."""

from reidkit.report.plots.curves import cmc
from reidkit.report.plots.embeddings import similarity_histograms, tsne
from reidkit.report.plots.forest import forest
from reidkit.report.plots.matches import ranked_matches
from reidkit.report.plots.sensitivity import sweep, sweep_heatmap, sweeps
from reidkit.report.plots.sheet import match_sheet
from reidkit.report.plots.training import live, loss_curves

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
