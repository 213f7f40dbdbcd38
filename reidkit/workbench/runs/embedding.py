"""A finished run's features of any images.

Those of a set are worked out once, and kept in its folder.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from zipfile import BadZipFile

import numpy as np
from torch import nn

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.recipe import converted
from reidkit.workbench import data
from reidkit.workbench.data.crops import each_image
from reidkit.workbench.data.own_rows import MODALITIES
from reidkit.workbench.files import atomic, digest_of
from reidkit.workbench.identity.key import code_of, embedding_code
from reidkit.workbench.scoring.embedding import embed_pixels

from .rebuilding import load_network, network_parts
from .run import Run
from .store import finished_run

CHUNK = 256  # images in memory at once


def embed(
    run: Run | str, images: object, flip: bool | None = None, *, modality: str | Iterable[str] | None = None
) -> np.ndarray:
    """Returns a run's features of some images, which are decoded and resized as its training images were.

    Args:
        run: A finished run, or its key.
        images: A set's images, such as `data.test`, or else paths, a folder, Pillow images or uint8
            arrays, of any sizes. A folder's rows are in the order of Python's `sorted` on its
            images' `Path`s.
        flip: Whether to average each image's features with its mirror image's. The default is the
            run's `flip_test`.
        modality: "visible" or "infrared", or a list with one for each image. Leave it out for a
            set's images.

    Returns:
        A float32 array (N, D).

    Example:
        data = rk.load_data("sysu", scale="smoke")
        run = rk.train({"AGW": rk.presets.agw(data, "smoke")})["AGW"][0]
        print(rk.embed(run, data.test).shape)
    """
    run = finished_run(run)
    flip = run.testing.flip_test if flip is None else converted("flip", flip, bool)
    if isinstance(images, data.Dataset):
        raise ReidkitError("Expected images, and found a whole set. Pass its `.test` or its `.train`.")
    if not isinstance(images, data.Images):
        return _embed_loose(run, images, modality, flip)
    if modality is not None:
        raise ReidkitError("A set's images have their own modalities. Leave `modality` out.")
    return embed_set(run, images, flip, load_network(run))


def features_name(run: Run, images: data.Images, flip: bool) -> str:
    """Returns a digest of all that the run's features of a set's images depend on."""
    network, modules = network_parts(run)
    parts = [network, *(insertion.module for insertion in modules.values())]
    facts = [run.checksum, data.digest(images), flip, [code_of(part).digest for part in parts], embedding_code().digest]
    if run.record["simulated_infrared"] and not images.simulated:
        facts.append("red only")
    return digest_of(facts)[:16]


def embed_set(run: Run, images: data.Images, flip: bool, network: nn.Module) -> np.ndarray:
    """Returns the features (N, D) of a set's images, which are kept in the run's folder.

    `network` is the run's.
    """
    path = run.folder / "features" / f"{features_name(run, images, flip)}.npz"
    if not run.other_code:  # those are not the run's own features, and nothing vouches for them
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as stored:
            return stored["features"]
    pixels = data.pixels(images, run.image_size)
    features = embed_pixels(network, pixels, images.infrared, flip, run.record["simulated_infrared"])
    if not run.other_code:
        with suppress(ReidkitError), atomic(path) as scratch:  # a read-only run can still be scored
            np.savez(scratch, features=features)
    return features


def embed_in_chunks(
    run: Run, network: nn.Module, images: object, infrared: list[bool], flip: bool
) -> Iterator[np.ndarray]:
    """Yields the features of loose images, at most CHUNK at a time.

    `infrared` is repeated as often as needed.
    """
    remaining = each_image(images)
    done = 0
    while True:
        chunk = [data.as_pixels(image, run.image_size) for image in islice(remaining, CHUNK)]
        if not chunk:
            return
        flags = np.resize(np.array(infrared, bool), done + len(chunk))[done:]
        yield embed_pixels(network, np.concatenate(chunk), flags, flip, run.record["simulated_infrared"])
        done += len(chunk)


def is_infrared(modality: object, run: Run) -> bool:
    """Says whether the name of a modality means infrared.

    One that the run never trained on is refused.
    """
    infrared = MODALITIES.get(str(modality).lower())
    if infrared is None:
        raise unknown("modality", modality, MODALITIES)
    trained = run.record["modalities"]
    if ("infrared" if infrared else "visible") not in trained:
        raise ReidkitError(
            f"Run {run.key} was trained on {trained[0]} images only, and has never seen {modality} ones. "
            f"Choose a run trained on both, or give {trained[0]!r} to treat these images as such."
        )
    return infrared


def _embed_loose(run: Run, images: object, modality: object, flip: bool) -> np.ndarray:
    """Returns the features (N, D) of images that belong to no set."""
    if modality is None:
        modality, *others = run.record["modalities"]
        if others:
            raise ReidkitError('Say what the images are: modality="visible" or "infrared", or a list of these.')
    one_for_each = np.iterable(modality) and not isinstance(modality, str)
    infrared = [is_infrared(name, run) for name in (modality if one_for_each else [modality])]  # type: ignore[attr-defined]
    chunks = list(embed_in_chunks(run, load_network(run), images, infrared, flip))
    if not chunks:
        raise ReidkitError("Expected at least one image, and found none.")
    features = np.concatenate(chunks)
    if one_for_each and len(infrared) != len(features):
        raise ReidkitError(
            f"Expected one modality, or one for each of the {len(features):,} images. Found {len(infrared):,}."
        )
    return features
