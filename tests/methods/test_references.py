"""AGW, CAJ, DEEN, DNS and PMT against numbers from their authors' code: the real presets, in the real loop, in float64.

The limits are those that come with the numbers. Float32 would hide small errors.
"""

import json
from collections import defaultdict
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import reidkit as rk
from reidkit.models.vit import resized_positions
from reidkit.training.augmentation import UNCHANGED, draw_choices
from reidkit.training.loop import Trainer
from reidkit.training.sampling import Batch
from reidkit.workbench.data import outline
from reidkit.workbench.exchange.released import is_unused, released_names
from reidkit.workbench.scoring.embedding import Embedder

METHODS = ["agw", "caj", "deen", "dns", "pmt"]
PEOPLE = 7
heavy = pytest.mark.xdist_group("references")  # each takes several GB


@pytest.fixture(scope="module")
def reference_of(reference_data):
    @cache
    def read(method):
        stem = reference_data / "methods" / method
        arrays = {name: torch.from_numpy(array) for name, array in np.load(stem.with_suffix(".npz")).items()}
        return SimpleNamespace(**json.loads(stem.with_suffix(".json").read_text()), arrays=arrays)

    return read


@pytest.fixture
def float64(monkeypatch):
    """Everything is made in float64, and casts to float32 are widened too, as they were in the authors' code."""
    monkeypatch.setattr(torch.Tensor, "float", torch.Tensor.double)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@cache
def seven_people(name):
    """The set's real numbers of images, and so its real epochs, shared among the reference's people."""
    data = outline(name)
    train = replace(data.train, person=data.train.person % PEOPLE)
    return replace(data, all_splits={1: (train, data.test)})


def preset(method, name="sysu"):
    return getattr(rk.presets, method)(seven_people(name), "paper")


def trainer_of(experiment):
    return Trainer(experiment, None, torch.device("cpu"), torch.float32)


def batch_of(pixels, labels, choices):
    return Batch(pixels, labels, choices, camera=torch.zeros_like(labels), rows=torch.arange(len(labels)))


def gap(found, expected):
    return float((found - expected).norm() / expected.norm())


def by_their_names(method, model, tensors):
    names = released_names(method, model)
    return {
        name: part
        for key, tensor in tensors.items()
        for name, part in zip(names[key], tensor.chunk(len(names[key])) if tensor.dim() else [tensor], strict=True)
    }


def load(method, model, layout, recipe):
    """Gives the model the made-up weights, and returns them."""
    ours = by_their_names(method, model, model.state_dict())
    used = {key: entry for key, entry in layout.items() if entry["role"] != "unused"}
    assert {key: list(tensor.shape) for key, tensor in ours.items()} == {k: e["shape"] for k, e in used.items()}
    assert all(is_unused(method, key) for key in layout.keys() - used.keys())
    weights = {key: torch.from_numpy(np.asarray(array)) for key, array in recipe.state(used, 0).items()}
    for key, tensor in ours.items():
        tensor.copy_(weights[key])
    return weights


def assert_norms(tensors, expected):
    """Some are zero but for rounding, so a gap is measured against at least a thousandth of the largest."""
    floor = 1e-3 * max(expected.values())
    gaps = {key: abs(float(tensors[key].norm()) - norm) / max(norm, floor) for key, norm in expected.items()}
    assert max(gaps.values()) < 1e-6, max(gaps, key=gaps.get)


def ranked_vectors(experiment, network, recipe):
    """What the experiment's testing switches make of two visible and two infrared images."""
    pixels, _ = recipe.pixels("test", experiment.recipe.image_size, 0, people=2, each=1)
    with torch.no_grad():
        vectors = Embedder(network, experiment.testing.flip_test)(torch.from_numpy(pixels), torch.arange(4) >= 2)
    network.train()
    return F.normalize(vectors, dim=1) if experiment.testing.rank_by == "cosine" else 2 * vectors  # they add the mirror


