import random
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import reidkit as rk
from reidkit.training.optimiser import parameters_of, rate_at, set_rates
from reidkit.training.statistics import batch_statistics

METHODS = ["lpgat", "cminfonet", "agw"]


def noisy(features):
    return (features.embedding * torch.randn_like(features.embedding)).mean()


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def test_rates_around_every_boundary():
    sysu = rk.data.outline("sysu")
    cminfonet, lpgat = (preset(sysu, "paper").recipe for preset in (rk.presets.cminfonet, rk.presets.lpgat))
    rates = [rate_at(cminfonet, epoch) for epoch in (0, 1, 8, 9, 10, 19, 20, 49, 50, 119)]
    assert rates == pytest.approx([0.01, 0.02, 0.09, 0.1, 0.1, 0.1, 0.01, 0.01, 0.001, 0.001])
    assert [rate_at(lpgat, epoch) for epoch in (0, 29, 30, 59)] == pytest.approx([0.01, 0.01, 0.001, 0.001])


@pytest.mark.parametrize("method", METHODS)
def test_each_trainable_weight_is_in_one_group_at_its_rate(method, request, trainer_of):
    trainer = trainer_of(request.getfixturevalue(method).without(*["saliency"] * (method != "lpgat")))
    set_rates(sgd := trainer.optimisers[0], lambda share: 0.5 * share)
    rates = {id(weight): float(group["lr"]) for group in sgd.param_groups for weight in group["params"]}
    trainable = {name: weight for name, weight in trainer.model.named_parameters() if weight.requires_grad}
    assert len(parameters_of(sgd)) == len(rates) == len(trainable)
    for name, weight in trainable.items():
        full_rate = (
            name.startswith("losses.") or name.split(".")[1].startswith(("embed", "norm", "classify")) or "neck" in name
        )
        assert rates[id(weight)] == pytest.approx(0.5 if full_rate else 0.05), name


@pytest.mark.parametrize("method", METHODS)
def test_steps_equal_nesterov_sgd_written_out(method, request, trainer_of):
    experiment = request.getfixturevalue(method)
    trainer, recipe = trainer_of(experiment), experiment.recipe
    weights = {name: weight for name, weight in trainer.model.named_parameters() if weight.requires_grad}
    expected = {name: weight.detach().clone() for name, weight in weights.items()}
    velocity = dict.fromkeys(weights, 0)
    for number, _ in enumerate(trainer.steps()):  # the rate drops after two
        for name, weight in weights.items():
            gradient = weight.grad + 5e-4 * expected[name] if weight.grad is not None else 0
            velocity[name] = 0.9 * velocity[name] + gradient
            rate = rate_at(recipe, number // 2) * (0.1 if ".backbone." in name else 1)
            expected[name] -= rate * (gradient + 0.9 * velocity[name])
            torch.testing.assert_close(weight.detach(), expected[name], msg=name, atol=1e-6, rtol=1e-5)
    assert number == 3


def test_the_objective_is_the_weighted_sum_over_six_stripes(lpgat, trainer_of):
    trainer, by_hand = trainer_of(lpgat), trainer_of(lpgat)
    batch = next(trainer.batches(0))
    trainer.step(batch)
    terms = {name: loss(by_hand.features(batch)) for name, (loss, _) in by_hand.model.objective.items()}
    (6 * (terms["identity"] + 0.5 * terms["hc"] + 0.4 * terms["graph"] + 0.5 * terms["c3l"])).backward()
    torch.testing.assert_close(trainer.network.embed.grad, by_hand.network.embed.grad, atol=1e-5, rtol=1e-3)


def test_the_bottleneck_is_not_weighted_twice(cminfonet, trainer_of):
    factors = {name: factor for name, (_, factor) in trainer_of(cminfonet).model.objective.items()}
    assert factors == {"ib": 1, "identity": 1, "ml": 0.01, "wrq": 1}


def test_losses_get_float32(cminfonet, trainer_of):
    trainer, kinds = trainer_of(cminfonet, torch.bfloat16), set()
    features = trainer.features(next(trainer.batches(0)))
    features.apply(lambda tensor: kinds.add(tensor.dtype) or tensor)
    assert kinds == {torch.float32, torch.int64, torch.bool}


def test_ablations_see_the_same_batches_weights_and_draws(cminfonet, trainer_of):
    full = cminfonet.with_loss("noisy", noisy).vary(random_erasing=True)
    trainers = [trainer_of(e) for e in (full, full.without("consensus", "ml", "ib"), full.vary(random_erasing=False))]
    with_erasing, plain = (trainer.augmented(next(trainer.batches(1))) for trainer in (trainers[0], trainers.pop()))
    erased = with_erasing != plain
    assert erased.any() and not with_erasing[erased].any()  # the same crops and flips, but for the boxes
    batches = [next(trainer.batches(1)) for trainer in trainers]
    assert all(map(torch.equal, *batches))
    assert torch.equal(*(trainer.network.classify.weight for trainer in trainers))
    logs = [dict(zip(t.model.objective, t.step(batches[0]), strict=False)) for t in trainers]
    assert logs[0]["noisy"] == logs[1]["noisy"]
    assert not torch.equal(batches[0][0], next(trainer_of(full.vary(seed=1)).batches(1))[0])


def test_a_seed_gives_the_same_run_even_with_scoring_in_between(cminfonet, agw, train_one, outputs, monkeypatch):
    other, first = train_one(agw), train_one(cminfonet).weights()
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "again"))
    monkeypatch.setattr(
        "reidkit.workbench.jobs.progress.Progress.update", lambda *_: (rk.evaluate(other, "all-single"), torch.rand(3))
    )
    state = torch.get_rng_state()
    monkeypatch.setattr("reidkit.workbench.jobs.progress.Progress.poll", lambda *_: None)
    assert same_weights(first, train_one(cminfonet).weights())
    assert torch.equal(state, torch.get_rng_state())


