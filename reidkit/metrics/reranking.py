"""k-reciprocal re-ranking (Zhong, Zheng, Cao and Li, CVPR 2017), on sparse matrices.

Queries and gallery form one pool of N images, and no label is read. Three details follow common practice: the
distance d is squared Euclidean, divided by its largest value from that image; an image is its own nearest
neighbour; and each encoding V sums to 1.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, diags_array

from reidkit.errors import ReidkitError
from reidkit.metrics.similarity import CHUNK_CELLS, chunks, cosine_chunks

MAX_IMAGES = 100_000  # memory grows with N, but time with its square


def reranked_distances(
    queries: np.ndarray, gallery: np.ndarray, k1: int = 20, k2: int = 6, original_weight: float = 0.3
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yields each slice of the unit queries (Q, D) with its distances (q, G) to the unit gallery (G, D).

    The distance is (1 - λ) d_J + λ d, where λ is `original_weight`.
    """
    size = len(queries) + len(gallery)
    if size > MAX_IMAGES:
        raise ReidkitError(
            f"Re-ranking takes at most {MAX_IMAGES:,} query and gallery images, and found {size:,}. Turn it off."
        )
    pool = np.concatenate([queries, gallery])
    nearest, farthest = _neighbours(pool, max(k1 + 1, k2))
    encoding = _encode(pool, _expanded_sets(nearest, k1), farthest)
    closest = _membership(nearest[:, :k2])
    encoding = closest @ encoding / min(k2, size)  # local query expansion: the mean over the k2 nearest
    inverted_index = encoding[len(queries) :].T.tocsr()
    for chunk, similarity in cosine_chunks(queries, gallery):
        rows = range(len(queries))[chunk]
        jaccard = np.stack([_jaccard(encoding, row, inverted_index) for row in rows])
        yield chunk, (1 - original_weight) * jaccard + original_weight * _distance(similarity, farthest[rows, None])


def _distance(similarity: np.ndarray, farthest: np.ndarray) -> np.ndarray:
    """Turns cosines into the distance d."""
    return (2 - 2 * similarity) / farthest


def _neighbours(pool: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns each image's nearest images (N, count), itself first, and its largest squared distance (N,)."""
    count = min(count, len(pool))
    nearest = np.empty((len(pool), count), np.int64)
    farthest = np.empty(len(pool), np.float32)
    shuffle = np.random.default_rng(0).permutation(len(pool))  # rows come grouped by person: ties must not follow them
    for chunk, similarity in cosine_chunks(pool[shuffle], pool[shuffle]):
        farthest[shuffle[chunk]] = 2 - 2 * similarity.min(axis=1)
        np.fill_diagonal(similarity[:, chunk], np.inf)
        top = np.argpartition(similarity, -count, axis=1)[:, -count:]
        order = np.argsort(-np.take_along_axis(similarity, top, axis=1), axis=1)
        nearest[shuffle[chunk]] = shuffle[np.take_along_axis(top, order, axis=1)]
    return nearest, np.maximum(farthest, np.finfo(np.float32).eps)


def _membership(nearest: np.ndarray) -> csr_array:
    """Turns row numbers (N, k) into a matrix (N, N) that is 1 where the column is among the row's k."""
    size, k = nearest.shape
    return csr_array((np.ones(nearest.size), nearest.flatten(), np.arange(size + 1) * k), shape=(size, size))


def _reciprocal_sets(nearest: np.ndarray, k: int) -> csr_array:
    """Returns R(p, k): the images among p's k nearest that have p among theirs."""
    near = _membership(nearest[:, : k + 1])
    return near.multiply(near.T).tocsr()


def _expanded_sets(nearest: np.ndarray, k: int) -> csr_array:
    """Returns R*(p, k): R(p, k), joined with each member's R(q, k/2) of which it already holds over two thirds."""
    full = _reciprocal_sets(nearest, k)
    half = _reciprocal_sets(nearest, round(k / 2))
    shared = (full @ half.T).multiply(full).tocsr()
    shared.data = (3 * shared.data > 2 * half.sum(axis=1)[shared.indices]).astype(float)
    return full + shared @ half


def _encode(pool: np.ndarray, sets: csr_array, farthest: np.ndarray) -> csr_array:
    """Returns V[p, g] = exp(-d(p, g)) for g in R*(p), scaled so that each row sums to 1."""
    rows, columns = sets.nonzero()
    pairs = chunks(len(rows), pool.shape[1], CHUNK_CELLS)
    similarity = np.concatenate([np.einsum("nd,nd->n", pool[rows[pair]], pool[columns[pair]]) for pair in pairs])
    weights = csr_array((np.exp(-_distance(similarity, farthest[rows])), (rows, columns)), shape=sets.shape)
    return diags_array(1 / weights.sum(axis=1)) @ weights


def _jaccard(encoding: csr_array, row: int, inverted_index: csr_array) -> np.ndarray:
    """Returns one query's d_J = 1 - Σ min(V_p, V_g) / Σ max(V_p, V_g), (G,). Rows sum to 1, so Σ max = 2 - Σ min."""
    entries = slice(*encoding.indptr[row : row + 2])
    sharing = inverted_index[encoding.indices[entries]]
    smaller = np.minimum(sharing.data, np.repeat(encoding.data[entries], np.diff(sharing.indptr)))
    overlap = np.bincount(sharing.indices, smaller, minlength=inverted_index.shape[1])
    return 1 - overlap / (2 - overlap)
