"""From pixels to test features. An image's embedding depends on that image and its modality alone, in float32."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from reidkit.errors import ReidkitError
from reidkit.training.augmentation import Normalise
from reidkit.training.sampling import seed_draws
from reidkit.workbench.hardware.device import clean_state

BATCH = 64


class Embedder(nn.Module):
    """uint8 images (N, H, W, 3) and bool `infrared` (N,) to features (N, D).

    `flip` averages each with its mirror image's. `red_only` simulates infrared, as the network's training set did.
    """

    def __init__(self, network: nn.Module, flip: bool = False, red_only: bool = False) -> None:
        super().__init__()
        self.network, self.flip, self.red_only = network, flip, red_only
        self.normalise = Normalise().to(device_of(network))
        self.eval()

    def forward(self, images: Tensor, infrared: Tensor) -> Tensor:
        images, infrared = torch.as_tensor(images), torch.as_tensor(infrared)
        if (images.dtype, infrared.dtype) != (torch.uint8, torch.bool) or images.shape[::3] != (*infrared.shape, 3):
            raise ReidkitError(
                f"Expected uint8 images (N, H, W, 3) and bool infrared (N,). Found {images.dtype} "
                f"{tuple(images.shape)} and {infrared.dtype} {tuple(infrared.shape)}."
            )
        visible_first = infrared.long().argsort(stable=True)
        return self.of_streams(images[~infrared], images[infrared])[visible_first.argsort()]

    def of_streams(self, visible: Tensor, infrared: Tensor) -> Tensor:
        infrared = infrared[..., :1].repeat(1, 1, 1, 3) if self.red_only else infrared
        streams = self.normalise(visible), self.normalise(infrared)
        features = self.network(*streams).embedding
        if self.flip:
            features = (features + self.network(*(stream.flip(3) for stream in streams)).embedding) / 2
        return features


def device_of(network: nn.Module) -> torch.device:
    return next((tensor.device for tensor in network.state_dict().values()), torch.device("cpu"))


@contextmanager
def testing_on(device: torch.device) -> Iterator[None]:
    """Exact float32 without gradients, whatever the caller has set."""
    with clean_state(device), torch.no_grad():
        seed_draws(0, "testing", device=device)
        yield


def embed_pixels(
    network: nn.Module, pixels: np.ndarray, infrared: np.ndarray, flip: bool = False, red_only: bool = False
) -> np.ndarray:
    """uint8 (N, H, W, 3) and modalities (N,) to float32 (N, D), a batch of one modality at a time."""
    device, infrared, result = device_of(network), np.asarray(infrared, bool), np.empty((0, 0), np.float32)
    with testing_on(device):
        embedder = Embedder(network, flip, red_only)
        for members in (np.flatnonzero(~infrared), np.flatnonzero(infrared)):
            for start in range(0, len(members), BATCH):
                rows = members[start : start + BATCH]
                batch = (torch.from_numpy(np.ascontiguousarray(array[rows])).to(device) for array in (pixels, infrared))
                features = embedder(*batch).cpu().numpy()
                if not len(result):
                    result = np.empty((len(pixels), features.shape[1]), np.float32)
                result[rows] = features
    return result
