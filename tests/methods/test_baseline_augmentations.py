"""The batched augmentations against Pillow and torchvision, which take one image at a time."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance
from torch.testing import assert_close
from torchvision.transforms import RandomErasing
from torchvision.transforms import functional as single

from reidkit import augmentations
from reidkit.training.augmentation import Normalise

SIZE = (24, 16)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def noise(count):
    """Pixels (N, 3, H, W), their normalised images, and modalities that alternate."""
    pixels = torch.randint(256, (count, *SIZE, 3), dtype=torch.uint8)
    return pixels.permute(0, 3, 1, 2).float(), Normalise()(pixels), torch.arange(count) % 2 == 1


def through_pillow(pixels, change):
    changed = change(Image.fromarray(pixels.permute(1, 2, 0).byte().numpy())).convert("RGB")
    return torch.tensor(np.array(changed)).permute(2, 0, 1).float()


def changed_rows(before, after):
    return (before != after).flatten(1).any(1)


def test_pixels_are_recovered_exactly():
    pixels, images, _ = noise(8)
    assert torch.equal(augmentations.pixels(images), pixels)
    assert_close(augmentations.normalised(pixels), images)


def test_grey_is_pillows():
    pixels, images, infrared = noise(8)
    expected = torch.stack([through_pillow(image, lambda picture: picture.convert("L")) for image in pixels])
    assert torch.equal(augmentations.pixels(augmentations.grey(images, None, infrared, chance=1)), expected)


@pytest.mark.parametrize("enhancer", [ImageEnhance.Brightness, ImageEnhance.Contrast])
def test_jitter_is_pillows(enhancer):
    pixels, factors = noise(6)[0], torch.tensor([0.703125, 0.75, 0.9375, 1.0, 1.125, 1.296875])
    found = augmentations.enhance(pixels, factors.view(-1, 1, 1, 1), torch.tensor(enhancer is ImageEnhance.Contrast))
    for image, factor, result in zip(pixels, factors.tolist(), found, strict=True):
        assert torch.equal(result, through_pillow(image, lambda picture, f=factor: enhancer(picture).enhance(f)))


def test_blur_and_hue_are_torchvisions():
    pixels, sigmas, turns = noise(4)[0].double(), torch.tensor([0.1, 0.8, 2, 3]), torch.tensor([-0.5, -0.2, 0.1, 0.45])
    pixels[:, :, 0] = pixels[:, :1, 0]  # a grey line
    blurred, turned = (
        augmentations.blur(pixels, sigmas[:, None]),
        augmentations.turn_hue(pixels, turns.view(-1, 1, 1, 1)),
    )
    for row, image in enumerate(pixels):
        assert_close(blurred[row], single.gaussian_blur(image, 21, sigmas[row].item()), atol=0.501, rtol=0)
        assert_close(turned[row], 255 * single.adjust_hue(image / 255, turns[row].item()), atol=1e-3, rtol=0)


def slow_erase(image):
    height, width = image.shape[1:]
    for _ in range(100 if torch.rand(()) < 0.5 else 0):
        area, ratio = torch.empty(()).uniform_(0.2, 0.8) * height * width, torch.empty(()).uniform_(0.3, 1 / 0.3)
        h, w = round(float(area * ratio) ** 0.5), round(float(area / ratio) ** 0.5)
        if h < height and w < width:
            top, left = torch.randint(height - h + 1, ()), torch.randint(width - w + 1, ())
            return single.erase(image, top, left, h, w, torch.ones(()))
    return image


@pytest.mark.parametrize(
    ("batched", "slow"),
    [(partial(augmentations.erase, area=(0.2, 0.8)), slow_erase), (augmentations.box, RandomErasing(value=1))],
)
def test_every_pixel_is_erased_as_often_as_by_a_loop(batched, slow):
    blank = torch.zeros(4000, 3, *SIZE)
    found = batched(blank, None, torch.arange(len(blank)) % 2 == 1)[:, 0] != 0
    expected = torch.stack([slow(image) for image in blank])[:, 0] != 0
    assert torch.equal(found, found.any(1, keepdim=True) & found.any(2, keepdim=True))  # one rectangle each
    assert_close(found.float().mean(0), expected.float().mean(0), atol=0.04, rtol=0)
    for side in (1, 2):
        assert_close(found.any(side).float().mean(), expected.any(side).float().mean(), atol=0.03, rtol=0)


def test_channels_are_copied_and_mixed_at_the_given_odds():
    _, images, infrared = noise(8000)
    found = augmentations.copy_channel(images, None, infrared, chance=7 / 8, mix=1 / 7, on="both")
    red, green, blue = images.split(1, 1)
    outcomes = [red, green, blue, 0.2989 * red + 0.5870 * green + 0.1140 * blue, images]
    shares = [((found - outcome).abs() < 1e-5).flatten(1).all(1).float().mean().item() for outcome in outcomes]
    assert shares == pytest.approx([1 / 4, 1 / 4, 1 / 4, 1 / 8, 1 / 8], abs=0.02)
    assert sum(shares) == pytest.approx(1)


@pytest.mark.parametrize("name", ["erase", "box", "copy_channel", "grey", "hue", "jitter_or_blur"])
@pytest.mark.parametrize("on", ["visible", "infrared"])
def test_only_the_named_modality_changes_and_the_input_is_kept(name, on):
    _, images, infrared = noise(40)
    before = images.clone()
    changed = changed_rows(images, getattr(augmentations, name)(images, None, infrared, on=on))
    assert set(infrared[changed].tolist()) == {on == "infrared"}
    assert torch.equal(images, before)


def test_the_second_view_and_the_first_stage_choose_their_rows():
    _, images, infrared = noise(8)
    view = torch.tensor([0, 0, 1, 0, 1, 0, 0, 0])
    assert torch.equal(changed_rows(images, augmentations.second_view(images, None, infrared, view)), view == 1)
    assert torch.equal(changed_rows(images, augmentations.early_grey(images, None, infrared, 0.249)), ~infrared)
    assert torch.equal(augmentations.early_grey(images, None, infrared, 0.25), images)


@pytest.mark.parametrize("name", augmentations.__all__)
def test_no_value_is_read_back_from_the_device(name):
    """The meta device has shapes but no values, and refuses to mix with the host's tensors."""
    images, infrared = (tensor.to("meta") for tensor in noise(4)[1:])
    more = {"second_view": [infrared.long()], "early_grey": [0.0]}.get(name, [])
    assert getattr(augmentations, name)(images, None, infrared, *more).shape == images.shape
