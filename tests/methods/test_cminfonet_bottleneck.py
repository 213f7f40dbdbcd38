"""The mutual information bottleneck (Eq. 5-7): its estimate, and who gets which gradient."""

from dataclasses import replace
from math import log

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from reidkit.features import Features
from reidkit.losses.bottleneck import Bottleneck, Critic, derangement, js_estimate

CHANCE = -2 * log(2)
CHANNELS = {"I1": 3, "O1": 3, "last": 5}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def batch(half=4, shuffled=False):
    rows = torch.randperm(2 * half) if shuffled else torch.arange(2 * half)
    maps = {name: torch.randn(2 * half, count, 6, 4).bfloat16().double() for name, count in CHANNELS.items()}
    maps = {name: value.requires_grad_() for name, value in maps.items()}
    return Features(rows[:, None], maps=maps, labels=rows % half // 2, modality=rows >= half, slot=rows % half)


def slow_estimate(critic, other, middle, partner, modality):
    """Eq. 5 in each modality, one pair at a time, then the mean of the two."""
    a, b = critic.encode_other(other), critic.encode_middle(middle)
    total = 0
    for rows in (modality.nonzero()[:, 0], (~modality).nonzero()[:, 0]):
        for i in rows:
            joint, broken = (critic.score(torch.cat([a[i], b[j]]))[0] for j in (i, partner[i]))
            total += (-torch.log(1 + torch.exp(-joint)) - torch.log(1 + torch.exp(broken))) / len(rows)
    return total / 2


def with_same_shuffle(function, features):
    torch.manual_seed(1)
    return function(features)


def test_a_critic_that_says_nothing_scores_chance():
    assert js_estimate(torch.zeros(7), torch.zeros(7)).item() == pytest.approx(CHANCE)


@given(seed=st.integers(0, 999), size=st.floats(0.01, 100))
def test_a_score_that_only_adds_its_two_arguments_never_beats_chance(seed, size):
    a, b = size * torch.randn(2, 16, generator=torch.Generator().manual_seed(seed))
    assert js_estimate(a + b, a + b.roll(1)) <= CHANCE + 1e-6


@given(half=st.integers(2, 16))
def test_negatives_are_other_rows_of_the_same_modality(half):
    features, rows = batch(half, shuffled=True), torch.arange(2 * half)
    partner = derangement(features)
    assert partner.sort().values.equal(rows)
    assert (partner != rows).all()
    assert features.modality[partner].equal(features.modality)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("weight", "alpha", "beta"), [(0.0005, 1, 1), (2, 0.3, 5), (1, 0, 1), (1, 1, 0)])
def test_critics_climb_their_estimates_and_the_network_descends_eq_7(weight, alpha, beta, shuffled):
    features, loss = batch(shuffled=shuffled), Bottleneck(CHANNELS, weight, alpha, beta).double()
    (first, middle, last), critics = features.maps.values(), list(loss.parameters())
    partner = with_same_shuffle(derangement, features)
    with_input = slow_estimate(loss.input_critic, first, middle, partner, features.modality)
    with_output = slow_estimate(loss.output_critic, last, middle, partner, features.modality)
    for_critics = torch.autograd.grad(-with_input - with_output, critics, retain_graph=True)
    for_network = torch.autograd.grad(weight * (alpha * with_input - beta * with_output), [middle, last])

    value = with_same_shuffle(loss, features)
    value.backward()
    torch.testing.assert_close(value, -with_input - with_output)
    torch.testing.assert_close([p.grad for p in critics], list(for_critics))
    torch.testing.assert_close((middle.grad, last.grad), for_network, atol=1e-12, rtol=1e-7)
    assert first.grad is None


def test_a_critic_step_raises_both_estimates():
    features, loss = batch(), Bottleneck(CHANNELS, 0.0005).double()
    before = with_same_shuffle(loss.estimates, features)
    with_same_shuffle(loss, features).backward()
    torch.optim.SGD(loss.parameters(), 0.01).step()
    assert (torch.stack(with_same_shuffle(loss.estimates, features)) > torch.stack(before)).all()


@pytest.mark.parametrize(("alpha", "beta", "which", "direction"), [(1, 0, 0, -1), (0, 1, 1, +1)])
def test_a_network_step_lowers_the_first_estimate_and_raises_the_second(alpha, beta, which, direction):
    features, loss = batch(), Bottleneck(CHANNELS, 1, alpha, beta).double()
    with_same_shuffle(loss, features).backward()
    middle = features.maps["O1"]
    moved = replace(features, maps=features.maps | {"O1": middle - 0.1 * middle.grad})
    before, after = (with_same_shuffle(loss.estimates, f)[which] for f in (features, moved))
    assert direction * (after - before) > 0


@pytest.mark.parametrize("dependent", [True, False])
def test_training_beats_chance_only_on_dependent_pairs(dependent):
    def estimate(count):
        x, noise = torch.randn(2, count, 3, 1, 1)
        return critic(x, x + 0.1 * noise if dependent else noise, torch.arange(count).roll(1))

    critic = Critic(3, 3)
    optimiser = torch.optim.Adam(critic.parameters(), 0.003, maximize=True)
    for _ in range(40):
        optimiser.zero_grad()
        estimate(32).backward()
        optimiser.step()
    with torch.no_grad():
        gain = estimate(512).item() - CHANCE
    assert gain > 0.5 if dependent else gain < 0.02


@given(visible=st.integers(2, 6), infrared=st.sampled_from([0, 2, 3, 6]))
def test_an_uneven_batch_is_shuffled_within_each_modality(visible, infrared):
    rows = torch.tensor([*range(visible), *range(6, 6 + infrared)])
    features = replace(batch(6), slot=None).apply(lambda tensor: tensor[rows.flip(0)])
    partner = derangement(features)
    assert partner.sort().values.equal(torch.arange(len(rows))) and (partner != torch.arange(len(rows))).all()
    assert features.modality[partner].equal(features.modality)
