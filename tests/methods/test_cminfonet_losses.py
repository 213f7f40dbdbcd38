"""WRT, WRQ, the modality loss and the identity loss against slow loops written from Eq. 10-12."""

from dataclasses import replace
from itertools import product
from math import log

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from reidkit import losses
from reidkit.errors import ReidkitError
from reidkit.features import Features

SIMILARITIES = ["cosine", "mse", "js"]


def batch(people=3, each=2, width=6, kind="plain", seed=0):
    """Visible rows, then infrared rows, with both paths."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(people).repeat_interleave(each).repeat(2)
    rows, half = torch.arange(len(labels)), people * each
    paths = torch.rand(2, len(labels), width, generator=generator) * (30 if kind == "far apart" else 2)
    if kind == "duplicates":
        paths[:, 1] = paths[:, 0]
    if kind == "bfloat16":
        paths = (paths + 5).bfloat16().float()
    pooled, calibrated = paths
    features = Features(
        pooled * 0, pooled=pooled, calibrated=calibrated, labels=labels, modality=rows >= half, slot=rows % half
    )
    order = torch.randperm(len(labels), generator=generator) if kind == "shuffled" else rows
    return features.apply(lambda tensor: tensor[order])


def value_and_gradient(loss, features, dtype):
    paths = torch.stack([features.pooled, features.calibrated]).to(dtype).requires_grad_()
    value = loss(replace(features, pooled=paths[0], calibrated=paths[1]))
    return value.detach().double(), torch.autograd.grad(value, paths)[0].double()


def assert_agree(loss, oracle, features):
    found, expected = value_and_gradient(loss, features, torch.float32), value_and_gradient(oracle, features, float)
    torch.testing.assert_close(found, expected, atol=3e-5, rtol=2e-4)


def weighted(distances, sign):
    distances = torch.stack(distances)
    return (torch.exp(sign * distances) * distances).sum() / torch.exp(sign * distances).sum()


def slow_mining(points, labels, stranger_sign=None):
    rows, person = range(len(points)), labels.tolist()
    d = {(i, j): torch.linalg.vector_norm(points[i] - points[j]) for i, j in product(rows, rows)}
    total = 0
    for i in rows:
        positive = weighted([d[i, j] for j in rows if person[j] == person[i]], +1)
        negative = weighted([d[i, k] for k in rows if person[k] != person[i]], -1)
        total += torch.log(1 + torch.exp(positive - negative))
        strangers = [d[m, k] for m, k in d if len({person[i], person[m], person[k]}) == 3]
        if stranger_sign and strangers:
            total += torch.log(1 + torch.exp(positive - weighted(strangers, stranger_sign)))
    return total / len(points)


@pytest.mark.parametrize("kind", ["plain", "shuffled", "duplicates", "bfloat16", "far apart"])
@pytest.mark.parametrize(
    ("loss", "sign"),
    [
        (losses.weighted_triplet, None),
        (losses.weighted_quadruplet, -1),
        (lambda features: losses.weighted_quadruplet(features, printed_sign=True), +1),
    ],
    ids=["wrt", "wrq", "printed sign"],
)
def test_mining_matches_a_loop_over_the_index_sets(loss, sign, kind):
    def oracle(f):
        return (slow_mining(f.pooled, f.labels, sign) + slow_mining(f.calibrated, f.labels, sign)) / 2

    assert_agree(loss, oracle, batch(people=4, kind=kind))


def test_without_consensus_only_the_plain_path_counts():
    features = replace(batch(), calibrated=None)
    torch.testing.assert_close(losses.weighted_quadruplet(features), slow_mining(features.pooled, features.labels, -1))


def test_duplicates_of_full_width_keep_an_accurate_gradient():
    features = batch(width=2048, kind="duplicates")
    features = replace(features, pooled=features.pooled + 3)

    def oracle(f):
        return (slow_mining(f.pooled, f.labels, -1) + slow_mining(f.calibrated, f.labels, -1)) / 2

    assert_agree(losses.weighted_quadruplet, oracle, features)


def test_identical_features_give_two_ln_two_and_a_finite_gradient():
    features = replace(batch(), pooled=torch.ones(12, 6), calibrated=torch.ones(12, 6))
    value, gradient = value_and_gradient(losses.weighted_quadruplet, features, torch.float32)
    assert value.item() == pytest.approx(2 * log(2))
    assert gradient.isfinite().all()


def test_under_three_identities_only_wrt_remains():
    assert_agree(losses.weighted_quadruplet, losses.weighted_triplet, batch(people=2))


def test_the_printed_sign_overlooks_two_people_who_overlap():
    features = batch(people=4)
    centres = torch.tensor([0.0, 0, 20, 40])[features.labels, None]
    features = replace(features, pooled=features.pooled / 10 + centres, calibrated=None)
    triplet = losses.weighted_triplet(features)
    assert losses.weighted_quadruplet(features) - triplet > 0.3
    assert losses.weighted_quadruplet(features, printed_sign=True) - triplet < 1e-4


@given(seed=st.integers(0, 999), people=st.integers(2, 5), each=st.integers(1, 3), shift=st.floats(-20, 20))
def test_wrq_ignores_row_order_and_the_origin(seed, people, each, shift):
    shuffled = batch(people, each, kind="shuffled", seed=seed)
    found = losses.weighted_quadruplet(replace(shuffled, pooled=shuffled.pooled + shift))
    assert found.item() == pytest.approx(losses.weighted_quadruplet(batch(people, each, seed=seed)).item(), abs=1e-4)


def slow_phi(a, b, similarity):
    if similarity == "cosine":
        return 1 - a @ b / (a @ a * (b @ b)).sqrt()
    if similarity == "mse":
        return (a - b) @ (a - b) / len(a)
    p, q = a.exp() / a.exp().sum(), b.exp() / b.exp().sum()
    return (p @ (2 * p / (p + q)).log() + q @ (2 * q / (p + q)).log()) / 2


@pytest.mark.parametrize("kind", ["plain", "shuffled", "duplicates", "bfloat16", "far apart"])
@pytest.mark.parametrize("balance", [0.5, 0.2])
@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_the_modality_loss_matches_a_loop_over_pairs(similarity, balance, kind):
    def oracle(f):
        total, slots = 0, f.slot.unique()
        for slot in slots:
            (visible,), (infrared,) = (f.calibrated[(f.slot == slot) & (f.modality == m)] for m in (False, True))
            total += balance * slow_phi(visible, infrared.detach(), similarity)
            total += (1 - balance) * slow_phi(infrared, visible.detach(), similarity)
        return total / len(slots)

    assert_agree(lambda f: losses.modality_contrast(f, similarity, balance), oracle, batch(kind=kind))


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_the_modality_loss_is_zero_for_equal_inputs(similarity):
    features = replace(batch(), calibrated=batch().calibrated[:6].repeat(2, 1))
    assert losses.modality_contrast(features, similarity).item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_descent_on_the_modality_loss_raises_the_cosine(similarity):
    features = batch()
    _, gradient = value_and_gradient(lambda f: losses.modality_contrast(f, similarity), features, torch.float32)
    before, after = features.calibrated, features.calibrated - gradient[1]
    assert torch.cosine_similarity(*after.chunk(2)).mean() > torch.cosine_similarity(*before.chunk(2)).mean()


def test_a_balance_of_one_gives_infrared_no_gradient():
    _, gradient = value_and_gradient(lambda f: losses.modality_contrast(f, balance=1), batch(), torch.float32)
    visible, infrared = gradient[1].chunk(2)
    assert visible.any(1).all()
    assert not infrared.any()


def test_the_modality_loss_refuses_a_network_without_consensus():
    with pytest.raises(ReidkitError, match="calibrated"):
        losses.modality_contrast(replace(batch(), calibrated=None))


def test_the_identity_loss_averages_the_plain_and_calibrated_paths():
    def with_logits(f):
        return losses.identity(replace(f, logits=torch.stack([f.pooled, f.calibrated], 1)))

    def oracle(f):
        rows = [pair for path in (f.pooled, f.calibrated) for pair in zip(path, f.labels, strict=True)]
        return sum(logits.exp().sum().log() - logits[label] for logits, label in rows) / len(rows)

    assert_agree(with_logits, oracle, batch(kind="shuffled"))


@given(labels=st.lists(st.integers(0, 4), min_size=2, max_size=7).filter(lambda labels: len(set(labels)) > 1))
def test_wrq_follows_its_equation_for_any_labels(labels):
    points = torch.randn(len(labels), 6, generator=torch.Generator().manual_seed(len(labels)))
    found = losses.weighted_quadruplet(Features(points, labels=labels))
    assert found.item() == pytest.approx(slow_mining(points.double(), torch.tensor(labels), -1).item(), abs=1e-4)
