"""Cosine similarity in float32, a few rows at a time, so that no full matrix is ever held."""

from collections.abc import Iterator

import numpy as np

CHUNK_ROWS = 128  # enough for a fast matrix product, few enough to stay in the cache
CHUNK_CELLS = 2**23  # 32 MB of float32


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Consecutive slices that cover `rows` rows of `width` values each."""
    step = max(1, min(CHUNK_ROWS, CHUNK_CELLS // width))
    return (slice(start, start + step) for start in range(0, rows, step))


def unit_rows(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`features[rows]` at unit length, as float32. Each row must be finite and not all zero."""
    result = np.empty((len(rows), features.shape[1]), np.float32)
    for chunk in chunks(*result.shape):
        block = features[rows[chunk]].astype(np.float64)
        block /= np.abs(block).max(axis=1, keepdims=True)  # so that squaring neither overflows nor vanishes
        result[chunk] = block / np.linalg.norm(block, axis=1, keepdims=True)
    return result


def cosine_chunks(queries: np.ndarray, gallery: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """(Q, D) and (G, D) unit rows -> each slice of the queries with its (q, G) similarities."""
    return ((chunk, queries[chunk] @ gallery.T) for chunk in chunks(len(queries), len(gallery)))