@pytest.mark.slow
@heavy
@pytest.mark.parametrize(
    ("method", "stage"),
    [*((method, "training") for method in METHODS[:4]), ("pmt", "first_stage"), ("pmt", "second_stage")],
)
def test_features_losses_gradients_and_steps_are_the_authors(method, stage, reference_of, recipe, float64):
    reference, full = reference_of(method), preset(method)
    expected, size = reference.steps[stage], full.recipe.image_size
    steps = {"steps_per_epoch": reference.sampler["steps_an_epoch"], "people_per_batch": 3, "images_per_person": 2}
    no_chance = {name: 0 for name in ("dropout", "drop_path") if name in full.settings}
    trainer = trainer_of(full.without(*full.augmentations).vary(**steps, **no_chance))
    model = trainer.model
    start = load(method, model, reference.layout, recipe)
    if stage != "first_stage":
        found = ranked_vectors(full, trainer.network, recipe)
        assert gap(found, reference.arrays["test_features"]) < 1e-10

    gradients = {}
    for key, weight in model.named_parameters():  # before the optimiser, which may write over them
        if weight.requires_grad:
            weight.register_hook(lambda gradient, key=key: gradients.update({key: gradient.clone()}))
    first = (expected["epoch"] - reference.optimiser["first_epoch"]) * trainer.steps_per_epoch
    for step, losses in enumerate(expected["losses"]):
        pixels, labels = map(torch.from_numpy, recipe.pixels(f"step {step}", size, 0, views=full.recipe.visible_views))
        untouched = torch.tensor([0, 0, 0, UNCHANGED, 0, 0, 0, 0]).expand(len(labels), -1)
        trainer.begin(first + step)
        log = dict(zip(model.objective, trainer.step(batch_of(pixels, labels, untouched)).tolist(), strict=False))
        found = {name.replace("wrt", "triplet"): trainer.weight(name) * value for name, value in log.items() if value}
        assert found | {"total": sum(found.values())} == pytest.approx(losses, rel=1e-6 if step else 1e-8)
        if step == 0:
            found = by_their_names(method, model, gradients)
            assert found.keys() == expected["gradient_norm"].keys()
            assert_norms(found, expected["gradient_norm"])
    changes = {key: now - start[key] for key, now in by_their_names(method, model, model.state_dict()).items()}
    for kinds in (("trained", "shadow"), ("statistic",)):
        assert_norms(
            changes, {k: n for k, n in expected["change_norm"].items() if reference.layout[k]["role"] in kinds}
        )


@pytest.mark.slow
@heavy
def test_deen_on_regdb_is_the_authors(reference_of, recipe, float64):
    reference, full = reference_of("deen"), preset("deen", "regdb")
    model = trainer_of(full).model
    load("deen", model, reference.regdb_layout, recipe)
    found = ranked_vectors(full, model.network, recipe)
    assert gap(found, reference.arrays["regdb_test_features"]) < 1e-10


def test_positions_are_resized_as_pmt_resizes_them(reference_of, recipe):
    resized = resized_positions(torch.from_numpy(recipe.tensor("pos_embed", (1, 197, 768), 0)).float(), [21, 10])
    assert gap(resized[0, :, :4], reference_of("pmt").arrays["resized_positions"]) < 1e-6


def as_features(method, case, inputs, labels):
    """A case's rows come in blocks of twelve, visible before infrared."""
    rows, row = inputs["features"], torch.arange(len(labels))
    infrared, maps = row >= len(row) - 12, {"neck": rows, "second": inputs.get("second_features", rows)}
    if method == "deen" and case != "triplet":
        blocks = rows.split(24)
        expanded = torch.stack([blocks[0], blocks[1], blocks[-1]], 1)
        return rk.Features(blocks[0], maps={"expanded": expanded}, labels=labels[:24], modality=row[:24] >= 12)
    return rk.Features(rows, pooled=rows, maps=maps, labels=labels, modality=infrared)


@pytest.mark.parametrize("method", METHODS)
def test_each_loss_alone_is_the_authors(method, reference_of, float64):
    reference, full = reference_of(method), preset(method)
    for case, expected in reference.losses_alone.items():
        arrays = {
            name.removeprefix(f"{case}."): a for name, a in reference.arrays.items() if name.startswith(f"{case}.")
        }
        inputs = {name: a.double().requires_grad_() for name, a in arrays.items() if f"{name}.gradient" in arrays}
        part = full.losses["wrt" if method == "agw" else case.partition("_")[0]].loss
        loss = part.build(people=PEOPLE, channels={"neck": 16})
        features, clock = as_features(method, case, inputs, arrays["labels"]), dict.fromkeys(part.asks, 1.0)
        if case == "distillation":
            state = {"classifiers": torch.cat([inputs["visible_weight"], inputs["infrared_weight"]])}
            state["shadows"] = torch.cat([arrays["visible_shadow"], arrays["infrared_shadow"]]).double()
            value = torch.func.functional_call(loss, state, features)
            after = torch.cat([arrays["visible_shadow.after"], arrays["infrared_shadow.after"]])
            assert gap(state["shadows"], after) < 1e-8
        else:
            value = loss(features, **clock)
        if (method, case) == ("deen", "centres"):  # the case has one branch, which stands for both here
            value = value / 2
        if case.startswith("circle"):  # the case is the mean, before DNS divides it by the rows
            value = value * len(arrays["labels"])
        assert value.item() == pytest.approx(expected, rel=1e-8), case
        for name, gradient in zip(inputs, torch.autograd.grad(value, list(inputs.values())), strict=True):
            wanted = arrays[f"{name}.gradient"]
            assert (gradient - wanted).norm() <= 1e-8 * wanted.norm(), (case, name)


