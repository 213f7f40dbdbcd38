"""Augmentation of whole batches on the device. The random choices are a few integers an image, drawn beforehand."""

import numpy as np
import torch
from torch import Tensor, nn

from reidkit.experiment import Recipe
from reidkit.training.randomness import stream

UNCHANGED = 4  # the channel choice that keeps an image; 0 to 2 pick a channel, and 3 is grey


def erasing_boxes(shape: tuple[int, ...], size: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """Draws boxes (*shape, 4): top, bottom, left, right. Half are empty, and the rest cover 2 to 40% of an image."""
    area = random.uniform(0.02, 0.4, (*shape, 8)) * size[0] * size[1]  # eight tries each, and the first fit is kept
    aspect = random.uniform(0.3, 1 / 0.3, (*shape, 8))
    tries = np.sqrt(np.stack([area * aspect, area / aspect], -1)).round().astype(np.int64)
    fits = (tries < size).all(-1)
    sides = np.take_along_axis(tries, fits.argmax(-1)[..., None, None], -2)[..., 0, :]
    sides *= (fits.any(-1) & (random.random(shape) < 0.5))[..., None]
    corner = random.integers(np.array(size) - sides + 1)
    return np.stack([corner, corner + sides], -1).reshape(*shape, 4)


def draw_choices(infrared: np.ndarray, recipe: Recipe, name: str, epoch: int) -> np.ndarray:
    """Draws each image's augmentation as 8 integers: shift down, shift right, flip, channel, and a box to erase.

    Args:
        infrared: True for each infrared image, in an array of any shape.
        recipe: Gives the seed, the padding and the image size.
        name: The purpose, which has its own random numbers. Training uses "weights".
        epoch: Counted from 0.
    """
    crop, colour, erase = (stream(recipe.seed, f"{name} {use}", epoch) for use in ("crop", "colour", "erase"))
    shape = infrared.shape
    shifts = crop.integers(-recipe.padding, recipe.padding + 1, (*shape, 2))
    flips = crop.integers(2, size=(*shape, 1))
    unchanged = infrared | (colour.random(shape) < 0.5)
    channels = np.where(unchanged, UNCHANGED, colour.integers(UNCHANGED, size=shape))
    boxes = erasing_boxes(shape, recipe.image_size, erase)
    return np.concatenate([shifts, flips, channels[..., None], boxes], -1)


class Normalise(nn.Module):
    """Pixels (N, H, W, 3) from 0 to 255 become ImageNet-normalised images (N, 3, H, W), channels-last in memory."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]))
        self.register_buffer("deviation", 255 * torch.tensor([0.229, 0.224, 0.225]))

    def forward(self, pixels: Tensor) -> Tensor:
        return ((pixels - self.mean) / self.deviation).permute(0, 3, 1, 2)


class Augment(nn.Module):
    """Pads, crops, flips and normalises a batch. Call it with the choices from `draw_choices`.

    Args:
        recipe: May turn on channel augmentation (Ye et al., ICCV 2021) and random erasing (Zhong et al., AAAI 2020).
    """

    mixes: Tensor

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.channel_augmentation = recipe.channel_augmentation
        self.random_erasing = recipe.random_erasing
        self.normalise = Normalise()
        self.register_buffer("mixes", torch.cat([torch.eye(3), torch.tensor([[0.299, 0.587, 0.114], [0, 0, 0]])]))

    def forward(self, pixels: Tensor, choices: Tensor) -> Tensor:
        """Turns uint8 pixels (N, H, W, 3) and choices (N, 8) into float32 images (N, 3, H, W)."""
        count, height, width, _ = pixels.shape
        image = torch.arange(count, device=pixels.device)[:, None, None]
        row = torch.arange(height, device=pixels.device)[:, None]
        column = torch.arange(width, device=pixels.device)
        down, right, flip, channel, top, bottom, first, last = choices.T[:, :, None, None]
        # Each pixel is read from a shifted, and perhaps mirrored, position. Positions outside the image give zero.
        from_row = row + down
        from_column = torch.where(flip == 1, column.flip(0), column) + right
        near_row = from_row.clamp(0, height - 1)
        near_column = from_column.clamp(0, width - 1)
        inside = (from_row == near_row) & (from_column == near_column)
        values = (pixels[image, near_row, near_column] * inside[..., None]).float()
        if self.channel_augmentation:
            single = (values * self.mixes[channel]).sum(3, keepdim=True)
            values = torch.where(channel[..., None] == UNCHANGED, values, single)
        if self.random_erasing:
            box = (top <= row) & (row < bottom) & (first <= column) & (column < last)
            values = torch.where(box[..., None], self.normalise.mean, values)
        return self.normalise(values)
