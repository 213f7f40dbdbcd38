"""The losses of CAJ, DEEN, DNS and PMT against slow loops written from their equations."""

from dataclasses import replace
from functools import partial
from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

import reidkit as rk
from reidkit import losses

PEOPLE, WIDTH = 3, 6
KINDS = ["plain", "shuffled", "duplicates", "far apart"]


def batch(kind="plain", each=2):
    """Three vectors for each row, which the losses read under different names."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(PEOPLE).repeat_interleave(each).repeat(2)
    rows = torch.arange(len(labels))
    vectors = torch.randn(len(labels), 3, WIDTH, generator=generator) * (5 if kind == "far apart" else 0.4)
    if kind == "duplicates":
        vectors[1] = vectors[0]
    order = torch.randperm(len(labels), generator=generator) if kind == "shuffled" else rows
    return vectors[order], labels[order], (rows >= PEOPLE * each)[order]


def features_of(vectors, labels, infrared):
    pooled, neck, second = vectors.unbind(1)
    maps = {"expanded": vectors, "neck": neck, "second": second}
    return rk.Features(neck, pooled=pooled, maps=maps, labels=labels, modality=infrared)


def d(a, b):
    return (a - b).square().sum().clamp(min=1e-12).sqrt()


def mean(values):
    return torch.stack(list(values)).mean(0)


def slow_squared(vectors, person, _):
    rows, terms = vectors[:, 0], []
    for i, anchor in enumerate(rows):
        near, far = (
            torch.stack([d(anchor, row) for row in rows[side]]) for side in (person == person[i], person != person[i])
        )
        pull, push = (near - near.max()).exp(), (-far).exp()
        gap = (near * pull).sum() / (pull.sum() + 1e-6) - (far * push).sum() / (push.sum() + 1e-6)
        terms.append(F.softplus(gap.sign() * min(gap**2, torch.tensor(88.0))))
    return mean(terms)


def slow_hard(vectors, person, _, margin=0.3):
    rows, terms = vectors[:, 0], []
    for i, anchor in enumerate(rows):
        farthest = torch.stack([d(anchor, row) for row in rows[person == person[i]]]).amax()
        nearest = torch.stack([d(anchor, row) for row in rows[person != person[i]]]).amin()
        terms.append(F.relu(farthest - nearest + margin))
    return mean(terms)


def slow_first_stage(vectors, person, infrared):
    return sum(slow_hard(vectors[side], person[side], None, 0.1) for side in (~infrared, infrared))


def slow_centre_mining(vectors, person, infrared):
    total = 0
    for branch, side in product((1, 2), (infrared, ~infrared)):
        a, b, made = (
            [vectors[(person == p) & rows, block].mean(0) for p in range(PEOPLE)]
            for rows, block in ((side, 0), (~side, 0), (side, branch))
        )
        for i in range(PEOPLE):
            rivals = [d(a[i], made[i]).detach()]
            rivals += [min(d(group[i], group[j]) for j in range(PEOPLE) if j != i) for group in (made, a)]
            hinges = [F.relu(d(b[i], made[i]) - rival + 0.2) for rival in rivals]
            total += (hinges[0] + hinges[1] / 2 + hinges[2] / 2) / PEOPLE / 2
    return total


def slow_overlap(vectors, *_):
    return sum(first @ second for _, first, second in vectors) / (3 * len(vectors))


def slow_balance(vectors, person, infrared):
    rows, terms = vectors[:, 0], []
    for i, anchor in enumerate(rows):
        own = [j for j in range(len(rows)) if person[j] == person[i] and j != i]
        across = mean(d(anchor, rows[j]) for j in own if infrared[j] != infrared[i])
        terms.append((across - mean(d(anchor, rows[j]) for j in own if infrared[j] == infrared[i])) ** 2)
    return mean(terms)


def slow_ratio(vectors, person, _):
    rows = vectors[:, 0]
    centres, between = [rows[person == p].mean(0) for p in range(PEOPLE)], []
    for p, centre in enumerate(centres):
        strangers = [d(centre, row) for row in rows[person != p]]
        between.append(mean(distance for distance in strangers if distance < mean(strangers)))
    return mean(d(row, centres[p]) for row, p in zip(rows, person, strict=True)) / mean(between)


def slow_circle(vectors, person, _):
    rows, terms = vectors[:, 1], []
    for i, anchor in enumerate(rows):
        pull = push = 0
        for j, row in enumerate(rows):
            s = anchor @ row / anchor.norm() / row.norm()
            if person[j] != person[i]:
                push += torch.exp(64 * max(0, s.item() + 0.45) * (s - 0.45))
            elif j != i:
                pull += torch.exp(-64 * max(0, 1.45 - s.item()) * (s - 0.55))
        terms.append(torch.log1p(pull * push))
    return mean(terms)


def slow_mmd(first, second):
    rows = [*first, *second]
    width = sum((a - b).square().sum().item() for a, b in product(rows, rows)) / (len(rows) * (len(rows) - 1))

    def kernel(these, those):
        squares = [(a - b).square().sum() for a, b in product(these, those)]
        return sum(mean((-square / (c * width)).exp() for square in squares) for c in (0.25, 0.5, 1, 2, 4))

    return kernel(first, first) + kernel(second, second) - 2 * kernel(first, second)


def slow_alignment(vectors, _, infrared):
    z, second = (rows / rows.norm(dim=1, keepdim=True) for rows in (vectors[:, 0], vectors[:, 2]))
    across = slow_mmd(z[~infrared], z[infrared]) + slow_mmd(second[~infrared], second[infrared])
    return 0.45 * across + 0.05 * (slow_mmd(z[~infrared], second[~infrared]) + slow_mmd(z[infrared], second[infrared]))


PAIRS = {
    "squared triplet": (losses.squared_triplet, slow_squared),
    "hard triplet": (losses.hard_triplet, slow_hard),
    "first stage": (partial(losses.progressive_triplet, progress=0.24), slow_first_stage),
    "second stage": (partial(losses.progressive_triplet, progress=0.25), partial(slow_hard, margin=0.1)),
    "centre mining": (losses.centre_mining, slow_centre_mining),
    "overlap": (losses.branch_overlap, slow_overlap),
    "balance": (partial(losses.modality_balance, progress=0), slow_balance),
    "ratio": (partial(losses.centre_ratio, progress=0), slow_ratio),
    "circle": (losses.circle, slow_circle),
    "alignment": (losses.alignment, slow_alignment),
}


def assert_agree(loss, oracle, vectors, labels, infrared):
    single, double = vectors.clone().requires_grad_(), vectors.double().requires_grad_()
    found, expected = loss(features_of(single, labels, infrared)), oracle(double, labels, infrared)
    gradients = torch.autograd.grad(found, single)[0].double(), torch.autograd.grad(expected, double)[0]
    assert gradients[1].any()
    torch.testing.assert_close((found.double(), gradients[0]), (expected, gradients[1]), atol=5e-5, rtol=2e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", PAIRS)
def test_value_and_gradient_are_the_equations(name, kind):
    assert_agree(*PAIRS[name], *batch(kind))


@pytest.mark.parametrize("kind", KINDS)
def test_distillation_is_the_equation_with_shadows_that_move_once_a_step(kind):
    torch.manual_seed(0)
    loss = losses.Distillation(PEOPLE, {"neck": WIDTH})
    assert torch.equal(loss.shadows, loss.classifiers)
    loss.shadows.normal_()
    classifiers = loss.classifiers.detach().double().chunk(2)
    shadows = (0.8 * loss.shadows + 0.2 * loss.classifiers).detach().double().chunk(2)

    def slow(vectors, person, infrared):
        total = 0
        for block, i in product((1, 2), range(len(vectors))):
            row, own = vectors[i, block], int(infrared[i])
            p, q = (classifiers[own] @ row).softmax(0), (shadows[1 - own] @ row).softmax(0).detach()
            total += (p * (p / q).log()).sum() / len(vectors) - 0.25 * p[person[i]].log() / (len(vectors) / 2)
        return total

    assert_agree(loss, slow, *batch(kind))
    assert_agree(loss.eval(), slow, *batch(kind))


def test_the_squared_triplet_has_no_gradient_at_its_cap_unless_the_softmax_is_exact():
    vectors, labels, infrared = batch()
    features = features_of((100 * vectors).requires_grad_(), labels, infrared)
    capped, exact = (losses.squared_triplet(features, agw_arithmetic) for agw_arithmetic in (True, False))
    assert capped == 88
    assert not torch.autograd.grad(capped, features.pooled)[0].any()
    assert torch.autograd.grad(exact, features.pooled)[0].any()


@pytest.mark.parametrize("loss", [losses.modality_balance, losses.centre_ratio])
def test_second_stage_losses_start_with_that_stage(loss):
    features = features_of(*batch())
    assert loss(features, 0.249, first_stage=0.25) == 0
    assert loss(features, 0.25, first_stage=0.25) == loss(features, 0) > 0


@pytest.mark.parametrize("name", PAIRS)
def test_collapsed_features_and_lone_images_stay_finite(name):
    vectors, labels, infrared = batch(each=1)
    for rows in (vectors.requires_grad_(), torch.ones_like(vectors, requires_grad=True)):
        value = PAIRS[name][0](features_of(rows, labels, infrared))
        assert value.isfinite() and torch.autograd.grad(value, rows)[0].isfinite().all()


@pytest.mark.parametrize(("loss", "missing"), [(losses.centre_mining, "expanded"), (losses.alignment, "second")])
def test_a_network_that_lacks_an_input_is_named(loss, missing):
    with pytest.raises(rk.ReidkitError, match=missing):
        loss(replace(features_of(*batch()), maps={}))


@pytest.mark.parametrize("name", [n for n in PAIRS if n not in ("first stage", "alignment")])
@settings(max_examples=3)
@given(dropped=st.sets(st.integers(0, 2 * PEOPLE - 1), min_size=1))
def test_uneven_shuffled_batches_follow_the_equations(name, dropped):
    """Each identity has three images in a modality, or two where that group is in `dropped`."""
    rows = torch.tensor([row for row in range(6 * PEOPLE) if row % 3 or row // 3 not in dropped])
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]
    assert_agree(*PAIRS[name], *(column[rows] for column in batch(each=3)))
