"""Figures. Each function draws on the axes it is given, or on new ones, and returns the figure."""

from reidkit.workbench.report.plots.curves import cmc, live, loss_curves
from reidkit.workbench.report.plots.embeddings import similarity_histograms, tsne
from reidkit.workbench.report.plots.forest import forest
from reidkit.workbench.report.plots.matches import match_sheet, ranked_matches
from reidkit.workbench.report.plots.sensitivity import sweep, sweep_heatmap, sweeps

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
