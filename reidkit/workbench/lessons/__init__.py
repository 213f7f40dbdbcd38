"""The lessons' pictures. They draw the numbers that a cell gives them, and return a figure made without pyplot."""

from reidkit.workbench.lessons.baselines import flow, image_rows
from reidkit.workbench.lessons.charts import bars, clouds, curves, heat_maps, histograms
from reidkit.workbench.lessons.cminfonet import descents, learnt_gates, pair_weights, pairs_and_scores, tiles
from reidkit.workbench.lessons.cminfonet_diagrams import (
    cminfonet_overview,
    consensus_module,
    critic_layers,
    two_problems,
)
from reidkit.workbench.lessons.lpgat import anchor_bars, circles, stripe_matching, two_modalities
from reidkit.workbench.lessons.lpgat_diagrams import centre_constraints, graph_nodes, lpgat_overview
from reidkit.workbench.lessons.made_up import made_up_batch, silhouette, striped_people, toy_crops

__all__ = [
    "anchor_bars",
    "bars",
    "centre_constraints",
    "circles",
    "clouds",
    "cminfonet_overview",
    "consensus_module",
    "critic_layers",
    "curves",
    "descents",
    "flow",
    "graph_nodes",
    "heat_maps",
    "histograms",
    "image_rows",
    "learnt_gates",
    "lpgat_overview",
    "made_up_batch",
    "pair_weights",
    "pairs_and_scores",
    "silhouette",
    "stripe_matching",
    "striped_people",
    "tiles",
    "toy_crops",
    "two_modalities",
    "two_problems",
]
