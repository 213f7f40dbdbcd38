"""LPGAT's losses against loops written from the paper's equations, in double precision."""

import math
from dataclasses import replace
from functools import partial
from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from reidkit import losses
from reidkit.features import Features
from reidkit.losses.graph import attention, context

STRIPES, WIDTH, CLASSES = 2, 5, 9


def batch(people=3, images=2, seed=0, width=WIDTH):
    """Visible rows, then infrared rows, with labels that are neither sorted nor consecutive."""
    torch.manual_seed(seed)
    labels = torch.randperm(CLASSES)[:people].repeat_interleave(images).repeat(2)
    half = people * images
    stripes = 3 * torch.randn(2 * half, STRIPES, width)
    logits = torch.randn(2 * half, STRIPES, CLASSES)
    infrared, slot = torch.arange(2 * half) >= half, torch.arange(half).repeat(2)
    return Features(stripes.flatten(1), logits, stripes, labels=labels, modality=infrared, slot=slot)


def shuffled(features):
    order = torch.randperm(len(features.labels))
    return features.apply(lambda tensor: tensor[order])


def duplicated(features):
    """One image drawn twice in each modality, and a visible feature equal to an infrared one."""
    stripes = features.stripes.clone()
    stripes[1], stripes[-2], stripes[2] = stripes[0], stripes[-1], stripes[-3]
    return replace(features, stripes=stripes)


BATCHES = {
    "plain": lambda features: features,
    "shuffled": shuffled,
    "shuffled, no slots": lambda features: replace(shuffled(features), slot=None),
    "duplicates": duplicated,
    "bfloat16": lambda features: replace(features, stripes=features.stripes.bfloat16().float()),
}


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def images_of(features, stripe, infrared):
    """(unit feature, person) of each image of one modality."""
    rows = zip(features.stripes[:, stripe].double(), features.labels.tolist(), features.modality.tolist(), strict=True)
    return [(f / f.square().sum().sqrt(), person) for f, person, modality in rows if modality == infrared]


def centres_of(images):
    return {person: mean(f for f, other in images if other == person) for _, person in images}


def minus_log_probability(scores, right):
    return -(scores[right].exp() / sum(score.exp() for score in scores)).log()


def identity_loop(features):
    rows = zip(features.logits.double(), features.labels, strict=True)
    return mean(minus_log_probability(scores, person) for stripes, person in rows for scores in stripes)


def hc_loop(features):
    total = 0
    for p in range(STRIPES):
        visible, infrared = (centres_of(images_of(features, p, modality)) for modality in (False, True))
        total += sum((visible[person] - infrared[person]).square().sum() for person in visible)
    return total / STRIPES


def c3l_loop(features, tau):
    total = 0
    for p, modality in product(range(STRIPES), (False, True)):
        centres = centres_of(images_of(features, p, not modality))
        total += mean(
            minus_log_probability([f @ centre / tau for centre in centres.values()], list(centres).index(person))
            for f, person in images_of(features, p, modality)
        )
    return total / STRIPES


def updated_nodes(nodes, q, w, kernel):
    """Eq. 2, 3, 5 and 6 for one graph, with q (2D,) and w (2D, outputs)."""
    for n, node in enumerate(nodes):
        scores = [q @ torch.cat([node, other]) for other in nodes]
        weights = [(score if score > 0 else 0.2 * score).exp() for score in scores]
        gathered = sum(weights[m] / sum(weights) * kernel(n, m) * other for m, other in enumerate(nodes))
        before = w.T @ torch.cat([gathered, node])
        yield torch.where(before > 0, before, before.exp() - 1)


def weights_of(head, stripe):
    return head.q[stripe].double().flatten(), head.w[stripe].double().flatten(0, 1)


def paired_loop(features, head, beta=2, contextual=True, absolute=False, anchors="visible"):
    terms = []
    for p, modality in product(
        range(STRIPES), {"visible": [False], "infrared": [True], "both": [False, True]}[anchors]
    ):
        others = images_of(features, p, not modality)
        for anchor, person in images_of(features, p, modality):
            signed = [anchor - f for f, _ in others]

            def kernel(n, m, signed=signed):
                return (-torch.linalg.vector_norm(signed[n] - signed[m])).exp() + beta if contextual else 1

            nodes = [node.abs() for node in signed] if absolute else signed
            for e, (_, other) in zip(updated_nodes(nodes, *weights_of(head, p), kernel), others, strict=True):
                z, match = int(other == person), e[1].exp() / e.exp().sum()
                terms.append(-(z * match.log() + (1 - z) * (1 - match).log()))
    return mean(terms)


