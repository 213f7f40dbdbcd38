"""Retrieval metrics and re-ranking, on plain NumPy arrays. They know no data set."""

from reidkit.metrics.ranking import Outcomes, rank_queries
from reidkit.metrics.reranking import reranked_distances
from reidkit.metrics.similarity import cosine_chunks, tie_safe_type, unit_rows

__all__ = ["Outcomes", "cosine_chunks", "rank_queries", "reranked_distances", "tie_safe_type", "unit_rows"]
