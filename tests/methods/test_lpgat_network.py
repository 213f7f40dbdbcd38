"""LPGAT's extractor against torchvision, and against a head made of ordinary layers, one stripe at a time."""

import pytest
import torch
import torchvision
from torch.nn import functional as F
from torch.testing import assert_close

from reidkit.errors import ReidkitError
from reidkit.models import StripeNet
from reidkit.models.resnet import resnet, stage_sizes


def unsettled(network):
    """Give every bias and batch norm values of its own: at their defaults, a misplaced one would go unseen."""
    for name, value in network.state_dict().items():
        if value.is_floating_point() and (value.ndim == 1 or "bias" in name):
            value.uniform_(*((-0.2, 0.2) if "bias" in name or "mean" in name else (0.8, 1.2)))
    return network.eval()


@pytest.fixture
def network():
    torch.manual_seed(0)
    return unsettled(StripeNet(people=7, backbone="tiny", width=16))


def images(count):
    return torch.randn(count, 3, 96, 48)


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50"])
def test_last_stride_2_is_torchvisions_resnet(backbone):
    torch.manual_seed(0)
    reference, pixels = unsettled(getattr(torchvision.models, backbone)()), images(2)
    expected = torch.nn.Sequential(*list(reference.children())[:-2])(pixels)
    assert_close(resnet(backbone, 2, reference.state_dict()).eval()(pixels), expected)
    reference.layer4[0].downsample[0].stride = (1, 1)
    (reference.layer4[0].conv1 if backbone == "resnet18" else reference.layer4[0].conv2).stride = (1, 1)
    expected = torch.nn.Sequential(*list(reference.children())[:-2])(pixels)
    assert_close(resnet(backbone, 1, reference.state_dict()).eval()(pixels), expected)


def test_the_papers_images_give_an_18_by_9_map(network):
    maps = network(*torch.randn(2, 1, 3, 288, 144)).maps["last"]
    assert maps.shape[2:] == (18, 9) == stage_sizes((288, 144), last_stride=1)[-1]


@pytest.mark.parametrize("training", [False, True])
def test_the_head_matches_a_loop_over_stripes(network, training):
    maps, norm = torch.randn(5, 64, 18, 9, requires_grad=True), network.train(training).norm
    stripes, logits = [], []
    for p in range(6):
        own = slice(16 * p, 16 * (p + 1))
        reduced = maps[:, :, 3 * p : 3 * p + 3].mean((2, 3)) @ network.embed[p] + network.embed_bias[p]
        mean, variance = norm.running_mean[own].clone(), norm.running_var[own].clone()
        if training:
            mean, variance = reduced.mean(0), reduced.var(0, correction=0)
        stripes.append((reduced - mean) / (variance + 1e-5).sqrt() * norm.weight[own] + norm.bias[own])
        logits.append(torch.maximum(stripes[p], 0.1 * stripes[p]) @ network.classify[p] + network.classify_bias[p])
    found = network.head(maps)
    expected = [torch.stack(stripes, 1), torch.stack(logits, 1), torch.cat([F.normalize(f) for f in stripes], 1)]
    for ours, theirs in zip([found.stripes, found.logits, found.embedding], expected, strict=True):
        assert_close(ours, theirs, rtol=1e-4, atol=1e-5)
        direction = torch.randn_like(ours)
        gradients = [
            torch.autograd.grad(t, [maps, network.embed], direction, retain_graph=True) for t in (ours, theirs)
        ]
        assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_the_head_starts_with_kaiming_embeddings_and_a_nearly_silent_classifier():
    torch.manual_seed(0)
    network = StripeNet(people=50, backbone="tiny")
    assert network.embed.std().item() == pytest.approx((2 / 512) ** 0.5, rel=0.02)
    assert network.classify.std().item() == pytest.approx(0.001, rel=0.02)


def test_a_visible_loss_leaves_the_infrared_backbone_without_gradient(network):
    network(images(2), images(3)).stripes[:2].square().sum().backward()
    assert all(weight.grad.any() for weight in network.backbone["visible"].parameters())
    assert not any(weight.grad.any() for weight in network.backbone["infrared"].parameters())


@pytest.mark.parametrize("shared_from", range(6))
def test_sharing_starts_at_the_stage_asked_for_and_both_streams_start_equal(shared_from):
    network, pixels = StripeNet(7, backbone="tiny", shared_from=shared_from).eval(), images(2)
    assert [len(part) for part in network.backbone.values()] == [shared_from, shared_from, 5 - shared_from]
    assert_close(*network(pixels, pixels).embedding.chunk(2))


@pytest.mark.parametrize("stripe", range(6))
def test_changing_one_stripes_rows_changes_only_its_embedding(network, stripe):
    maps = torch.randn(2, 64, 18, 9)
    changed = maps.clone()
    changed[:, :, 3 * stripe : 3 * stripe + 3] += 1
    moved = (network.head(changed).embedding != network.head(maps).embedding).view(2, 6, 16).any(2).any(0)
    assert moved.nonzero().flatten().tolist() == [stripe]


def test_the_test_feature_has_length_root_six(network):
    assert_close(network(images(2), images(1)).embedding.norm(dim=1), torch.full((3,), 6**0.5))


def test_an_embedding_is_the_same_alone_or_in_any_batch(network):
    visible, infrared = images(3), images(2)
    alone = [network(image[None], images(0)).embedding for image in visible]
    alone += [network(images(0), image[None]).embedding for image in infrared]
    assert_close(network(visible, infrared).embedding, torch.cat(alone))


def test_the_classifiers_cannot_affect_an_embedding(network):
    pixels = images(2), images(2)
    before = network(*pixels).embedding
    torch.nn.init.constant_(network.classify, float("nan"))
    torch.nn.init.constant_(network.classify_bias, float("nan"))
    assert torch.equal(network(*pixels).embedding, before)


def test_the_head_stays_in_float32_under_autocast(network):
    with torch.autocast("cpu", torch.bfloat16):
        found = network(images(2), images(2))
    assert torch.equal(found.stripes, network.head(found.maps["last"].float()).stripes)


def test_unequal_stripes_and_wrong_weights_are_refused(network):
    with pytest.raises(ReidkitError, match="8 rows high has no 6 equal stripes"):
        network.head(torch.randn(2, 64, 8, 4))
    with pytest.raises(ReidkitError, match="not a tiny"):
        resnet("tiny", 1, {"conv1.weight": torch.zeros(1)})
