"""Sliders over cheap mathematics, and explorers of finished runs."""

from reidkit.report.widgets.live import Live

__all__ = ["Live"]
