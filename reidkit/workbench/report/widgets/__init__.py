"""Sliders over cheap mathematics, and explorers of finished runs."""

from reidkit.workbench.report.widgets.live import Live
from reidkit.workbench.report.widgets.retrieval import retrieval_explorer
from reidkit.workbench.report.widgets.sweep import sweep_explorer

__all__ = ["Live", "retrieval_explorer", "sweep_explorer"]
