"""In someone else's training loop, every packaged loss is right, or names the field that is wrong.

The values for uneven batches are compared with the equations beside each loss's other tests.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import reidkit as rk
from reidkit import losses
from reidkit.models.nonlocal_net import partners

PEOPLE, STRIPES, WIDTH = 3, 2, 8
LOSSES = {
    **{name: getattr(losses, name) for name in losses.__all__ if name[0].islower()},
    "PairedGraph": losses.PairedGraph(STRIPES, WIDTH, anchors="both"),
    "SingleGraph": losses.SingleGraph(STRIPES, WIDTH, PEOPLE),
    "Bottleneck": losses.Bottleneck({"I1": 2, "O1": 2, "last": 2}, weight=1),
    "Distillation": losses.Distillation(PEOPLE, {"neck": WIDTH}).eval(),
    "hard_triplet within": partial(losses.hard_triplet, within_modality=True),
    **{name: partial(getattr(losses, name), progress=0) for name in ("modality_balance", "centre_ratio")},
    "progressive_triplet": partial(losses.progressive_triplet, progress=0),
}
del LOSSES["derangement"], LOSSES["js_estimate"]


def batch(views=1):
    """As the kit's loop lays it out, but without `slots`. Every value is exact in both 16-bit formats."""
    random = torch.Generator().manual_seed(0)
    slots = 2 * PEOPLE
    rows = torch.arange(slots * (views + 1))

    def values(*shape):
        return torch.randint(-64, 64, (len(rows), *shape), generator=random) / 32

    maps = {name: values(2, 4, 4) for name in ("I1", "O1", "last")}
    maps |= {"expanded": values(3, WIDTH), "neck": values(WIDTH), "second": values(WIDTH)}
    vectors = values(WIDTH), values(PEOPLE), values(STRIPES, WIDTH), values(WIDTH), values(WIDTH)
    slot, block = rows % slots, rows // slots
    return rk.Features(*vectors, maps, labels=slot // 2, modality=block == views, slot=slot, view=block % views)


def value_of(name, features):
    torch.manual_seed(0)
    return LOSSES[name](features)


def rows_of(features, rows):
    return features.apply(lambda tensor: tensor[rows])


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", LOSSES)
def test_half_precision_features_and_autocast_change_nothing(name, half):
    halved = batch().apply(lambda tensor: tensor.to(half) if tensor.is_floating_point() else tensor)
    with torch.autocast("cpu", half):
        inside = value_of(name, halved)
    assert inside.dtype == torch.float32 and inside == value_of(name, halved) == value_of(name, batch())


@pytest.mark.parametrize("convert", [torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.int, torch.Tensor.byte])
def test_labels_may_be_lists_arrays_or_narrow_integers(convert):
    features = batch()
    other = replace(features, labels=convert(features.labels), modality=features.modality.numpy())
    assert other.labels.dtype == torch.int64
    assert all(value_of(name, other) == value_of(name, features) for name in LOSSES)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("embedding", None),
        ("embedding", np.zeros((12, 8))),
        ("embedding", torch.zeros(12, 8, 1, 1)),
        ("embedding", torch.zeros(())),
        ("logits", torch.zeros(12)),
        ("stripes", torch.zeros(2, 12, 8)),
        ("stripes", [torch.zeros(12, 8)] * 2),
        ("pooled", torch.zeros(6, 8)),
        ("maps", [torch.zeros(12, 2, 4, 4)]),
        ("maps", {"last": torch.zeros(6, 2, 4, 4)}),
        ("labels", torch.zeros(6).long()),
        ("labels", torch.zeros(12, 1).long()),
        ("labels", torch.zeros(12)),
        ("labels", torch.zeros(12).bool()),
        ("labels", [-1] * 12),
        ("labels", ["a"] * 12),
        ("labels", np.array(["a"] * 12)),
        ("modality", [0, 1] * 6),
        ("modality", torch.ones(12)),
        ("modality", True),
        ("camera", [0.5] * 12),
    ],
)
def test_a_wrong_field_is_named(field, value):
    with pytest.raises(rk.ReidkitError, match=f"^`{field}"):
        replace(batch(), **{field: value})


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_takes_features_and_not_tensors(name):
    with pytest.raises(rk.ReidkitError, match="Features"):
        LOSSES[name](torch.zeros(4, 8))


