"""The sources of the fixed diagrams in the lessons. `python -m tools.diagrams` draws them and attaches them again."""

from tools.diagrams.cminfonet import cminfonet_overview, consensus_module, critic_layers, two_problems
from tools.diagrams.lpgat import centre_constraints, graph_nodes, lpgat_overview

DIAGRAMS = {
    "graph_nodes": graph_nodes,
    "lpgat_overview": lpgat_overview,
    "centre_constraints": centre_constraints,
    "two_problems": two_problems,
    "cminfonet_overview": cminfonet_overview,
    "critic_layers": critic_layers,
    "consensus_module": consensus_module,
}
