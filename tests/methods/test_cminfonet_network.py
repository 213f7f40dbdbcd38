"""The non-local block, GeM, the gates, the consensus module and the network that joins them."""

from itertools import product

import pytest
import torch
from torch import nn

import reidkit as rk
from reidkit.models import Consensus, NonLocal, NonLocalNet, SaliencyGates, gem
from reidkit.workbench.data import outline

SIZE = (64, 32)
FORMS = list(product(["global", "single"], repeat=2))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def images(count=4):
    return torch.randn(2, count, 3, *SIZE)


def network(**options):
    """A tiny network whose gates, non-local blocks and necks all do something, as after training."""
    net = NonLocalNet(5, SIZE, backbone="tiny", **{"saliency": True, "consensus": True} | options)
    for name, parameter in net.named_parameters():
        if "gates" in name or name.endswith(("norm.weight", "neck.weight")):
            nn.init.normal_(parameter, 1, 0.5)
    return net


def assert_same_function(found, expected, inputs, tolerance=1e-4):
    """Equal values, and equal gradients of a random projection of them."""
    probe = torch.randn_like(expected)
    gradients = [
        torch.autograd.grad((value * probe).sum(), inputs, materialize_grads=True) for value in (found, expected)
    ]
    torch.testing.assert_close((found, gradients[0]), (expected, gradients[1]), atol=tolerance, rtol=tolerance)


def pointwise(convolution, pixel):
    return convolution.weight.flatten(1) @ pixel + convolution.bias


def slow_non_local(block, maps):
    outputs = []
    for image in maps:
        query, key, value = torch.stack([pointwise(block.project, pixel) for pixel in image.flatten(1).T]).T
        affinity = torch.outer(query, key) / len(key)
        outputs.append(torch.stack([pointwise(block.expand, y[None]) for y in affinity @ value]).T.reshape(image.shape))
    return maps + block.norm(torch.stack(outputs))


def slow_consensus(module, main, auxiliary, forms):
    def branch(layers, form, image, y, x):
        return pointwise(layers[-1], image.mean((1, 2)) if form == "global" else image[:, y, x])

    out = torch.zeros_like(main)
    for n, y, x in product(range(len(main)), range(main.shape[2]), range(main.shape[3])):
        c = branch(module.main, forms[0], main[n], y, x) * branch(module.auxiliary, forms[1], auxiliary[n], y, x)
        out[n, :, y, x] = main[n, :, y, x] / (1 + torch.exp(-c))
    return out


def test_a_new_non_local_block_is_the_identity():
    maps = torch.randn(3, 6, 4, 3)
    assert NonLocal(6)(maps).equal(maps)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_non_local_block_matches_the_explicit_affinity_product(training, layout):
    block, maps = NonLocal(6).train(training), torch.randn(3, 6, 4, 3).contiguous(memory_format=layout)
    for tensor in (*block.parameters(), block.norm.running_mean):
        nn.init.normal_(tensor)
    inputs = [maps.requires_grad_(), *block.parameters()]
    assert_same_function(block(maps), slow_non_local(block, maps), inputs, 2e-3)


def test_the_non_local_block_keeps_the_running_statistics_of_a_plain_norm():
    fast, slow, maps = NonLocal(6), NonLocal(6), torch.randn(3, 6, 4, 3)
    slow.load_state_dict(fast.state_dict())
    fast(maps)
    slow_non_local(slow, maps)
    torch.testing.assert_close(fast.state_dict(), slow.state_dict())


def test_gem_is_the_cube_root_of_the_mean_cube():
    assert gem(torch.tensor([1.0, 2, 3, 6]).view(1, 1, 2, 2)).item() == pytest.approx(63 ** (1 / 3))
    torch.testing.assert_close(gem(torch.full((2, 3, 4, 2), 2.5).bfloat16()), torch.full((2, 3), 2.5))


def test_gem_stays_finite_on_negative_maps():
    maps = torch.stack([-torch.rand(3, 4, 2), torch.randn(3, 4, 2), torch.zeros(3, 4, 2)]).requires_grad_()
    gem(maps).sum().backward()
    assert gem(maps).isfinite().all()
    assert maps.grad.isfinite().all()


def test_new_gates_halve_the_map():
    maps = torch.randn(4, 3, 5, 2)
    assert SaliencyGates([(5, 2)])(maps, 0, 2).equal(maps / 2)


@pytest.mark.parametrize("visible_rows", [0, 1, 4])
def test_gates_follow_eq_1_in_each_modality(visible_rows):
    gates, maps = SaliencyGates([(9, 9), (5, 2)]), torch.randn(4, 3, 5, 2, requires_grad=True)
    logits = nn.init.normal_(gates.logits[1])
    expected = torch.stack([image / (1 + torch.exp(-logits[int(n >= visible_rows)])) for n, image in enumerate(maps)])
    assert_same_function(gates(maps, 1, visible_rows), expected, [maps, logits])


def test_visible_gates_and_stem_never_reach_infrared_features():
    net = network().eval()
    net(*images()).embedding[4:].sum().backward()
    assert all(not logits.grad[0].any() and logits.grad[1].any() for logits in net.gates.logits)
    assert not any(p.grad.any() for p in net.backbone["visible"].parameters())


def test_no_gates_means_a_factor_of_one():
    maps = NonLocalNet(5, SIZE, backbone="tiny")(*images()).maps
    assert maps["O1"].equal(maps["I1"])


def test_the_taps_surround_the_first_block_and_its_gate():
    net = network().eval()
    maps = net(*images()).maps
    gate = net.gates.logits[0].sigmoid().repeat_interleave(4, 0)[:, None]
    torch.testing.assert_close(maps["O1"], gate * slow_non_local(net.backbone["stage1"][-1], maps["I1"]))


