"""Augmentations, for `with_augmentation`. Each maps a normalised batch (N, 3, H, W) to another.

Every image draws its own randomness. Rows are chosen by masks, so shapes are fixed and nothing waits for the device.
"""

from collections.abc import Sequence
from math import log
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

__all__ = ["box", "copy_channel", "early_grey", "erase", "grey", "hue", "jitter_or_blur", "second_view"]

Share = Annotated[float, Field(ge=0, le=1)]
Modalities = Literal["both", "visible", "infrared"]
Colour = tuple[float, float, float]

MEAN = (0.485, 0.456, 0.406)  # ImageNet's
DEVIATION = (0.229, 0.224, 0.225)
CIFAR_MEAN = (0.4914, 0.4822, 0.4465)  # the fill of random erasing's first code, which CAJ and DNS kept


def erase(
    images: Tensor,
    labels: Tensor,
    modality: Tensor,
    chance: Share = 0.5,
    area: tuple[Share, Share] = (0.02, 0.4),
    fill: Colour = CIFAR_MEAN,
    on: Modalities = "both",
) -> Tensor:
    """Erases a random rectangle as re-identification code does, with a uniform aspect ratio.

    Args:
        images, labels, modality: The batch, as `with_augmentation` passes it.
        chance: The probability that an image is changed.
        area: The least and the greatest fraction of the image that is erased.
        fill: The values that are written into the normalised image.
        on: The modalities whose images may be changed.
    """
    ratios = uniform(images, 0.3, 1 / 0.3, 100)
    inside = rectangles(images, uniform(images, *area, 100), ratios)
    return torch.where(inside & chosen(modality, on, chance), colour(images, fill), images)


def box(images: Tensor, labels: Tensor, modality: Tensor, chance: Share = 0.5, on: Modalities = "both") -> Tensor:
    """Erases a random rectangle as torchvision does, with a log-uniform aspect ratio, and fills it with grey.

    Args:
        images, labels, modality: The batch, as `with_augmentation` passes it.
        chance: The probability that an image is changed.
        on: The modalities whose images may be changed.
    """
    ratios = uniform(images, log(0.3), log(3.3), 10).exp()
    inside = rectangles(images, uniform(images, 0.02, 0.33, 10), ratios)
    return torch.where(inside & chosen(modality, on, chance), normalised(255 * colour(images, CIFAR_MEAN)), images)


def copy_channel(
    images: Tensor, labels: Tensor, modality: Tensor, chance: Share = 0.5, mix: Share = 0.0, on: Modalities = "visible"
) -> Tensor:
    """Overwrites all three channels with one normalised channel, chosen at random.

    Args:
        images, labels, modality: The batch, as `with_augmentation` passes it.
        chance: The probability that an image is changed.
        mix: The fraction of the changed images that get their luminance instead.
        on: The modalities whose images may be changed.
    """
    channel = torch.randint(3, (len(images), 1, 1, 1), device=images.device)
    copied = (torch.arange(3, device=images.device)[:, None, None] == channel).to(images.dtype)
    weights = torch.where(chosen(modality, "both", mix), colour(images, (0.2989, 0.5870, 0.1140)), copied)
    return torch.where(chosen(modality, on, chance), (images * weights).sum(1, keepdim=True), images)


def second_view(images: Tensor, labels: Tensor, modality: Tensor, view: Tensor) -> Tensor:
    """Replaces the second view of each visible image with one of its channels, which is CAJ's channel exchange.

    Args:
        images, labels, modality, view: The batch, as `with_augmentation` passes it.
    """
    return torch.where(view[:, None, None, None] > 0, copy_channel(images, labels, modality, chance=1.0), images)


def grey(images: Tensor, labels: Tensor, modality: Tensor, chance: Share = 0.5, on: Modalities = "both") -> Tensor:
    """Turns images grey, by Pillow's 8-bit luminance before normalising.

    Args:
        images, labels, modality: The batch, as `with_augmentation` passes it.
        chance: The probability that an image is changed.
        on: The modalities whose images may be changed.
    """
    return torch.where(chosen(modality, on, chance), normalised(luminance(pixels(images))), images)


def early_grey(images: Tensor, labels: Tensor, modality: Tensor, progress: float, first_stage: Share = 0.25) -> Tensor:
    """Turns every visible image grey in PMT's first stage, and none afterwards.

    Args:
        images, labels, modality, progress: The batch, as `with_augmentation` passes it.
        first_stage: The fraction of training that this stage takes.
    """
    return grey(images, labels, modality, 1.0, "visible") if progress < first_stage else images


def hue(images: Tensor, labels: Tensor, modality: Tensor, on: Modalities = "both") -> Tensor:
    """Shifts each image's hue by a uniform random angle. Grey pixels stay as they are.

    Args:
        images, labels, modality: The batch, as `with_augmentation` passes it.
        on: The modalities whose images may be changed.
    """
    turned = turn_hue(pixels(images), uniform(images, -0.5, 0.5, 1, 1, 1))
    return torch.where(chosen(modality, on), normalised(turned), images)