def single_loop(features, head):
    terms = []
    for p in range(STRIPES):
        nodes, people = zip(*images_of(features, p, False), *images_of(features, p, True), strict=True)
        terms += map(minus_log_probability, updated_nodes(nodes, *weights_of(head, p), lambda n, m: 1), people)
    return mean(terms)


def assert_agree(loss, loop, features, weights=(), reads="stripes"):
    """Values, and gradients with respect to the features and the loss's own weights."""
    inputs = [getattr(features, reads).requires_grad_(), *weights]
    found, expected = loss(features), loop(features)
    assert_close(found.double(), expected, rtol=1e-5, atol=1e-6)
    for ours, theirs in zip(torch.autograd.grad(found, inputs), torch.autograd.grad(expected, inputs), strict=True):
        assert theirs.abs().max() > 1e-5
        assert_close(ours, theirs, rtol=1e-3, atol=2e-6)


@pytest.fixture(params=BATCHES)
def features(request):
    return BATCHES[request.param](batch())


def test_identity_matches_its_loop(features):
    assert_agree(losses.identity, identity_loop, features, reads="logits")


def test_hc_matches_its_loop(features):
    assert_agree(losses.hetero_centre, hc_loop, features)


@pytest.mark.parametrize("tau", [0.05, 0.2, 1.0])
def test_c3l_matches_its_loop(features, tau):
    assert_agree(partial(losses.cross_centre_contrast, tau=tau), partial(c3l_loop, tau=tau), features)


def test_paired_graph_matches_its_loop(features):
    head = losses.PairedGraph(STRIPES, WIDTH)
    assert_agree(head, partial(paired_loop, head=head), features, head.parameters())


@pytest.mark.parametrize("anchors", ["visible", "infrared", "both"])
@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("kernel", [{"beta": 0}, {"beta": 3}, {"contextual": False}], ids=str)
def test_every_switch_of_the_paired_graph_matches_the_loop(anchors, absolute, kernel):
    features, switches = shuffled(batch(people=2)), kernel | {"anchors": anchors, "absolute": absolute}
    head = losses.PairedGraph(STRIPES, WIDTH, **switches)
    assert_agree(head, partial(paired_loop, head=head, **switches), features, head.parameters())


def test_single_graph_matches_its_loop(features):
    head = losses.SingleGraph(STRIPES, WIDTH, CLASSES)
    assert_agree(head, partial(single_loop, head=head), features, head.parameters())


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3)), min_size=2, max_size=4), st.integers(0, 999))
def test_centre_losses_match_their_loops_when_people_have_unequal_numbers_of_images(counts, seed):
    torch.manual_seed(seed)
    rows = [(person, side) for person, pair in enumerate(counts) for side in (0, 1) for _ in range(pair[side])]
    labels, modality = torch.tensor(rows).T
    stripes = torch.randn(len(rows), STRIPES, WIDTH)
    features = shuffled(Features(stripes.flatten(1), stripes=stripes, labels=labels, modality=modality.bool()))
    assert_agree(losses.hetero_centre, hc_loop, features)
    assert_agree(losses.cross_centre_contrast, partial(c3l_loop, tau=0.2), features)


def test_hc_is_zero_for_equal_means_whatever_the_spread():
    visible = torch.tensor([[0.6, 0.8, 0], [0.6, -0.8, 0]])
    stripes = torch.cat([visible, visible[:, [0, 2, 1]]])[:, None].expand(-1, STRIPES, -1)
    assert losses.hetero_centre(replace(batch(people=1), stripes=stripes)).item() == pytest.approx(0, abs=1e-7)


def test_hc_of_four_people_with_orthogonal_centres_is_eight():
    stripes = torch.eye(8).repeat_interleave(2, 0)[:, None].expand(-1, STRIPES, -1)
    assert losses.hetero_centre(replace(batch(people=4), stripes=stripes)).item() == pytest.approx(8)


@pytest.mark.parametrize("people", [1, 2, 4])
def test_c3l_of_identical_features_is_twice_the_log_of_the_number_of_people(people):
    features = batch(people)
    same = replace(features, stripes=torch.ones_like(features.stripes))
    assert losses.cross_centre_contrast(same).item() == pytest.approx(2 * math.log(people), abs=1e-5)


@pytest.mark.parametrize("loss", [losses.hetero_centre, losses.cross_centre_contrast])
def test_centre_losses_ignore_row_order_lengths_and_which_modality_is_which(loss):
    features = batch()
    rescaled = replace(features, stripes=features.stripes * (0.1 + 9 * torch.rand(12, STRIPES, 1)))
    for changed in (shuffled(features), rescaled, replace(features, modality=~features.modality)):
        assert_close(loss(changed), loss(features))