@pytest.mark.parametrize("method", METHODS)
def test_the_recipe_is_the_authors(method, reference_of):
    """The batch, the optimiser, each weight's rate in every epoch, the first weights and the dropout."""
    reference, full = reference_of(method), getattr(rk.presets, method)(outline("sysu"), "paper")
    trainer, settings = trainer_of(full), full.recipe
    sampler = (
        settings.people_per_batch,
        settings.images_per_person,
        settings.with_replacement,
        trainer.steps_per_epoch,
    )
    assert sampler == tuple(reference.sampler.values())
    assert (list(settings.image_size), settings.visible_views) == (reference.size, reference.views)

    (optimiser,), official = trainer.optimisers, reference.optimiser
    assert type(optimiser).__name__ == official["kind"]
    for name in official.keys() - {"kind", "first_epoch", "rate_by_epoch", "rate_by_epoch_and_step"}:
        assert all(np.array_equal(group[name], official[name]) for group in optimiser.param_groups), name
    names = released_names(method, trainer.model)
    theirs = {weight: names[key] for key, weight in trainer.model.named_parameters()}
    groups = [
        {reference.layout[n]["group"] for w in group["params"] for n in theirs[w]} for group in optimiser.param_groups
    ]
    assert {len(rates) for rates in official["rate_by_epoch"].values()} == {settings.epochs}
    expected = {(e, 0): {n: rates[e] for n, rates in official["rate_by_epoch"].items()} for e in range(settings.epochs)}
    for epoch, steps in official.get("rate_by_epoch_and_step", {}).items():
        expected |= {(int(epoch), int(step)): rates for step, rates in steps.items()}
    for (epoch, step), rates in expected.items():
        trainer.begin(epoch * trainer.steps_per_epoch + step)
        found = [trainer.rate(trainer.clock, group["share"]) for group in optimiser.param_groups]
        assert [float(group["lr"]) for group in optimiser.param_groups] == pytest.approx(found, rel=1e-6)  # float32
        assert found == pytest.approx([rates[name] for (name,) in groups], rel=1e-10), (epoch, step)

    weights = by_their_names(method, trainer.model, trainer.model.state_dict())
    for key, (mean, deviation) in reference.initial.items():
        if (count := np.prod(reference.layout[key]["shape"])) > 1:  # both are one draw, and theirs has three digits
            assert weights[key].std().item() == pytest.approx(deviation, rel=5e-3 + 5 / count**0.5), key
            assert weights[key].mean().item() == pytest.approx(mean, rel=5e-3, abs=6 * deviation / count**0.5), key
    chances = {round(layer.p, 6) for layer in trainer.model.modules() if hasattr(layer, "p")}
    assert chances - {0} == {round(chance, 6) for chance in reference.dropout.values()} - {0}


PIPELINES = [  # the method, the set, the epoch, and the reference's name for each block of the batch
    ("agw", "sysu", 0, ["both", "both"]),
    ("caj", "sysu", 0, ["visible", "second_view", "infrared"]),
    ("deen", "sysu", 0, ["sysu", "sysu"]),
    ("deen", "regdb", 0, ["regdb_and_llcm", "regdb_and_llcm"]),
    ("deen", "llcm", 0, ["regdb_and_llcm", "regdb_and_llcm"]),
    *(("dns", name, 0, [f"{name}_visible", f"{name}_infrared"]) for name in ("sysu", "regdb", "llcm")),
    ("pmt", "sysu", 5, ["visible_first_stage", "infrared"]),
    ("pmt", "sysu", 6, ["visible_second_stage", "infrared"]),
]
DRAWS = 400  # of each pipeline


@pytest.mark.parametrize(
    ("method", "name", "epoch", "blocks"), PIPELINES, ids=lambda v: None if isinstance(v, list) else v
)
def test_augmentation_statistics_are_the_authors(method, name, epoch, blocks, reference_of, recipe):
    trainer = trainer_of(preset(method, name).vary(backbone="tiny", people_per_batch=2, images_per_person=2))
    infrared = np.repeat(np.arange(len(blocks)) == len(blocks) - 1, 4)
    cards = torch.from_numpy(recipe.colour_card(trainer.recipe.image_size)).expand(len(infrared), -1, -1, -1)
    steps = DRAWS * len(set(blocks)) // len(infrared)
    found = defaultdict(list)
    for step, choices in enumerate(draw_choices(np.tile(infrared, (steps, 1)), trainer.recipe, "weights", epoch)):
        trainer.begin(epoch * trainer.steps_per_epoch + step)
        images = trainer.augmented(batch_of(cards, torch.zeros(len(cards)).long(), torch.from_numpy(choices)))
        for block, image in zip(np.repeat(blocks, 4), images.contiguous().numpy(), strict=True):
            for statistic, value in recipe.describe(image).items():
                found[block, statistic].append(value)
    expected = {(b, s): entry for b in blocks for s, entry in reference_of(method).augmentation[b].items()}
    assert found.keys() == expected.keys()
    for key, entry in expected.items():
        error = entry["error"] * (1 + entry["draws"] / len(found[key])) ** 0.5  # of the two samples combined
        assert np.mean(found[key]) == pytest.approx(entry["mean"], abs=4 * error + 1e-5), key
