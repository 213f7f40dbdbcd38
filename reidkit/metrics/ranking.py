"""CMC, mAP and mINP from the ranks of the true matches alone.

A query's n true matches stand at ranks r_1 < ... < r_n, counted from 1:

    Rank-k = [r_1 <= k]        AP = mean of i / r_i        INP = n / r_n

A wrong image that ties with a match ranks ahead of it, so the order of the gallery never matters. Nothing below
r_n is sorted, and what is above it is sorted once for all trials.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

CMC_LENGTH = 20
REPORTED_RANKS = (1, 3, 5, 10, 20)
_MATCH_BIT = 2**31


class Outcomes(NamedTuple):
    """How each query fared. Every array has shape (scored queries,): one with no true match has no entry."""

    first_rank: np.ndarray
    average_precision: np.ndarray
    inverse_negative_penalty: np.ndarray

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """Joins the outcomes of several groups of queries."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def percentages(self) -> dict[str, Any]:
        """Returns the means over queries: R1, R3, R5, R10, R20, mAP, mINP, and `cmc`, the list of Rank-1 to 20."""
        cmc = [100 * float(np.mean(self.first_rank <= k)) for k in range(1, CMC_LENGTH + 1)]
        return {
            **{f"R{k}": cmc[k - 1] for k in REPORTED_RANKS},
            "mAP": 100 * float(self.average_precision.mean()),
            "mINP": 100 * float(self.inverse_negative_penalty.mean()),
            "cmc": cmc,
        }


def rank_queries(
    similarity: np.ndarray,
    query_person: np.ndarray,
    gallery_person: np.ndarray,
    removed: np.ndarray | None = None,
    by_identity: bool = False,
    in_trial: np.ndarray | None = None,
) -> list[Outcomes]:
    """Ranks a gallery of G images for each of Q queries.

    Args:
        similarity: Finite similarities (Q, G), which are compared in float32.
        query_person: The queries' identities (Q,).
        gallery_person: The gallery's identities (G,).
        removed: A mask (Q, G) of the pairs to leave out.
        by_identity: Whether the first rank counts the identities ahead of the first match, and not their images.
        in_trial: A mask (G, T) of the images that each of T trials draws. By default one trial has them all.

    Returns:
        For each trial, every query's first rank, AP and INP. `.percentages()` gives their means.
    """
    if in_trial is None:
        in_trial = np.ones((len(gallery_person), 1), bool)
    column, matches, starts = _heads(np.asarray(similarity, np.float32), query_person, gallery_person, removed)
    query = np.searchsorted(starts, matches, side="right") - 1

    # Cut the heads after every match. One product then counts each trial's images in each piece.
    pieces = csr_array((np.ones(len(column), np.int32), column, np.r_[0, matches + 1]), (len(matches), len(in_trial)))
    counted = np.zeros((len(matches) + 1, in_trial.shape[1]), np.int32)
    np.cumsum(pieces @ in_trial.astype(np.int32), axis=0, out=counted[1:])
    ranks = counted[1:] - counted[np.searchsorted(query, query)]

    trials = []
    for trial, drawn in enumerate(in_trial.T):
        present = np.flatnonzero(drawn[column[matches]])
        rank = ranks[present, trial]
        first = np.flatnonzero(np.diff(query[present], prepend=-1))
        count = np.diff(first, append=len(present))
        position = np.arange(1, len(present) + 1) - np.repeat(first, count)
        first_rank = rank[first]
        if by_identity:
            best = present[first]
            first_rank = 1 + _count_people(column, starts[query[best]], matches[best], gallery_person, drawn)
        average_precision = np.add.reduceat(position / rank, first) / count
        trials.append(Outcomes(first_rank, average_precision, count / rank[first + count - 1]))
    return trials


def _heads(
    similarity: np.ndarray, query_person: np.ndarray, gallery_person: np.ndarray, removed: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lays each query's ranking, down to its last true match, end to end.

    Returns the gallery column at each place, the places of the true matches, and the place where each query starts.
    """
    queries, width = similarity.shape
    kept = np.True_ if removed is None else ~removed
    is_match = (query_person[:, None] == gallery_person) & kept
    worst = np.full(queries, np.inf, np.float32)
    match_cells = np.flatnonzero(is_match)
    np.minimum.at(worst, match_cells // width, similarity.take(match_cells))
    cells = np.flatnonzero((similarity >= worst[:, None]) & kept)
    starts = np.searchsorted(cells, np.arange(queries + 1) * width)

    # Sorting 64-bit keys is much quicker than an argsort. From the top: dissimilarity, 1 for a match, the column.
    keys = _ordered_integers(0 - similarity.take(cells)).astype(np.int64)  # unlike -x, 0 - x has only one zero
    keys <<= 32
    keys += cells
    keys[np.searchsorted(cells, match_cells)] += _MATCH_BIT
    for query, (start, stop) in enumerate(pairwise(starts.tolist())):
        head = keys[start:stop]
        head -= query * width
        head.sort()
    low = keys.astype(np.uint32)
    return (low & (_MATCH_BIT - 1)).view(np.int32), np.flatnonzero(low >= _MATCH_BIT), starts


def _ordered_integers(values: np.ndarray) -> np.ndarray:
    """Returns int32 values in the same order as the float32 ones, whose bits count backwards below zero."""
    bits = values.view(np.int32)
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def _count_people(
    column: np.ndarray, starts: np.ndarray, stops: np.ndarray, gallery_person: np.ndarray, drawn: np.ndarray
) -> np.ndarray:
    """Counts the identities among the drawn images of each `column[start:stop]`."""
    people, person = np.unique(gallery_person, return_inverse=True)
    lengths = stops - starts
    row = np.repeat(np.arange(len(starts)), lengths)
    ahead = column[np.arange(len(row)) + (stops - np.cumsum(lengths))[row]]
    shown = np.zeros((len(starts), len(people)), bool)
    shown[row[drawn[ahead]], person[ahead[drawn[ahead]]]] = True
    return shown.sum(axis=1)