def test_a_visible_anchors_c3l_term_ignores_the_other_visible_features():
    """Only the last two dimensions of the visible features change, and they are zero in every infrared one."""
    features = batch()
    features.stripes[features.modality, :, -2:] = 0
    turned = features.stripes.clone()
    turned[1:, :, -2:] = turned[1:, :, -2:].flip(2)
    assert_close(
        losses.cross_centre_contrast(replace(features, stripes=turned)), losses.cross_centre_contrast(features)
    )


def test_attention_rows_sum_to_one_and_to_beta_plus_one_for_identical_nodes():
    torch.manual_seed(0)
    weights = attention(torch.randn(7), torch.randn(7))
    assert_close(weights.sum(1), torch.ones(7))
    assert_close((weights * context(torch.randn(WIDTH).expand(7, -1), beta=2)).sum(1), torch.full((7,), 3.0))


@pytest.mark.parametrize("absolute", [False, True])
def test_permuting_the_nodes_permutes_the_outputs(absolute):
    anchors, others = batch().parts().chunk(2, 1)
    head, order = losses.PairedGraph(STRIPES, WIDTH, absolute=absolute), torch.randperm(6)
    assert_close(head.logits(anchors, others[:, order]), head.logits(anchors, others)[:, :, order])


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("noise", [0, 1e-7, 1e-4])
def test_coinciding_features_give_small_finite_gradients_at_the_papers_size(absolute, noise):
    features = batch(people=4, images=8, width=512)
    stripes = (features.stripes[features.labels] + noise * torch.randn_like(features.stripes)).requires_grad_()
    losses.PairedGraph(STRIPES, 512, absolute=absolute)(replace(features, stripes=stripes)).backward()
    assert 0 < stripes.grad.norm() < 0.01


@pytest.mark.parametrize(("people", "images"), [(1, 1), (2, 3), (4, 8)])
def test_zero_logits_cost_ln_2_at_any_batch_size(people, images):
    features, head = batch(people, images), losses.PairedGraph(STRIPES, WIDTH)
    torch.nn.init.zeros_(head.w)
    assert head(features).item() == pytest.approx(math.log(2))


def test_raising_a_match_score_costs_on_a_negative_and_pays_on_a_positive(monkeypatch):
    features, head = batch(), losses.PairedGraph(STRIPES, WIDTH)
    features = replace(features, labels=features.labels.sort().values[::2].repeat(2))
    logits = torch.randn(STRIPES, 6, 6, 2, requires_grad=True)
    monkeypatch.setattr(head, "logits", lambda anchors, others: logits)
    head(features).backward()
    same = features.labels[:6, None] == features.labels[6:]
    assert (logits.grad[:, ~same, 1] > 0).all()
    assert (logits.grad[:, same, 1] < 0).all()


def test_the_absolute_head_learns_separable_clusters():
    features = batch(people=4, images=4, width=32)
    head, people = losses.PairedGraph(STRIPES, 32, absolute=True), torch.randn(CLASSES, STRIPES, 32)
    optimiser = torch.optim.Adam(head.parameters(), 0.05)

    def draw():
        return replace(features, stripes=people[features.labels] + 0.2 * torch.randn_like(features.stripes))

    for _ in range(100):
        optimiser.zero_grad()
        head(draw()).backward()
        optimiser.step()
    match = head.logits(*torch.nn.functional.normalize(draw().parts(), dim=2).chunk(2, 1)).softmax(3)[0, ..., 1]
    same = features.labels[:16, None] == features.labels[16:]
    assert (match[same][:, None] > match[~same]).float().mean() > 0.95


@settings(max_examples=8)
@given(
    counts=st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3)), min_size=2, max_size=3), seed=st.integers(0, 99)
)
def test_uneven_shuffled_batches_follow_the_equations(counts, seed):
    """`counts` has each identity's numbers of visible and infrared images."""
    whole = batch(len(counts), 3, seed)
    rows = [3 * (m * len(counts) + p) + i for p, both in enumerate(counts) for m in (0, 1) for i in range(both[m])]
    features = shuffled(replace(whole, slot=None).apply(lambda tensor: tensor[rows]))
    assert_agree(losses.hetero_centre, hc_loop, features)
    assert_agree(losses.cross_centre_contrast, partial(c3l_loop, tau=0.2), features)
    graph = losses.PairedGraph(STRIPES, WIDTH, anchors="both")
    for kept in (
        slice(None),
        (features.labels != whole.labels[0]) | features.modality,
    ):  # then one has no visible image
        part = features.apply(lambda tensor, kept=kept: tensor[kept].detach())
        directions = [paired_loop(part, graph, anchors=anchors) for anchors in ("visible", "infrared")]
        assert_close(graph(part).double(), mean(directions), rtol=1e-5, atol=1e-6)
