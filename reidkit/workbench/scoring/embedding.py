"""From pixels to test features.

An image's embedding depends on that image and its modality alone, in float32.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from reidkit.errors import ReidkitError
from reidkit.training.augmentation import Normalise
from reidkit.training.randomness import seed_draws
from reidkit.workbench.hardware.device import clean_state

BATCH = 64
BATCH_TOLERANCE = 1e-3  # of a feature's length. Rounding in float32 accounts for about 1e-6.


class Embedder(nn.Module):
    """A network with its preprocessing, from uint8 images (N, H, W, 3) and bool `infrared` (N,) to features (N, D).

    `flip` averages each image's features with its mirror image's. `red_only` keeps only the red
    channel of infrared images, for a network that was trained on simulated infrared.
    """

    def __init__(self, network: nn.Module, flip: bool = False, red_only: bool = False) -> None:
        super().__init__()
        self.network = network
        self.flip = flip
        self.red_only = red_only
        self.normalise = Normalise().to(device_of(network))
        self.eval()

    def forward(self, images: Tensor, infrared: Tensor) -> Tensor:
        """Embeds a batch of any mix of modalities, and returns the rows in the same order."""
        images = torch.as_tensor(images)
        infrared = torch.as_tensor(infrared)
        if images.dtype != torch.uint8 or infrared.dtype != torch.bool or images.shape[::3] != (*infrared.shape, 3):
            raise ReidkitError(
                f"Expected uint8 images (N, H, W, 3) and bool infrared (N,). Found {images.dtype} "
                f"{tuple(images.shape)} and {infrared.dtype} {tuple(infrared.shape)}."
            )
        visible_first = infrared.long().argsort(stable=True)
        return self.of_streams(images[~infrared], images[infrared])[visible_first.argsort()]

    def of_streams(self, visible: Tensor, infrared: Tensor) -> Tensor:
        """Embeds the visible images and then the infrared ones."""
        if self.red_only:
            infrared = infrared[..., :1].repeat(1, 1, 1, 3)
        streams = self.normalise(visible), self.normalise(infrared)
        features = self.network(*streams).embedding
        if self.flip:
            features = (features + self.network(*(stream.flip(3) for stream in streams)).embedding) / 2
        return features


def device_of(network: nn.Module) -> torch.device:
    """Returns the device that holds the network's weights."""
    return next((tensor.device for tensor in network.state_dict().values()), torch.device("cpu"))


@contextmanager
def testing_on(device: torch.device) -> Iterator[None]:
    """Computes in exact float32 without gradients, whatever the caller has set."""
    with clean_state(device), torch.no_grad():
        seed_draws(0, "testing", device=device)
        yield


def embed_pixels(
    network: nn.Module, pixels: np.ndarray, infrared: np.ndarray, flip: bool = False, red_only: bool = False
) -> np.ndarray:
    """Embeds uint8 images (N, H, W, 3) with their modalities (N,) as float32 (N, D), in batches of one modality.

    Every test feature comes from here, so this is where a network that mixes the images of a batch
    is refused.
    """
    device = device_of(network)
    result = np.empty((0, 0), np.float32)
    with testing_on(device):
        embedder = Embedder(network, flip, red_only)

        def embed(rows: np.ndarray) -> np.ndarray:
            """Embeds these rows as one batch."""
            batch = (torch.tensor(array[rows], device=device) for array in (pixels, infrared))
            return embedder(*batch).cpu().numpy()

        for members in (np.flatnonzero(~infrared), np.flatnonzero(infrared)):
            for start in range(0, len(members), BATCH):
                rows = members[start : start + BATCH]
                features = embed(rows)
                if start == 0 and len(rows) > 1:
                    middle = len(rows) // 2
                    # Two copies of the image, since many networks cannot take a batch of one.
                    _check_same(features[middle], embed(rows[[middle, middle]])[0])
                if not len(result):
                    result = np.empty((len(pixels), features.shape[1]), np.float32)
                result[rows] = features
    return result


def _check_same(in_batch: np.ndarray, alone: np.ndarray) -> None:
    """Refuses a network that gives one image other features (D,) in a batch than on its own."""
    if np.linalg.norm(in_batch - alone) > BATCH_TOLERANCE * np.linalg.norm(alone):
        raise ReidkitError(
            "This network gives one image different features in different batches, so its scores would depend on the "
            "order of the test images. In eval mode it must treat each image alone and use no random numbers. Put "
            "anything that mixes the batch, such as attention or a graph over its images, under `if self.training:`."
        )
