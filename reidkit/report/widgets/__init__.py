"""Sliders over cheap mathematics, and explorers of finished runs."""

from reidkit.report.widgets.live import Live
from reidkit.report.widgets.retrieval import retrieval_explorer
from reidkit.report.widgets.sweep import sweep_explorer

__all__ = ["Live", "retrieval_explorer", "sweep_explorer"]
