"""A finished run's features, each worked out once and kept in its folder."""

from collections.abc import Iterator
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor, nn

from reidkit import data
from reidkit.errors import ReidkitError
from reidkit.features import Features
from reidkit.files import atomic, digest_of, file_digest
from reidkit.runs.fingerprint import fingerprint
from reidkit.runs.key import code_of
from reidkit.runs.rebuilding import load_network, network_parts
from reidkit.runs.run import Run
from reidkit.scoring.embedding import BATCH, device_of, embed_pixels, testing_on
from reidkit.training.augmentation import Normalise


def forward_batches(
    network: nn.Module, pixels: np.ndarray, infrared: np.ndarray
) -> Iterator[tuple[np.ndarray, Features]]:
    """Rows and their features, each image through its own modality's stream."""
    device = device_of(network)
    normalise = Normalise().to(device)
    for modality in (False, True):
        members = np.flatnonzero(np.asarray(infrared) == modality)
        for start in range(0, len(members), BATCH):
            rows = members[start : start + BATCH]
            images = normalise(torch.from_numpy(np.ascontiguousarray(pixels[rows])).to(device))
            with testing_on(device):
                features = network(images[:0], images) if modality else network(images, images[:0])
            yield rows, features


def gathered(batches: Iterator[tuple[np.ndarray, Tensor]], count: int) -> np.ndarray:
    result = np.empty((0, 0), np.float32)
    for rows, values in batches:
        if not len(result):
            result = np.empty((count, *values.shape[1:]), np.float32)
        result[rows] = values.detach().cpu().numpy()
    return result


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
