from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from reidkit.training import fewer_products
from reidkit.workbench.speed.acceleration import faster_step
from reidkit.workbench.speed.winograd import convolve


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=dtype)


def apart(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 3), st.integers(1, 20), st.integers(1, 14))
def test_it_is_the_sum_over_each_window(images, channels, outputs, height, width):
    maps, weight = (
        noise(*s, dtype=torch.float64) for s in ((images, channels, height, width), (outputs, channels, 3, 3))
    )
    expected = maps.new_zeros(images, outputs, height, width)
    for y, x, down, across in product(range(height), range(width), (-1, 0, 1), (-1, 0, 1)):
        if 0 <= y + down < height and 0 <= x + across < width:
            expected[:, :, y, x] += maps[:, :, y + down, x + across] @ weight[:, :, 1 + down, 1 + across].T
    torch.testing.assert_close(convolve(maps, weight), expected, rtol=0, atol=1e-10)


def test_first_and_second_derivatives():
    inputs = [noise(*shape, dtype=torch.float64).requires_grad_() for shape in ((1, 2, 13, 2), (3, 2, 3, 3))]
    assert torch.autograd.gradcheck(convolve, inputs) and torch.autograd.gradgradcheck(convolve, inputs)


@pytest.mark.parametrize("shape", [(64, 24, 12), (128, 36, 18), (256, 18, 9), (512, 6, 3)])
def test_float32_rounds_to_under_one_part_in_100_000(shape):
    def results(function, dtype):
        maps, weight = noise(2, *shape).relu().to(dtype), noise(16, shape[0], 3, 3).to(dtype)
        result = function(maps.requires_grad_(), weight.requires_grad_())
        return result, *torch.autograd.grad(result, (maps, weight), noise(*result.shape).to(dtype))

    exact = results(lambda maps, weight: F.conv2d(maps, weight, padding=1), torch.float64)
    assert max(map(apart, results(convolve, torch.float32), exact)) < 1e-5


@pytest.mark.parametrize(
    "other",
    [{"stride": 2}, {"padding": 0}, {"dilation": 2}, {"groups": 2}, {"bias": True}, {"padding_mode": "reflect"}],
    ids=str,
)
def test_other_convolutions_are_left_alone(other):
    layer, maps = nn.Conv2d(256, 4, 3, **{"padding": 1, "bias": False} | other), noise(2, 256, 6, 3)
    expected = layer(maps)
    with fewer_products(layer):
        assert torch.equal(layer(maps), expected)


def test_it_holds_only_in_float32_and_within_the_block():
    layer, maps = nn.Conv2d(256, 4, 3, padding=1, bias=False), noise(2, 256, 6, 3)
    reduced = torch.autocast("cpu", torch.bfloat16)(layer)
    expected, rounded = layer(maps), reduced(maps)
    with pytest.raises(KeyboardInterrupt), fewer_products(nn.Sequential(layer)):
        assert 0 < apart(layer(maps), expected) < 1e-5 and torch.equal(reduced(maps), rounded)
        assert layer(maps[:0]).shape == (0, 4, 6, 3) and layer(maps[0]).shape == (4, 6, 3)
        raise KeyboardInterrupt
    assert torch.equal(layer(maps), expected)


def test_a_demo_step_has_the_same_losses_for_fewer_products(lpgat, trainer_of):
    experiment = lpgat.vary(backbone="resnet18", people_per_batch=2, images_per_person=2)
    fast, usual, logs, flops = trainer_of(experiment), trainer_of(experiment), [], []
    for step in (faster_step(fast, []), usual.step):
        with FlopCounterMode(display=False) as counter:
            logs.append(step(next(usual.batches(0))))
        flops.append(counter.get_total_flops())
    torch.testing.assert_close(*logs, rtol=1e-4, atol=1e-4)
    assert flops[0] < 0.7 * flops[1]