@pytest.mark.parametrize("forms", FORMS)
def test_consensus_matches_a_loop_over_pixels(forms):
    module, maps = Consensus(4, *forms), torch.randn(2, 3, 4, 3, 2).bfloat16().float().requires_grad_()
    assert_same_function(module(*maps), slow_consensus(module, *maps, forms), [maps, *module.parameters()])


def test_zeroed_convolutions_halve_the_input():
    module, (main, auxiliary) = Consensus(4), torch.randn(2, 3, 4, 3, 2)
    for parameter in module.parameters():
        nn.init.zeros_(parameter)
    assert module(main, auxiliary).equal(main / 2)


@pytest.mark.parametrize("forms", FORMS)
def test_a_partner_changes_only_its_own_row_and_only_global_global_is_flat(forms):
    module, (main, auxiliary) = Consensus(4, *forms), 1 + torch.rand(2, 3, 4, 3, 2)
    before = module(main, auxiliary)
    auxiliary[1] += 1
    assert (module(main, auxiliary) != before).flatten(1).any(1).tolist() == [False, True, False]
    assert ((before / main).std((2, 3)).max() < 1e-6) == (forms == ("global", "global"))


@pytest.mark.parametrize("forms", FORMS)
def test_training_pairs_slots_in_both_directions_and_classifies_both_paths(forms):
    net = network(main=forms[0], auxiliary=forms[1])
    features = net(*images())
    last = features.maps["last"]
    calibrated = gem(slow_consensus(net.backbone["consensus"], last, last[[4, 5, 6, 7, 0, 1, 2, 3]], forms))
    torch.testing.assert_close((features.pooled, features.calibrated), (gem(last), calibrated))
    for path, (neck, vectors) in enumerate([(net.neck, gem(last)), (net.calibrated_neck, calibrated)]):
        torch.testing.assert_close(features.logits[:, path], neck(vectors) @ net.classify.weight.T)
        assert not neck.bias.requires_grad


@pytest.mark.parametrize("training", [False, True])
def test_pooled_scale_multiplies_what_the_losses_measure_and_nothing_else(training):
    plain, scaled = (network(test_consensus=True, pooled_scale=scale).train(training) for scale in (1, 0.25))
    scaled.load_state_dict(plain.state_dict())
    batch = images()
    before, after = plain(*batch), scaled(*batch)
    assert after.pooled.equal(before.pooled / 4) and after.calibrated.equal(before.calibrated / 4)
    assert after.embedding.equal(before.embedding) and after.logits.equal(before.logits)


@pytest.mark.parametrize("test_consensus", [False, True])
def test_an_embedding_is_the_same_alone_or_in_any_batch(test_consensus):
    net, (visible, infrared) = network(test_consensus=test_consensus).eval(), images()
    together = net(visible, infrared).embedding
    torch.testing.assert_close(net(visible[1:2], infrared[:0]).embedding, together[1:2])
    torch.testing.assert_close(net(visible[:0], infrared[2:3]).embedding, together[6:7])
    torch.testing.assert_close(together.norm(dim=1), torch.ones(8))


def test_training_only_heads_cannot_affect_the_embedding():
    net, batch = network().eval(), images()
    before = net(*batch)
    for head in (net.classify, net.calibrated_neck, net.backbone["consensus"]):
        for parameter in head.parameters():
            nn.init.normal_(parameter)
    assert net(*batch).embedding.equal(before.embedding)
    torch.testing.assert_close(before.embedding, nn.functional.normalize(net.neck(gem(before.maps["last"]))))


def test_test_consensus_makes_each_image_its_own_partner():
    net = network(test_consensus=True).eval()
    features = net(*images())
    last = features.maps["last"]
    calibrated = gem(slow_consensus(net.backbone["consensus"], last, last, ("global", "single")))
    torch.testing.assert_close(features.embedding, nn.functional.normalize(net.calibrated_neck(calibrated)))


def test_bfloat16_stays_close_and_returns_float32_vectors():
    net, batch = network().eval(), images()
    with torch.autocast("cpu", torch.bfloat16):
        rounded = net(*batch)
    assert rounded.embedding.dtype == rounded.pooled.dtype == torch.float32
    assert torch.cosine_similarity(rounded.embedding, net(*batch).embedding).min() > 0.99


@pytest.mark.parametrize(
    ("preset", "last_size", "layout"),
    [
        ("cminfonet", (9, 5), ["bbbN", "bbbbN", "bbbbbbN", "bbbN"]),
        ("agw", (18, 9), ["bbb", "bbbNbN", "bbbbNbNbN", "bbb"]),
    ],
)
def test_map_sizes_and_non_local_placement_at_paper_scale(preset, last_size, layout):
    experiment, sizes = getattr(rk.presets, preset)(outline("sysu"), "paper"), []
    net = experiment.network.build(people=395, image_size=experiment.recipe.image_size, pretrained=None).eval()
    stages = [net.backbone[f"stage{number}"] for number in range(1, 5)]
    for stage in stages:
        stage[-1].register_forward_hook(lambda _, __, maps: sizes.append(tuple(maps.shape[1:])))
    with torch.no_grad():
        net(torch.zeros(1, 3, 288, 144), torch.zeros(0, 3, 288, 144))
    assert sizes == [(256, 72, 36), (512, 36, 18), (1024, 18, 9), (2048, *last_size)]
    assert ["".join("N" if isinstance(layer, NonLocal) else "b" for layer in stage) for stage in stages] == layout
