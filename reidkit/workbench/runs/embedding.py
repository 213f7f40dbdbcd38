"""A finished run's features of any images. Those of a set are worked out once, and kept in its folder."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from zipfile import BadZipFile

import numpy as np

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.recipe import converted
from reidkit.workbench import data
from reidkit.workbench.data.loose_images import pictures
from reidkit.workbench.data.spreadsheet import MODALITIES
from reidkit.workbench.files import atomic, digest_of
from reidkit.workbench.identity.key import code_of, embedding_code
from reidkit.workbench.runs.rebuilding import load_network, network_parts
from reidkit.workbench.runs.run import Run
from reidkit.workbench.runs.store import finished_run
from reidkit.workbench.scoring.embedding import BATCH, embed_pixels


def features_name(run: Run, images: data.Images, flip: bool) -> str:
    """A digest of all that the features depend on."""
    network, modules = network_parts(run.verified())
    parts = [code_of(part).digest for part in (network, *(insertion.module for insertion in modules.values()))]
    preprocessing = embedding_code().digest
    return digest_of([run.checksum, data.digest(images), flip, parts, preprocessing])[:16]


def embed_set(run: Run, images: data.Images, flip: bool) -> np.ndarray:
    path = run.folder / "features" / f"{features_name(run, images, flip)}{'-other-code' * run.other_code}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as stored:
        return stored["features"]
    features = embed_pixels(load_network(run), data.pixels(images, run.image_size), images.infrared, flip)
    if not run.other_code:  # those are not the run's own features, and nothing vouches for them
        with suppress(ReidkitError), atomic(path) as scratch:  # a read-only run can still be scored
            np.savez(scratch, features=features)
    return features


def is_infrared(modality: object, run: Run) -> bool:
    if (infrared := MODALITIES.get(str(modality).lower())) is None:
        raise unknown("modality", modality, MODALITIES)
    if ("infrared" if infrared else "visible") not in (trained := run.record["modalities"]):
        raise ReidkitError(
            f"Run {run.key} was trained on {trained[0]} pictures only, and has never seen {modality} ones. "
            f"Choose a run trained on both, or give {trained[0]!r} to treat these pictures as such."
        )
    return infrared


def embed_loose(run: Run, images: object, modality: object, flip: bool) -> np.ndarray:
    """A few at a time, so that a large folder is never in memory."""
    trained = run.record["modalities"]
    if modality is None and len(trained) > 1:
        raise ReidkitError('Say what the pictures are: modality="visible" or "infrared", or a list with one for each.')
    modality = trained[0] if modality is None else modality
    for_each = isinstance(modality, Iterable) and not isinstance(modality, str)
    flags = [is_infrared(one, run) for one in (modality if for_each else [modality])]  # type: ignore[union-attr]
    network, remaining, found, count = load_network(run), pictures(images), [], 0
    while (chunk := [data.as_pixels(one, run.image_size)[0] for one in islice(remaining, 4 * BATCH)]) or not count:
        pixels = np.stack(chunk) if chunk else data.as_pixels([], run.image_size)
        infrared = np.array(flags[count : count + len(chunk)] if for_each else flags * len(chunk), bool)
        count += len(chunk)
        if len(infrared) == len(chunk):
            found.append(embed_pixels(network, pixels, infrared, flip, run.record["simulated_infrared"]))
    if for_each and len(flags) != count:
        raise ReidkitError(f"Expected one modality, or one for each of the {count:,} pictures. Found {len(flags):,}.")
    return np.concatenate(found)


def embed(
    run: Run | str, images: object, flip: bool | None = None, *, modality: str | Iterable[str] | None = None
) -> np.ndarray:
    """float32 (N, D). `flip` averages each image with its mirror image; by default, if the run is tested so.

    `images` are a set's, such as `data.test`. With `modality`, "visible" or "infrared" for all or a list with one for
    each, they may be paths, a folder, Pillow images or uint8 arrays, of any sizes.
    """
    run = finished_run(run)
    flip = run.testing.flip_test if flip is None else converted("flip", flip, bool)
    if isinstance(images, data.Dataset):
        raise ReidkitError("Expected images, and found a whole set. Pass its `.test` or its `.train`.")
    if not isinstance(images, data.Images):
        return embed_loose(run, images, modality, flip)
    if modality is not None:
        raise ReidkitError("A set's images have their own modalities. Leave `modality` out.")
    return embed_set(run, images, flip)
