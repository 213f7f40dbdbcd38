"""Modules, augmentations, optimisers, schedules and timed weights do what they say."""

import math
from copy import deepcopy

import pytest
import torch
from torch import nn
from torchvision.ops import Permute

import reidkit as rk
from reidkit.training.optimiser import parameters_of


class Gain(nn.Module):
    def __init__(self, channels, start: float = 1.0):
        super().__init__()
        self.gain = nn.Parameter(start + 0 * torch.randn(channels, 1, 1))

    def forward(self, maps):
        return maps.view(len(maps), -1).view(maps.shape) * self.gain.to(maps.dtype)


@pytest.mark.parametrize(
    ("method", "after", "channels"),
    [
        ("agw", "stage3", [32]),
        ("agw", "stem", [8, 8]),
        ("agw", "stage2.0.conv1", [16]),
        ("cminfonet", "stage1", [8]),
        ("lpgat", "stage3", [32, 32]),
    ],
)
def test_a_module_acts_after_its_layer_and_leaves_the_rest_as_it_was(method, after, channels, request, trainer_of):
    base = request.getfixturevalue(method)
    plain, idle, doubling = (
        trainer_of(e) for e in (base, *(base.with_module("gain", Gain, after=after, start=k) for k in (1, 2)))
    )
    gains = [weight for name, weight in idle.network.named_parameters() if ".then_gain." in name]
    assert [len(gain) for gain in gains] == channels
    batch = next(plain.batches(0))
    torch.testing.assert_close(idle.step(batch), plain.step(batch), atol=1e-4, rtol=1e-3)
    assert all(gain.grad.any() for gain in gains)
    image = torch.randn(1, 3, 96, 48)
    outputs = [trainer.network.eval()(image[:0], image).maps["last"] for trainer in (trainer_of(base), doubling)]
    assert not torch.allclose(*outputs)


def test_augmentations_run_in_order_on_the_normalised_batch(agw, trainer_of):
    def by_modality(images, labels, modality, view, epoch, by=1.0):
        return images + by * (modality + 10 * view + 100 * epoch + 1000 * labels).view(-1, 1, 1, 1)

    twice = agw.vary(visible_views=2, people_per_batch=2, images_per_person=1)
    mine = twice.with_augmentation("add", by_modality).with_augmentation("halve", lambda x, *_: x / 2).vary(by=2)
    plain, trainer = trainer_of(twice), trainer_of(mine)
    trainer.begin(2)
    batch = next(trainer.batches(1))
    pixels, labels, choices = batch.pixels, batch.labels, batch.choices
    assert torch.equal(pixels[:2], pixels[2:4]) and not torch.equal(choices[:2], choices[2:4])
    added = torch.tensor([0, 0, 10, 10, 1, 1]) + 100 + 1000 * labels
    torch.testing.assert_close(trainer.augmented(batch), plain.augmented(batch) / 2 + added.view(-1, 1, 1, 1))
    assert [rows.tolist() for rows in trainer.features(batch).pairs()] == [[0, 1], [4, 5]]


class Doubling(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, visible, infrared):
        colours = self.scale * torch.cat([visible, infrared]).mean((2, 3))
        return rk.Features(torch.cat([colours, -colours]) if self.training else colours)


def test_a_network_may_return_more_rows_than_images(agw, trainer_of):
    trainer = trainer_of(agw.without("identity").with_network(Doubling).vary(people_per_batch=2, images_per_person=1))
    features = trainer.features(batch := next(trainer.batches(0)))
    assert features.labels.tolist() == 2 * batch[1].tolist() and features.view.tolist() == [0] * 4 + [1] * 4
    assert features.modality.tolist() == [False, False, True, True] * 2


class Ordered(nn.Module):
    def __init__(self, order: str):
        super().__init__()
        self.order = order
        self.embed = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.1))

    def forward(self, visible, infrared):
        rows = {"V": visible, "I": infrared, "v": visible.flip(1), "i": infrared.flip(1)}
        images = torch.cat([rows[letter] for letter in (self.order.strip("2") if self.training else "VI")])
        if self.training and "2" in self.order:
            images = images.repeat_interleave(2, 0)
        return rk.Features(self.embed(images.mean((2, 3))))


@pytest.mark.parametrize("views", [1, 2])
def test_rows_in_another_order_are_refused(views, agw, trainer_of):
    mine = agw.without("identity").vary(visible_views=views)
    for order in ("VI", "VIvi", "VIviVI"):
        assert next(trainer_of(mine.with_network(Ordered, order=order)).steps())[0].isfinite()
    for order in ("IV", "VvIi", "VIiv", "VI2"):
        with pytest.raises(rk.ReidkitError, match="V, I, V′, I′"):
            trainer_of(mine.with_network(Ordered, order=order))