def jitter_or_blur(images: Tensor, labels: Tensor, modality: Tensor, on: Modalities = "infrared") -> Tensor:
    """Changes brightness and contrast by up to 30%, in either order, or else blurs with σ up to 3, at equal odds.

    Args:
        images, labels, modality: The batch, as `with_augmentation` passes it.
        on: The modalities whose images may be changed.
    """
    values = pixels(images)
    contrast_first = chosen(modality, "both", 0.5)
    jittered = values
    for contrast in (contrast_first, ~contrast_first):
        jittered = enhance(jittered, uniform(images, 0.7, 1.3, 1, 1, 1), contrast)
    changed = torch.where(chosen(modality, "both", 0.5), jittered, blur(values, uniform(images, 0.1, 3.0, 1)))
    return torch.where(chosen(modality, on), normalised(changed), images)


def uniform(images: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """Returns uniform random numbers of shape (N, *shape)."""
    return low + (high - low) * torch.rand(len(images), *shape, device=images.device)


def chosen(modality: Tensor, on: Modalities, chance: float = 1.0) -> Tensor:
    """Chooses the rows to change, as booleans (N, 1, 1, 1)."""
    lucky = torch.rand(len(modality), device=modality.device) < chance
    if on != "both":
        lucky &= modality == (on == "infrared")
    return lucky[:, None, None, None]


def colour(images: Tensor, values: Sequence[float]) -> Tensor:
    """Returns a colour (3, 1, 1), filled on the device: a copy from the host would wait for it."""
    return torch.stack([images.new_full((1, 1), value) for value in values])


def pixels(images: Tensor) -> Tensor:
    """Undoes the normalisation of a batch.

    Args:
        images: (N, 3, H, W) Normalised images.
    Returns:
        Whole numbers from 0 to 255, of the same shape.
    """
    return torch.addcmul(255 * colour(images, MEAN), images, 255 * colour(images, DEVIATION)).round().clamp(0, 255)


def normalised(values: Tensor) -> Tensor:
    """Normalises a batch by ImageNet's mean and standard deviation.

    Args:
        values: (N, 3, H, W) Pixels from 0 to 255.
    Returns:
        Normalised images of the same shape.
    """
    return (values - 255 * colour(values, MEAN)) / (255 * colour(values, DEVIATION))


def luminance(values: Tensor) -> Tensor:
    """Computes luminance (N, 1, H, W) by Pillow's fixed-point arithmetic, which float32 holds exactly."""
    return (((values * colour(values, (19595, 38470, 7471))).sum(1, keepdim=True) + 2**15) / 2**16).floor()


def rectangles(images: Tensor, areas: Tensor, ratios: Tensor) -> Tensor:
    """Returns masks (N, 1, H, W) of each image's first attempt that fits. Both inputs are (N, attempts)."""
    height, width = images.shape[2:]
    sides = (torch.stack([areas * ratios, areas / ratios]) * height * width).sqrt().round()
    fits = (sides[0] < height) & (sides[1] < width)
    first_fit = (sides * (fits & (fits.cumsum(1) == 1))).sum(2, keepdim=True)  # no fit, no rectangle
    spans = []
    for side, size in zip(first_fit, (height, width), strict=True):
        start = (uniform(images, 0, 1, 1) * (size - side + 1)).floor()
        place = torch.arange(size, device=images.device)
        spans.append((start <= place) & (place < start + side))
    return spans[0][:, None, :, None] & spans[1][:, None, None, :]


def turn_hue(values: Tensor, turns: Tensor) -> Tensor:
    """Adds `turns` (N, 1, 1, 1) of the colour wheel to the hue of pixels (N, 3, H, W)."""
    red, green, blue = values.split(1, 1)
    top = red.maximum(green).maximum(blue)
    chroma = top - red.minimum(green).minimum(blue)
    others = torch.where(green == top, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(red == top, green - blue, others) / chroma.clamp(min=1e-6) + 6 * turns
    place = (sixths + colour(values, (5, 3, 1))) % 6
    return top - chroma * place.minimum(4 - place).clamp(0, 1)


def enhance(values: Tensor, factors: Tensor, contrast: Tensor) -> Tensor:
    """Moves pixels away from black or, in the rows of `contrast`, from their mean luminance, as Pillow does."""
    anchor = (luminance(values).mean((2, 3), keepdim=True) + 0.5).floor() * contrast
    return (anchor + factors * (values - anchor)).clamp(0, 255).floor()


def blur(values: Tensor, sigmas: Tensor) -> Tensor:
    """Blurs by a 21×21 Gaussian with reflected edges and each image's own σ (N, 1), in two passes."""
    offsets = torch.arange(-10, 11, device=values.device)
    lines = (-0.5 * (offsets / sigmas).square()).softmax(1).to(values.dtype)[:, None, None]  # (N, 1, 1, 21)
    blurred = F.pad(values.transpose(0, 1), (10, 10, 10, 10), mode="reflect")  # images as channels, to be groups
    for kernel in (lines, lines.mT):
        blurred = F.conv2d(blurred, kernel, groups=len(values))
    return blurred.transpose(0, 1).round()
