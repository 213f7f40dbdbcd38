"""Ranking a folder of your own crops with a trained run. docs/search.md is the manual."""

from reidkit.searching.pipeline import search
from reidkit.searching.result import SearchResult

__all__ = ["SearchResult", "search"]
