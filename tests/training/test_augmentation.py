import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from reidkit.presets.agw import AGW_RECIPE
from reidkit.training.augmentation import UNCHANGED, Augment, draw_choices

RECIPE = AGW_RECIPE.changed({"image_size": (24, 16), "padding": 3})
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def one_image(image, choice, colour, erase):
    down, right, flip, channel, top, bottom, first, last = choice
    image = np.pad(image, ((3, 3), (3, 3), (0, 0)))[3 + down : 27 + down, 3 + right : 19 + right] / 255
    image = image[:, ::-1].copy() if flip else image
    if colour and channel != UNCHANGED:
        image[:] = (image @ [0.299, 0.587, 0.114] if channel == 3 else image[..., channel].copy())[..., None]
    image = (image - MEAN) / DEVIATION
    if erase:
        image[top:bottom, first:last] = 0
    return image.transpose(2, 0, 1)


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_the_batch_equals_padding_cropping_and_flipping_image_by_image(seed, colour, erase):
    recipe = RECIPE.changed({"seed": seed, "channel_augmentation": colour, "random_erasing": erase})
    pixels = np.random.default_rng(seed).integers(256, size=(8, 24, 16, 3), dtype=np.uint8)
    choices = draw_choices(np.arange(8) >= 6, recipe, "weights", 0)
    batch = Augment(recipe)(torch.from_numpy(pixels), torch.from_numpy(choices))
    expected = [one_image(*pair, colour, erase) for pair in zip(pixels, choices, strict=True)]
    np.testing.assert_allclose(batch, expected, atol=1e-5)
    assert batch.is_contiguous(memory_format=torch.channels_last)


def test_choices_cover_their_ranges_and_leave_infrared_colour_alone():
    infrared = np.arange(4000) % 2 == 1
    down, right, flip, channel, top, bottom, first, last = draw_choices(infrared, RECIPE, "weights", 0).T
    assert set(down) == set(right) == set(range(-3, 4)) and 0.45 < flip.mean() < 0.55
    assert set(channel[infrared]) == {UNCHANGED} and set(channel[~infrared]) == set(range(5))
    share = (bottom - top) * (last - first) / (24 * 16)
    assert 0.45 < (share > 0).mean() < 0.55 and share.max() < 0.45 and bottom.max() == 24 and last.max() == 16


def test_every_epoch_draws_afresh():
    first, again, second = (draw_choices(np.zeros(32, bool), RECIPE, "weights", epoch) for epoch in (0, 0, 1))
    assert (first == again).all() and (first != second).any()