def test_the_search_moves_the_gates_and_main_training_keeps_them(cminfonet, train_one):
    run = train_one(cminfonet)
    search = rk.open_run(run.record["search"])
    gates, searched = ({name: v for name, v in r.weights().items() if ".gates." in name} for r in (run, search))
    assert len(gates) == 4 and same_weights(gates, searched) and all(gate.abs().min() > 0 for gate in gates.values())
    assert list(search.record["settings"]["losses"]) == ["identity", "wrq"]


def test_a_gate_step_changes_only_gates_and_a_weight_step_only_weights(cminfonet, trainer_of):
    trainer = trainer_of(cminfonet.search_stage())
    for batch, optimiser, of_gates in zip(next(trainer.batches(0)), trainer.optimisers, (False, True), strict=True):
        before = deepcopy(dict(trainer.model.named_parameters()))
        trainer.update(trainer.augmented(batch), batch, optimiser)
        moved = {name for name, weight in trainer.model.named_parameters() if not torch.equal(weight, before[name])}
        assert moved and all((".gates." in name) == of_gates for name in moved)


def test_one_modality_trains(train_one):
    run = train_one(rk.presets.cminfonet(rk.load_data("market", scale="smoke"), "smoke"))
    assert run.record["modalities"] == ["visible"] and run.history.notna().all(axis=None)
    assert rk.evaluate(run, data=rk.load_data("partial-ilids", scale="smoke")).dataset.tolist() == ["partial-ilids"]


class Operations(TorchDispatchMode):
    """Records each operation with its shapes, and those for which a GPU would have to report a value."""

    def __init__(self):
        super().__init__()
        self.done, self.waits = [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        indices = (
            args[1] if func._opname.startswith(("index", "_index")) and isinstance(args[1], list | tuple) else None
        )
        if indices is not None:
            waits = any(index is not None and index.dtype == torch.bool for index in indices)
        else:
            waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags)
        self.waits += [func] if waits else []
        self.done.append((func, [a.shape for a in args if isinstance(a, torch.Tensor)]))
        return func(*args, **kwargs or {})


def operations_of_two_steps(trainer):
    batches, recorded = [*trainer.batches(0), *trainer.batches(1)], [Operations(), Operations()]
    trainer.step(batches[0])
    for operations, batch in zip(recorded, batches[1:], strict=False):
        with operations:
            trainer.step(batch)
    return recorded


@pytest.mark.parametrize("method", rk.presets.__all__)
def test_a_step_has_fixed_shapes_and_never_reads_a_value(method, smoke_sysu, trainer_of):
    experiment = getattr(rk.presets, method)(smoke_sysu, "smoke")
    first, second = operations_of_two_steps(
        trainer_of(experiment.vary(channel_augmentation=True, random_erasing=True, clip_norm=1))
    )
    assert first.waits == [] and first.done == second.done and len(first.done) > 100


@pytest.mark.parametrize(
    "loss", [lambda f: f.embedding.mean() * f.labels.sum().item(), lambda f: f.embedding[f.modality].mean()]
)
def test_a_step_that_reads_a_value_would_be_noticed(loss, agw, trainer_of):
    assert operations_of_two_steps(trainer_of(agw.with_loss("waits", loss)))[0].waits


def test_maps_that_no_loss_reads_are_not_copied(agw, trainer_of):
    trainer = trainer_of(agw, torch.bfloat16)
    features = trainer.features(next(trainer.batches(0)))
    trainer.losses(features)
    assert not features.maps.read and features.maps["last"].dtype == torch.float32


@pytest.mark.parametrize("method", ["lpgat", "cminfonet", "deen"])
def test_the_log_has_the_training_accuracy(method, smoke_sysu, trainer_of):
    trainer = trainer_of(rk.presets.named(method)(smoke_sysu, "smoke").vary(images_per_person=2))
    batch = next(trainer.batches(0))
    features = trainer.features(batch)
    heads = features.logits.reshape(len(features.labels), -1, features.logits.shape[-1])
    right = [sum(row).argmax() == label for row, label in zip(heads, features.labels, strict=True)]
    assert trainer.step(batch)[-1] == pytest.approx(sum(right) / len(right))
    certain = torch.nn.functional.one_hot(features.labels, heads.shape[-1]).float()
    certain[0] = -certain[0]
    assert batch_statistics(replace(features, logits=certain))[2] == pytest.approx(1 - 1 / len(right))
    assert batch_statistics(replace(features, logits=None))[2].isnan()


@pytest.mark.parametrize("method", ["caj", "deen"])
def test_each_row_has_its_images_camera_and_index(method, smoke_sysu, trainer_of):
    trainer = trainer_of(rk.presets.named(method)(smoke_sysu, "smoke"))
    features = trainer.features(next(trainer.batches(0)))
    images = smoke_sysu.train[features.index.numpy()]
    assert images.infrared.tolist() == features.modality.tolist()
    assert images.person.tolist() == smoke_sysu.train.people[features.labels].tolist()
    assert images.camera.tolist() == np.unique(smoke_sysu.train.camera)[features.camera].tolist()


def test_building_and_training_leave_the_global_generators_alone(cminfonet, trainer_of):
    def states():
        return torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())

    before = states()
    rk.training.Model(cminfonet, 10)
    trainer = trainer_of(cminfonet)
    trainer.features(next(trainer.batches(0)))
    next(trainer.steps())
    assert states() == before