class ChannelsAtTheEnd(nn.Module):
    def __init__(self, patch: int):
        super().__init__()
        self.stage = nn.Sequential(nn.Conv2d(3, 16, patch, patch), Permute([0, 2, 3, 1]))

    def forward(self, visible, infrared):
        return rk.Features(self.stage(torch.cat([visible, infrared])).mean((1, 2)))


@pytest.mark.parametrize("patch", [4, 7, 16, 32])
def test_a_maps_height_is_not_passed_as_its_channels(patch, agw, trainer_of):
    mine = agw.without("identity").with_network(ChannelsAtTheEnd, patch=patch)
    with pytest.raises(rk.ReidkitError, match=r"\(N, H, W, C\)"):
        trainer_of(mine.with_module("gain", Gain, after="stage"))
    assert (
        trainer_of(mine.with_module("gain", Gain, after="stage.0")).network.stage[0].then_gain.module.gain.numel() == 16
    )
    assert next(trainer_of(mine.with_module("norm", nn.LayerNorm, after="stage", normalized_shape=16)).steps())[0] > 0


def test_steps_equal_adamw_with_a_schedule_a_timed_weight_and_clipping_written_out(agw, trainer_of):
    mine = (
        agw.with_optimiser(torch.optim.AdamW, weight_decay=0.1, eps=1e-3)
        .with_schedule(lambda progress: (1 + math.cos(math.pi * progress)) / 2)
        .vary(rate=1e-3, wrt_weight=lambda progress: 2 * progress, clip_norm=0.5, label_smoothing=0.1)
        .vary(rate_shares={"backbone.stage4.": 0.5})
    )
    trainer, by_hand = trainer_of(mine), trainer_of(agw)
    weights = {name: weight for name, weight in by_hand.network.named_parameters() if weight.requires_grad}
    shares = [0.5 if "stage4" in name else 0.1 if "backbone" in name else 1 for name in weights]
    adamw = torch.optim.AdamW([{"params": weight} for weight in weights.values()], weight_decay=0.1, eps=1e-3)
    for step, batch in enumerate([*by_hand.batches(0), *by_hand.batches(1)]):
        for group, share in zip(adamw.param_groups, shares, strict=True):
            group["lr"] = 1e-3 * share * (1 + math.cos(math.pi * step / 4)) / 2
        features = by_hand.features(batch)
        log_chances = features.logits[:, 0].log_softmax(1)
        smoothed = -(0.9 * log_chances.gather(1, features.labels[:, None]).mean() + 0.1 * log_chances.mean())
        adamw.zero_grad()
        (smoothed + step / 2 * rk.losses.weighted_triplet(features, agw_arithmetic=True)).backward()
        assert nn.utils.clip_grad_norm_(weights.values(), 0.5) > 0.5
        adamw.step()
    start = deepcopy(dict(trainer.network.named_parameters()))
    assert len(list(trainer.steps())) == 4 and len(parameters_of(trainer.optimisers[0])) == len(weights)
    moved, expected = (
        torch.cat([(network.get_parameter(name) - start[name]).flatten() for name in weights])
        for network in (trainer.network, by_hand.network)
    )
    assert (moved - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: e.with_module("m", Gain, after="stage5"), "Did you mean 'stage4'"),
        (lambda e: e.with_module("m", nn.MaxPool2d, after="stage4", kernel_size=2), "of its input's shape"),
        (lambda e: e.with_module("wrt", Gain, after="stage4"), "Name the component"),
        (lambda e: e.with_loss("consensus", rk.losses.identity), "Name the component"),
        (lambda e: e.with_augmentation("a", lambda images: images), r"must take \(images, labels, modality\)"),
        (lambda e: e.with_augmentation("a", lambda images, *_: images[1:]), "must return images of shape"),
        (lambda e: e.with_optimiser(torch.optim.Adam, lr=1), r"vary\(rate="),
        (lambda e: e.with_optimiser(torch.optim.Adam).vary(momentum=0.5), "momentum would do nothing"),
        (lambda e: e.with_schedule(lambda p: 1).vary(decay_epochs=[1]), "decay_epochs would do nothing"),
        (lambda e: e.with_schedule(lambda p: 0.5 - p), "gave -0.25 at progress 0.75"),
        (lambda e: e.with_loss("ib", rk.losses.Bottleneck, weight=lambda p: p), "must be a number"),
        (lambda e: e.with_network(Doubling).vary(weights="imagenet"), "weights would do nothing"),
        (lambda e: e.vary(rate_shares={"stage4.": 1}), "no trainable weight"),
        (lambda e: e.vary(saliency=True).search_stage(), "saliency needs a search"),
        (lambda e: e.vary(test_consensus=True), "needs the consensus module"),
    ],
)
def test_mistakes_are_named(change, message, agw, trainer_of):
    with pytest.raises(rk.ReidkitError, match=message):
        list(trainer_of(change(agw)).steps())
