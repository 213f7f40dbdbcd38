"""From pixels to test features. An image's embedding depends on that image and its modality alone, in float32."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from reidkit.training.augmentation import Normalise
from reidkit.training.device import clean_state
from reidkit.training.sampling import seed_draws

BATCH = 64


class Embedder(nn.Module):
    """uint8 images (N, H, W, 3) and bool `infrared` (N,) to features (N, D). `flip` averages each with its mirror's."""

    def __init__(self, network: nn.Module, flip: bool = False) -> None:
        super().__init__()
        self.network, self.flip, self.normalise = network, flip, Normalise().to(device_of(network))
        self.eval()

    def forward(self, images: Tensor, infrared: Tensor) -> Tensor:
        visible_first = infrared.long().argsort(stable=True)
        streams = self.normalise(images[~infrared]), self.normalise(images[infrared])
        features = self.network(*streams).embedding
        if self.flip:
            features = (features + self.network(*(stream.flip(3) for stream in streams)).embedding) / 2
        return features[visible_first.argsort()]


def device_of(network: nn.Module) -> torch.device:
    return next((tensor.device for tensor in network.state_dict().values()), torch.device("cpu"))


@contextmanager
def testing_on(device: torch.device) -> Iterator[None]:
    """Exact float32 without gradients, whatever the caller has set."""
    with clean_state(device), torch.no_grad():
        seed_draws(0, "testing", device=device)
        yield


def embed_pixels(network: nn.Module, pixels: np.ndarray, infrared: np.ndarray, flip: bool = False) -> np.ndarray:
    """uint8 (N, H, W, 3) and modalities (N,) to float32 (N, D), a batch of one modality at a time."""
    device, infrared, result = device_of(network), np.asarray(infrared, bool), np.empty((0, 0), np.float32)
    with testing_on(device):
        embedder = Embedder(network, flip)
        for members in (np.flatnonzero(~infrared), np.flatnonzero(infrared)):
            for start in range(0, len(members), BATCH):
                rows = members[start : start + BATCH]
                batch = (torch.from_numpy(np.ascontiguousarray(array[rows])).to(device) for array in (pixels, infrared))
                features = embedder(*batch).cpu().numpy()
                if not len(result):
                    result = np.empty((len(pixels), features.shape[1]), np.float32)
                result[rows] = features
    return result
