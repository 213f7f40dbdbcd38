"""Figures. Each function draws on the axes it is given, or on new ones, and returns the figure."""

from reidkit.workbench.report.plots.curves import cmc
from reidkit.workbench.report.plots.embeddings import similarity_histograms, tsne
from reidkit.workbench.report.plots.forest import forest
from reidkit.workbench.report.plots.heatmap import sweep_heatmap
from reidkit.workbench.report.plots.matches import ranked_matches
from reidkit.workbench.report.plots.sensitivity import sweep, sweeps
from reidkit.workbench.report.plots.sheet import match_sheet
from reidkit.workbench.report.plots.training import live, loss_curves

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
