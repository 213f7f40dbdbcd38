"""A finished run's features, each worked out once and kept in its folder."""

from contextlib import suppress
from zipfile import BadZipFile

import numpy as np

from reidkit import data
from reidkit.errors import ReidkitError
from reidkit.files import atomic, digest_of, file_digest
from reidkit.runs.fingerprint import fingerprint
from reidkit.runs.key import code_of
from reidkit.runs.rebuilding import load_network, network_parts
from reidkit.runs.run import Run
from reidkit.scoring.embedding import embed_pixels


def embed(run: Run, images: data.Images, flip: bool | None = None) -> np.ndarray:
    """float32 (N, D). `flip` averages each image with its mirror image; by default, if the run's method does."""
    flip = run.testing.flip_test if flip is None else flip
    network, modules = network_parts(run.verified())
    parts = [code_of(part).digest for part in (network, *(insertion.module for insertion in modules.values()))]
    weights = run.record["checksums"].get(run.files.weights.name) or file_digest(run.files.weights)
    name = digest_of([weights, data.digest(images), flip, parts, fingerprint(embed_pixels, data.prepare).digest])[:16]
    path = run.folder / "features" / f"{name}{'-other-code' * run.other_code}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as stored:
        return stored["features"]
    features = embed_pixels(load_network(run), data.pixels(images, run.image_size), images.infrared, flip)
    if not run.other_code:  # those are not the run's own features, and nothing vouches for them
        with suppress(ReidkitError), atomic(path) as scratch:  # a read-only run can still be scored
            np.savez(scratch, features=features)
    return features