PAIRED = {"modality_contrast", "alignment", "Distillation", "progressive_triplet"}
IN_BOTH = {"hetero_centre", "cross_centre_contrast", "centre_mining", "modality_balance", "hard_triplet within"}
WITH_NEGATIVES = {name for name in LOSSES if "let" in name} | {"circle", "centre_ratio", "centre_mining"}
REFUSALS = {
    "uneven": (slice(1, None), PAIRED, "modality"),
    "an identity has no visible image": (slice(2, None), PAIRED | IN_BOTH, "modality"),
    "other identities in each modality": ([0, 1, 2, 3, 8, 9, 10, 11], PAIRED | IN_BOTH, "labels"),
    "one modality": (slice(6), PAIRED | IN_BOTH | {"PairedGraph"}, "modality"),
    "one infrared image": (slice(7), PAIRED | IN_BOTH | {"Bottleneck"}, "modality"),
    "one identity": ([0, 1, 6, 7], WITH_NEGATIVES | {"hard_triplet within"}, "labels"),
}


@pytest.mark.parametrize("case", REFUSALS)
@pytest.mark.parametrize("slots", [None, 6], ids=["own loop", "rows chosen from the kit's batch"])
def test_a_batch_that_an_equation_does_not_cover_is_refused_and_any_other_is_finite(case, slots):
    rows, refusing, field = REFUSALS[case]
    features = rows_of(replace(batch(), slots=slots), rows)
    for name in LOSSES:
        if name in refusing:
            with pytest.raises(rk.ReidkitError, match=f"`{field}`"):
                value_of(name, features)
        else:
            assert value_of(name, features).isfinite(), name


@pytest.mark.parametrize("name", ["identity", "SingleGraph", "Distillation"])
def test_labels_must_be_among_the_classifiers_identities(name):
    with pytest.raises(rk.ReidkitError, match="`labels` holds 3"):
        value_of(name, replace(batch(), labels=batch().labels + 1))


@pytest.mark.parametrize("sizes", [(1, WIDTH), (3, WIDTH), (STRIPES, WIDTH + 1)])
def test_a_graph_must_fit_the_stripes(sizes):
    with pytest.raises(rk.ReidkitError, match="`stripes`"):
        losses.PairedGraph(*sizes)(batch())


def test_pairs_follow_the_slots_and_must_agree_with_the_labels():
    features = replace(batch(), slot=[0, 1, 2, 3, 4, 5, 1, 0, 2, 3, 4, 5])
    assert features.pairs()[1].tolist() == [7, 6, 8, 9, 10, 11]
    for slot in ([0, 1, 2, 3, 4, 5, 2, 1, 0, 3, 4, 5], list(range(12))):
        with pytest.raises(rk.ReidkitError, match="`slot`"):
            replace(features, slot=slot).pairs()


class NoWaiting(TorchDispatchMode):
    """Fails on any operation that would wait for a GPU."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        masks = func is torch.ops.aten.index.Tensor and any(i is not None and i.dtype == torch.bool for i in args[1])
        shaped_by_data = torch.Tag.dynamic_output_shape in func.tags and func is not torch.ops.aten.index.Tensor
        assert not (masks or shaped_by_data or torch.Tag.data_dependent_output in func.tags), func
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("views", [1, 2])
@pytest.mark.parametrize("name", LOSSES)
def test_the_kits_batch_gives_the_same_value_without_waiting_and_in_any_order(name, views, monkeypatch):
    features = batch(views)
    expected = value_of(name, features)
    shuffled = rows_of(features, torch.randperm(len(features.labels)))
    torch.testing.assert_close(value_of(name, shuffled), expected)
    monkeypatch.setattr(torch.Tensor, "tolist", lambda _: pytest.fail("tolist waits for a GPU"))
    with NoWaiting():
        found = value_of(name, replace(features, slots=6))
    assert found == expected


def test_a_negative_of_the_bottleneck_is_never_another_view_of_the_same_image():
    features = replace(batch(views=2), slots=6)
    shuffle = losses.derangement(features)
    assert shuffle.sort().values.equal(torch.arange(18))
    assert features.modality[shuffle].equal(features.modality) and (features.slot[shuffle] != features.slot).all()


@pytest.mark.parametrize("views", [1, 2, 3])
def test_a_consensus_partner_is_the_same_slot_in_the_other_modality(views):
    features = batch(views)
    rows = partners(torch.arange(len(features.labels)), 6)
    assert features.slot[rows].equal(features.slot) and features.modality[rows].equal(~features.modality)


@pytest.mark.parametrize(("visible", "infrared"), [(3, 2), (2, 4), (0, 2), (2, 0)])
def test_the_consensus_network_refuses_images_that_cannot_pair_up(visible, infrared):
    network = rk.models.NonLocalNet(3, (32, 16), backbone="tiny", consensus=True)
    with pytest.raises(rk.ReidkitError, match="equally many"):
        network(torch.randn(visible, 3, 32, 16), torch.randn(infrared, 3, 32, 16))


def test_the_bottleneck_and_consensus_train_with_two_views(cminfonet, trainer_of):
    trainer = trainer_of(cminfonet.without("saliency").vary(visible_views=2))
    assert next(iter(trainer.steps())).isfinite().all()
