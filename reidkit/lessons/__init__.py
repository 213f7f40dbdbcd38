"""The lessons' pictures. They draw the numbers that a cell gives them, and return a figure made without pyplot."""

from reidkit.lessons.baselines import flow, image_rows
from reidkit.lessons.charts import bars, clouds, curves, heat_maps, histograms
from reidkit.lessons.cminfonet import descents, learnt_gates, pair_weights, pairs_and_scores, tiles
from reidkit.lessons.cminfonet_diagrams import cminfonet_overview, consensus_module, critic_layers, two_problems
from reidkit.lessons.lpgat import anchor_bars, circles, stripe_matching, two_modalities
from reidkit.lessons.lpgat_diagrams import centre_constraints, graph_nodes, lpgat_overview
from reidkit.lessons.made_up import made_up_batch, silhouette, striped_people, toy_crops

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
