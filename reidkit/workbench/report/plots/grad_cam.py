"""Grad-CAM (Selvaraju et al., 2017) of a similarity: which parts of a picture make it resemble another."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from reidkit.training.augmentation import Normalise
from reidkit.workbench.scoring.embedding import device_of, testing_on


def grad_cam(
    network: nn.Module, pixels: np.ndarray, infrared: np.ndarray, targets: np.ndarray, rank_by: str = "cosine"
) -> np.ndarray | None:
    """Maps (N, h, w) with a peak of 1, for uint8 pictures (N, H, W, 3) and the features (N, D) they are compared with.

    With s the similarity and A the last feature map, a map is ReLU(Σ_c α_c A_c), where α_c is the mean of ∂s/∂A_c.
    The result is None for a network whose embedding is not made from a map (N, C, h, w) named "last".
    """
    device = device_of(network)
    images = Normalise().to(device)(torch.tensor(pixels, device=device))
    maps = []
    for image, modality, target in zip(images.split(1), infrared, torch.tensor(targets, device=device), strict=True):
        with testing_on(device), torch.enable_grad():
            image = image.clone().requires_grad_()  # so that a frozen network has gradients too
            features = network(image[:0], image) if modality else network(image, image[:0])
            last, embedding = features.maps.get("last"), features.embedding[0]
            if last is None or last.ndim != 4 or not last.requires_grad:
                return None
            if last._base is not None and last._base.shape[1:] == last.shape[1:]:
                last = last._base  # the first of several branches was cut out, and the embedding is made of them all
            similarity = embedding @ target if rank_by == "dot" else F.cosine_similarity(embedding, target, dim=0)
            (slope,) = torch.autograd.grad(similarity, last, allow_unused=True)
        if slope is None:
            return None
        maps.append((slope.mean((2, 3), keepdim=True) * last.detach()).sum((0, 1)).relu())
    return F.normalize(torch.stack(maps).flatten(1), float("inf")).view(-1, *maps[0].shape).cpu().numpy()
