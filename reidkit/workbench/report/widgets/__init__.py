"""Sliders over cheap mathematics, and explorers of finished runs."""

from .live import Live
from .retrieval import retrieval_explorer
from .sweep import sweep_explorer

__all__ = ["Live", "retrieval_explorer", "sweep_explorer"]
