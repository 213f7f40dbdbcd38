"""Everything that LPGAT's four section notebooks draw, and the made-up batches that they draw it from."""

from reidkit.lessons.lpgat_batches import circle_batch, made_up_batch, trained_batch
from reidkit.lessons.lpgat_centres import circles, tau_slider, temperature
from reidkit.lessons.lpgat_diagrams import centre_constraints, graph_nodes, overview
from reidkit.lessons.lpgat_graph import (
    attention_matrices,
    beta_slider,
    graph_progress,
    kernel_by_width,
    match_scores,
    node_clouds,
)
from reidkit.lessons.lpgat_objective import lambda_sliders, measure_terms, term_balance
from reidkit.lessons.lpgat_stripes import stripe_bars, stripe_matching, stripe_sliders, two_modalities

__all__ = [
    "attention_matrices",
    "beta_slider",
    "centre_constraints",
    "circle_batch",
    "circles",
    "graph_nodes",
    "graph_progress",
    "kernel_by_width",
    "lambda_sliders",
    "made_up_batch",
    "match_scores",
    "measure_terms",
    "node_clouds",
    "overview",
    "stripe_bars",
    "stripe_matching",
    "stripe_sliders",
    "tau_slider",
    "temperature",
    "term_balance",
    "trained_batch",
    "two_modalities",
]
