"""Recognising an image again after it has been renamed, compressed, resized or mirrored.

An image's signature is one word of text. It starts with a digest of the exact pixels, and ends with
a small grey thumbnail, one character for each cell. A near copy has almost the same value in every
cell.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
from PIL import Image

DIGEST_LENGTH = 16
ROWS = 12
COLUMNS = 6
# Grey levels. Blank frames, gradients and stripes have less, and many of them look alike.
MIN_DETAIL = 2.0
STEP = 0.1  # standard deviations of the thumbnail, from one character to the next
# In steps. On WARD, a copy at JPEG quality 25 is within 0.7 of its original, and two identities are
# at least 6 apart.
NEAR = 2.5


def signature(image: Image.Image) -> str:
    """Returns the signature of an RGB image.

    A plain image gets no thumbnail, so only its exact copies are found.
    """
    digest = hashlib.sha256(f"{image.size}".encode() + image.tobytes()).hexdigest()[:DIGEST_LENGTH]
    grey = np.asarray(image.convert("F").resize((COLUMNS, ROWS), Image.Resampling.BILINEAR))
    detail = grey - grey.mean(axis=0) - grey.mean(axis=1, keepdims=True)
    if detail.std() < MIN_DETAIL:
        return digest
    steps = (grey - grey.mean()) / grey.std() / STEP
    characters = ord("P") + steps.round().clip(-45, 45)
    return digest + characters.astype(np.uint8).tobytes().decode()


def find_copies(signatures: list[str], originals: Iterable[str], person: np.ndarray) -> dict[int, str]:
    """Finds the images that are exact or near copies of an original.

    Args:
        signatures: Those of the N images to look for.
        originals: The signatures to look among.
        person: The identities (N,) of the images. An image that also resembles another identity's
            is too ordinary for a resemblance to prove anything, so only its exact copies count.

    Returns:
        The original's signature, under the position of each copy.
    """
    from scipy.spatial import KDTree  # here, since it is slow to import

    by_digest = {original[:DIGEST_LENGTH]: original for original in originals}
    known = list(by_digest.values())
    rows, thumbnails = _thumbnails(signatures)
    known_rows, known_thumbnails = _thumbnails(known)
    own_tree = KDTree(thumbnails)
    known_tree = KDTree(known_thumbnails)
    mirrored = thumbnails.reshape(-1, COLUMNS)[:, ::-1].reshape(thumbnails.shape)

    digests = [text[:DIGEST_LENGTH] for text in signatures]
    copies = {row: by_digest[digest] for row, digest in enumerate(digests) if digest in by_digest}
    for view in (thumbnails, mirrored):
        distance, nearest = known_tree.query(view, p=np.inf, distance_upper_bound=NEAR)
        for hit in np.flatnonzero(distance < NEAR):
            if rows[hit] not in copies:
                alike = own_tree.query_ball_point(thumbnails[hit], 2 * NEAR, p=np.inf)
                if len(set(person[rows[alike]])) == 1:
                    copies[rows[hit]] = known[known_rows[nearest[hit]]]
    return copies


def _thumbnails(signatures: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the positions (T,) of the signatures that have a thumbnail, and those thumbnails (T, cells)."""
    texts = [text[DIGEST_LENGTH:] for text in signatures]
    cells = np.frombuffer("".join(texts).encode(), np.uint8)
    return np.flatnonzero(list(map(len, texts))), cells.reshape(-1, ROWS * COLUMNS)
