"""Grad-CAM (Selvaraju et al., 2017) of a similarity: which parts of an image make it resemble another."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from reidkit.training.augmentation import Normalise
from reidkit.workbench.scoring.embedding import device_of, testing_on


def grad_cam(
    network: nn.Module, pixels: np.ndarray, infrared: np.ndarray, targets: np.ndarray, rank_by: str = "cosine"
) -> np.ndarray | None:
    """Computes maps (N, h, w) for uint8 images (N, H, W, 3) and the features (N, D) with which they are compared.

    With s the similarity and A the last feature map, a map is ReLU(Σ_c α_c A_c), where α_c is the mean of ∂s/∂A_c.
    Each map is scaled to a peak of 1. The result is None if the embedding is not made from a map named "last".
    """
    device = device_of(network)
    images = Normalise().to(device)(torch.tensor(pixels, device=device))
    maps = []
    for image, is_infrared, target in zip(images.split(1), infrared, torch.tensor(targets, device=device), strict=True):
        with testing_on(device), torch.enable_grad():
            image = image.clone().requires_grad_()  # so that a frozen network has gradients too
            features = network(image[:0], image) if is_infrared else network(image, image[:0])
            last = features.maps.get("last")
            if last is None or last.ndim != 4 or not last.requires_grad:
                return None
            if last._base is not None and last._base.shape[1:] == last.shape[1:]:
                last = last._base  # DEEN's map is a view of its first branch, but its embedding uses all the branches
            embedding = features.embedding[0]
            similarity = embedding @ target if rank_by == "dot" else F.cosine_similarity(embedding, target, dim=0)
            (gradient,) = torch.autograd.grad(similarity, last, allow_unused=True)
        if gradient is None:
            return None
        weights = gradient.mean((2, 3), keepdim=True)
        maps.append((weights * last.detach()).sum((0, 1)).relu())
    return F.normalize(torch.stack(maps), float("inf"), dim=(1, 2)).cpu().numpy()  # type: ignore[arg-type]
