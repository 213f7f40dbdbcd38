"""The blocks of DEEN, DNS and PMT against slow versions, and the four presets at smoke scale."""

from itertools import product

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import reidkit as rk
from reidkit.models import ExpansionNet, Fuse, GatedNet, StripGate, TransformerNet
from reidkit.models.vit import GOOGLE_NAMES, VisionTransformer
from reidkit.workbench.data import outline

METHODS = ["caj", "deen", "dns", "pmt"]


def randomised(module):
    torch.manual_seed(0)
    for weight in module.double().parameters():
        nn.init.normal_(weight, std=0.3)
    return module


@pytest.mark.parametrize("stride", [1, 2])
def test_fuse_is_the_authors_order_of_products(stride):
    fuse = randomised(Fuse(6, 4, stride))
    high, low = torch.randn(2, 6, 4, 3).double(), torch.randn(2, 4, 4 * stride, 3 * stride).double()
    step, every = fuse.channel, np.s_[:, :, ::stride, ::stride]
    query, key, value = (maps.flatten(2) for maps in (step.query(high), step.key(low)[every], step.value(low)))
    middle = high + step.norm(step.expand((query @ key.mT / 4 @ value).view(low.shape))[every])
    step = fuse.position
    query, key, value = (maps.reshape(2, 4, -1) for maps in (step.query(middle), step.key(low), step.value(low)))
    positions = query.mT @ key / key.shape[2]
    assert_close(fuse(high, low), middle + step.norm(step.expand((positions @ value.mT).mT.reshape(2, 2, 4, 3))))


def test_the_strip_gate_is_its_five_steps():
    gate, maps = randomised(StripGate(5)), torch.randn(2, 5, 4, 3).double()
    shifted, expected = maps.clone(), maps.clone()
    for n, c, h, w in product(*map(range, maps.shape)):
        shifted[n, c, h, w] += maps[n, c].amax(1).softmax(0)[h] * maps[n, c].amax(0).softmax(0)[w]
    strip = gate.squeeze(torch.cat([shifted.mean(3), shifted.mean(2)], 2)[..., None])
    rows, columns = gate.rows(strip[:, :, :4]).sigmoid(), gate.columns(strip[:, :, 4:]).sigmoid()
    for h, w in product(range(4), range(3)):
        expected[:, :, h, w] *= rows[:, :, h, 0] * columns[:, :, w, 0]
    assert_close(gate(maps), expected)


def test_the_transformer_is_torchs_encoder():
    network = randomised(VisionTransformer("tiny", (40, 28), 12, 0, 0))
    images = torch.randn(2, 3, 40, 28).double()
    patches = F.unfold(images, 16, stride=12).mT @ network.patch_embed.proj.weight.flatten(1).T
    tokens = torch.cat([network.cls_token.expand(2, 1, -1), patches + network.patch_embed.proj.bias], 1)
    tokens = tokens + network.pos_embed
    for block in network.blocks:
        layer = nn.TransformerEncoderLayer(32, 2, 128, 0, "gelu", batch_first=True, norm_first=True)
        layer.norm1, layer.norm2, layer.linear1, layer.linear2 = block.norm1, block.norm2, block.mlp.fc1, block.mlp.fc2
        attention = layer.self_attn
        attention.in_proj_weight, attention.in_proj_bias = block.attn.qkv.weight, block.attn.qkv.bias
        attention.out_proj = block.attn.proj
        tokens = layer(tokens)
    assert_close(network(images)[0], network.norm(tokens[:, 0]))


def test_timms_and_googles_files_load_alike():
    timm = randomised(VisionTransformer("tiny", (64, 64), 16, 0, 0)).float().state_dict()
    google = {"classifier.weight": torch.zeros(1000, 32)}
    for key, tensor in timm.items():
        for theirs, ours in sorted(GOOGLE_NAMES.items(), key=lambda names: -len(names[1])):
            if f".{ours}." in f".{key}.":
                key = f".{key}.".replace(f".{ours}.", f".{theirs}.").strip(".")
        parts = ["query", "key", "value"] if "qkv" in key else [""]
        google |= {key.replace("qkv", part): rows for part, rows in zip(parts, tensor.chunk(len(parts)), strict=True)}
    assert {"vit.encoder.layer.1.attention.attention.key.bias", "vit.encoder.layer.0.output.dense.bias"} < set(google)
    first, second = (TransformerNet(3, (40, 28), file, "tiny").backbone.state_dict() for file in (timm, google))
    assert_close(first, second, rtol=0, atol=0)
    assert torch.equal(first["blocks.1.attn.qkv.weight"], timm["blocks.1.attn.qkv.weight"])
    assert torch.equal(first["pos_embed"][:, 0], timm["pos_embed"][:, 0])
    with pytest.raises(rk.ReidkitError, match="not a tiny"):
        TransformerNet(3, (40, 28), {"conv1.weight": torch.zeros(1)}, "tiny")


@pytest.mark.parametrize("network", [ExpansionNet, GatedNet, TransformerNet])
def test_an_embedding_depends_on_its_own_image_alone(network):
    size = {"image_size": (64, 32)} if network is TransformerNet else {}
    torch.manual_seed(0)
    built, images = network(3, backbone="tiny", **size).eval(), torch.randn(4, 3, 64, 32)
    apart = [built(images[:2], images[:0]).embedding, built(images[:0], images[2:]).embedding]
    assert_close(built(images[:2], images[2:]).embedding, torch.cat(apart))


@pytest.mark.parametrize(
    ("network", "switch"), [(ExpansionNet, "fusion"), (ExpansionNet, "expansion"), (GatedNet, "gating")]
)
def test_ablations_start_from_the_same_weights(network, switch):
    states = []
    for on in (True, False):
        torch.manual_seed(0)
        states.append(network(3, backbone="tiny", **{switch: on}).state_dict())
    assert states[1].keys() < states[0].keys()
    assert_close(states[1], {key: states[0][key] for key in states[1]})


def test_deen_names_a_size_that_it_cannot_halve():
    with pytest.raises(rk.ReidkitError, match="image_size"):
        ExpansionNet(3, backbone="tiny")(torch.zeros(1, 3, 48, 48), torch.zeros(1, 3, 48, 48))


def test_the_recipes_that_differ_by_data_set():
    regdb, llcm = outline("regdb"), outline("llcm")
    assert [rk.presets.dns(data, "paper").recipe.rate for data in (regdb, llcm)] == [0.1, 0.2]
    settings = rk.presets.pmt(regdb, "paper").settings
    assert (settings["epochs"], settings["warmup"]) == (36, 3 / 36)
    assert [value for name, value in settings.items() if name.endswith("first_stage")] == [6 / 36] * 4


@pytest.mark.parametrize("method", METHODS)
def test_each_preset_trains_and_is_scored_with_its_own_testing(method, smoke_sysu, train_one):
    preset = getattr(rk.presets, method)(smoke_sysu, "smoke")
    run = train_one(preset)
    assert np.isfinite(run.history[list(preset.losses)]).all(axis=None)
    scores = rk.evaluate({method: [run]}, "all-single")
    assert (scores.flip_test.item(), scores.changes.item()) == (method != "pmt", "{}")
    for name in preset.losses:
        rk.check_loss(preset, name)
