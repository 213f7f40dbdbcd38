"""Cosine similarity in float32, a few rows at a time, so that no full matrix is ever held."""

from collections.abc import Iterator

import numpy as np

PRODUCT_CELLS = 2**23  # 32 MB of float32: enough rows for a matrix product to run at full speed
CHUNK_CELLS = 2**19  # few enough for the steps after it to stay in the processor's cache


def chunks(rows: int, width: int, cells: int) -> Iterator[slice]:
    """Consecutive slices that cover `rows` rows, of about `cells` values each when a row has `width`."""
    step = max(1, cells // width)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def unit_rows(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`features[rows]` at unit length, as float32. Each row must be finite and not all zero."""
    result = np.empty((len(rows), features.shape[1]), np.float32)
    for chunk in chunks(*result.shape, CHUNK_CELLS):
        block = features[rows[chunk]].astype(np.float64)
        block /= np.abs(block).max(axis=1, keepdims=True)  # so that squaring neither overflows nor vanishes
        result[chunk] = block / np.linalg.norm(block, axis=1, keepdims=True)
    return result


def cosine_chunks(queries: np.ndarray, gallery: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """(Q, D) and (G, D) unit rows -> each slice of the queries with its (q, G) similarities."""
    for block in chunks(len(queries), len(gallery), PRODUCT_CELLS):
        product = queries[block] @ gallery.T
        for chunk in chunks(len(product), len(gallery), CHUNK_CELLS):
            yield slice(block.start + chunk.start, block.start + chunk.stop), product[chunk]
