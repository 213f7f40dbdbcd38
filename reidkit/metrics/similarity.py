"""Similarities in float32, a few rows at a time, so that no full matrix is ever held.

Rounding must not break an exact tie, or it would sometimes favour the true match. So equal rows share one result,
and features that take few values, such as binary codes, are multiplied in float64 and rounded afterwards.
"""

from collections.abc import Iterator

import numpy as np

PRODUCT_CELLS = 2**23  # 32 MB of float32: enough rows for a matrix product to run at full speed
CHUNK_CELLS = 2**19  # few enough for the steps after it to stay in the processor's cache
SAMPLE_CELLS = 2**13
NOISE = 2**-42  # above float64's rounding error in a cosine, and far below float32's


def chunks(rows: int, width: int, cells: int) -> Iterator[slice]:
    """Returns consecutive slices that cover `rows` rows, of about `cells` values each when a row has `width`."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def tie_safe_type(features: np.ndarray, rows: np.ndarray) -> type:
    """Returns float64 if the values in `features[rows]` repeat, so that rows can tie exactly, and else float32."""
    sample = features[rows[:: max(1, len(rows) // max(8, SAMPLE_CELLS // features.shape[1]))]]
    sizes = np.abs(sample[sample != 0])
    return np.float64 if features.dtype.kind != "f" or len(np.unique(sizes)) < 0.9 * len(sizes) else np.float32


def unit_rows(features: np.ndarray, rows: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """Returns `features[rows]` at unit length. Each row must be finite and not all zero."""
    result: np.ndarray = np.empty((len(rows), features.shape[1]), dtype)
    for chunk in chunks(len(rows), features.shape[1], CHUNK_CELLS):
        block = features[rows[chunk]].astype(np.float64)
        block /= np.abs(block).max(axis=1, keepdims=True)  # so that squaring neither overflows nor vanishes
        result[chunk] = block / np.linalg.norm(block, axis=1, keepdims=True)
    return result


def cosine_chunks(queries: np.ndarray, gallery: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yields each slice of the queries (Q, D) with its dot products (q, G), which for unit rows are cosines."""
    copies, originals = _repeated_rows(gallery)
    noise = NOISE * np.sqrt(np.einsum("gd,gd->g", gallery, gallery)) if gallery.dtype == np.float64 else None
    for block in chunks(len(queries), len(gallery), PRODUCT_CELLS):
        product = queries[block] @ gallery.T
        product[:, copies] = product[:, originals]  # a column's place in the matrix can change its rounding
        for chunk in chunks(len(product), len(gallery), CHUNK_CELLS):
            rows = slice(block.start + chunk.start, block.start + chunk.stop)
            similarity = product[chunk]
            if noise is not None:  # rounding to float32 removes the error of every value but zero
                similarity[np.abs(similarity) < np.outer(np.linalg.norm(queries[rows], axis=1), noise)] = 0
            yield rows, similarity.astype(np.float32, copy=False)


def _repeated_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows that equal an earlier one, and that earlier one for each."""
    _, kind, counts = np.unique(rows.max(axis=1), return_inverse=True, return_counts=True)
    suspects = np.flatnonzero(counts[kind] > 1)
    first: dict[int, int] = {}
    originals = np.array([first.setdefault(hash((rows[row] + 0).tobytes()), row) for row in suspects.tolist()])
    return suspects[originals != suspects], originals[originals != suspects].astype(int)
