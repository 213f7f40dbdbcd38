"""Searching a folder of your own crops with a trained run. docs/search.md is the manual."""

from reidkit.workbench.crop_search.pipeline import search
from reidkit.workbench.crop_search.result import SearchResult

__all__ = ["SearchResult", "search"]
