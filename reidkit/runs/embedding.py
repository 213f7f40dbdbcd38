"""A finished run's features. An image's embedding depends on that image and its modality alone, in float32."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reidkit import data, models
from reidkit.data.decoding import prepare
from reidkit.errors import ReidkitError
from reidkit.experiment import Part
from reidkit.experiment.part import NETWORK_INPUTS
from reidkit.features import Features
from reidkit.files import atomic
from reidkit.runs import Run
from reidkit.runs.fingerprint import digest_of, fingerprint
from reidkit.runs.job import code_of
from reidkit.training.augmentation import Normalise
from reidkit.training.device import default_device

BATCH = 64


def network_part(run: Run) -> Part:
    if run.experiment is not None:
        return run.experiment.network
    stored = run.record["settings"]["network"]
    if not run.record["network_module"].startswith("reidkit.models."):
        raise ReidkitError(
            f"Run {run.key} has a network of your own, {stored['name']}, and no code is ever run from a run folder. "
            "Define it again, and use the run that rk.train returns."
        )
    return Part.of(getattr(models, stored["name"]), NETWORK_INPUTS, stored["options"])


def network_changed(run: Run) -> bool:
    return not code_of(network_part(run)).digest.startswith(run.record["code"]["network"])


def checked_part(run: Run) -> Part:
    if network_changed(run) and not run.other_code:
        message = f"The network's code has changed since run {run.key} was trained"
        if run.experiment:
            raise ReidkitError(f"{message}. Call rk.train again.")
        warnings.warn(f"{message}, so its features may differ from those that it was trained to give.", stacklevel=2)
    return network_part(run)


def load_network(run: Run) -> nn.Module:
    """The trained network, in eval mode on the default device. Every weight must be in the run."""
    part = checked_part(run)
    with torch.random.fork_rng([]):
        network = part.build(people=len(run.record["training_people"]), image_size=run.image_size, pretrained=None)
    assert isinstance(network, nn.Module)
    weights = run.weights("network.")
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise ReidkitError(f"The weights of run {run.key} do not fit its network: {error!s:.400}") from error
    return network.to(default_device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


@contextmanager
def exact_float32() -> Iterator[None]:
    """No gradients, and no TF32 convolutions, whose rounding changes ranks."""
    allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        with torch.no_grad():
            yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed


def forward_batches(
    network: nn.Module, pixels: np.ndarray, infrared: np.ndarray
) -> Iterator[tuple[np.ndarray, Features]]:
    """Rows and their features, each image through its own modality's stream."""
    device = next(network.parameters()).device
    normalise = Normalise().to(device)
    for modality in (False, True):
        members = np.flatnonzero(np.asarray(infrared) == modality)
        for start in range(0, len(members), BATCH):
            rows = members[start : start + BATCH]
            images = normalise(torch.from_numpy(np.ascontiguousarray(pixels[rows])).to(device))
            with exact_float32():
                features = network(images[:0], images) if modality else network(images, images[:0])
            yield rows, features


def gathered(batches: Iterator[tuple[np.ndarray, Tensor]], count: int) -> np.ndarray:
    result = np.empty((0, 0), np.float32)
    for rows, values in batches:
        if not len(result):
            result = np.empty((count, *values.shape[1:]), np.float32)
        result[rows] = values.detach().cpu().numpy()
    return result


def embed_pixels(source: Run | nn.Module, pixels: np.ndarray, infrared: np.ndarray, flip: bool = False) -> np.ndarray:
    """uint8 (N, H, W, 3) and modalities (N,) to float32 (N, D). `flip` averages each image with its mirror image."""
    network = source if isinstance(source, nn.Module) else load_network(source)
    views = [pixels, pixels[:, :, ::-1]] if flip else [pixels]
    embeddings = [
        gathered(((rows, f.embedding) for rows, f in forward_batches(network, view, infrared)), len(pixels))
        for view in views
    ]
    return (embeddings[0] + embeddings[1]) / 2 if flip else embeddings[0]


def activation_maps(source: Run | nn.Module, pixels: np.ndarray, infrared: np.ndarray) -> np.ndarray:
    """(N, h, w): the length of the last map's feature vector at each position, scaled to a peak of 1 in each image."""
    network = source if isinstance(source, nn.Module) else load_network(source)
    lengths = ((rows, f.need("last").norm(dim=1)) for rows, f in forward_batches(network, pixels, infrared))
    return gathered(((rows, F.normalize(m, float("inf"), dim=(1, 2))) for rows, m in lengths), len(pixels))  # type: ignore[arg-type]


def embed(run: Run, images: data.Images, flip: bool = False) -> np.ndarray:
    """float32 (N, D). Each image is embedded once: the result is kept in the run's folder."""
    code = [fingerprint(forward_batches, gathered, prepare).digest, code_of(checked_part(run)).digest]
    path = run.folder / "features" / f"{digest_of([data.digest(images), flip, code])[:16]}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as stored:
        return stored["features"]
    features = embed_pixels(run, data.pixels(images, run.image_size), images.infrared, flip)
    with suppress(ReidkitError), atomic(path) as scratch:  # a read-only run can still be scored
        np.savez(scratch, features=features)
    return features
