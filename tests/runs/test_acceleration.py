"""The speed-ups compute the same thing, or stand aside. What needs CUDA is tested in tests/gpu."""

import shutil
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import reidkit as rk
from reidkit.workbench.speed import acceleration, blocks
from reidkit.workbench.speed.acceleration import accelerated, speed_ups_for
from reidkit.workbench.speed.overrides import overriding


def logs_of(build, mode):
    """Two epochs: the rate drops between them, and every step has other images and augmentation."""
    trainer, step, used = accelerated(build, mode)
    return torch.stack(list(trainer.steps(step)))[:, :-1], used


@pytest.fixture
def small(agw):
    return agw.vary(people_per_batch=2, images_per_person=2)


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("g++") or shutil.which("cl")), reason="there is no C++ compiler")
def test_a_compiled_network_trains_as_the_plain_one_does(agw, trainer_of):
    (plain, _), (fast, used) = (logs_of(partial(trainer_of, agw), mode) for mode in ("none", "compile"))
    assert used == ["compile"]
    torch.testing.assert_close(fast, plain, rtol=0.01, atol=0.01)


@pytest.mark.slow
def test_every_run_has_all_its_blocks_compiled(small, trainer_of, monkeypatch):
    real, ran = torch.compile, set()

    def backend(graph, _):
        return lambda *inputs: (ran.add(graph), graph(*inputs))[1]

    monkeypatch.setattr(torch, "compile", lambda function, options, **rest: real(function, **rest, backend=backend))
    for count in (2, 3):
        ran.clear()
        assert logs_of(partial(trainer_of, small.vary(images_per_person=count)), "compile")[1] == ["compile"]
        assert len(ran) >= 9  # over torch's limit of 8


def fails(function):
    def call(*inputs):
        function(*inputs)  # which moves the batch statistics
        raise RuntimeError("no compiler\nand a long story")

    return call


def doubles_gradients(function):
    return lambda *inputs: 2 * (result := function(*inputs)) - result.detach()


def fails_in_the_second_epoch(function):
    steps = []

    def call(module, *inputs):
        if isinstance(module, rk.training.Augment):
            steps.append(None)
        if len(steps) > 2:
            raise RuntimeError("out of luck")
        return function(module, *inputs)

    return call


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [(fails, "no compiler$"), (doubles_gradients, "gradient differs"), (fails_in_the_second_epoch, "out of luck")],
)
def test_a_speed_up_that_fails_or_disagrees_leaves_the_plain_run(
    compiler, cause, small, train_one, outputs, monkeypatch
):
    plain = train_one(small)
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "again"))
    monkeypatch.setattr(blocks, "compiled", compiler)
    with pytest.warns(UserWarning, match=f"Training without 'compile'.*{cause}"):
        run = train_one(small, accelerate="compile")
    assert run.record["acceleration"] == []
    torch.testing.assert_close(run.weights(), plain.weights(), rtol=0, atol=0)


def test_without_a_gpu_there_is_no_graph(small, trainer_of):
    with pytest.warns(UserWarning, match="Training without 'graph'.*no CUDA"):
        assert accelerated(partial(trainer_of, small), "graph")[2] == []


def own_loss(features):
    return features.embedding.std()


def test_the_choice_follows_the_experiment_alone(smoke_sysu, trainer_of):
    def choice(experiment, mode="auto", device="cuda"):
        trainer = trainer_of(experiment)
        trainer.device = SimpleNamespace(type=device)
        return speed_ups_for(trainer, mode)

    lpgat, cminfonet, pmt = (rk.presets.named(name)(smoke_sysu, "smoke") for name in ("lpgat", "cminfonet", "pmt"))
    mine, long = lpgat.with_loss("mine", own_loss), {"epochs": 100, "steps_per_epoch": 100}
    assert choice(lpgat) == choice(cminfonet) == choice(mine, "graph") == ["graph"]
    assert choice(mine) == choice(pmt) == choice(cminfonet.search_stage()) == ["block graphs"]
    assert choice(lpgat.vary(**long)) == ["compile", "graph"]
    assert choice(mine.vary(**long)) == ["compile", "block graphs"]
    assert choice(lpgat.vary(**long), device="cpu") == choice(lpgat, "none") == []


@pytest.mark.parametrize("weight", [1, 3000])
def test_float16_skips_no_step_at_the_start(weight, small, trainer_of):
    experiment = small.vary(image_size=(32, 16), identity_weight=weight, wrt_weight=weight, rate=0.001 / weight)
    trainer, step, _ = accelerated(partial(trainer_of, experiment, torch.float16), "none")
    scale, weights = trainer.scaler.get_scale(), [trainer.network.classify.weight.clone()]
    weights += [trainer.network.classify.weight.clone() for _ in trainer.steps(step)]
    assert trainer.scaler.get_scale() == scale and not any(map(torch.equal, weights, weights[1:]))
    assert (scale == acceleration.LOSS_SCALES[0]) == (weight == 1)


class Memory(nn.Module):
    """Keeps a map from one step to the next, and takes two backward passes."""

    def forward(self, features):
        last = features.maps["last"]
        earlier, self.kept = getattr(self, "kept", last.detach()), last.detach()
        (slope,) = torch.autograd.grad(features.pooled.sum(), features.maps["O1"], retain_graph=True, allow_unused=True)
        return (last - earlier).square().mean() * (1 if slope is None else slope.norm().item())


class Restless(rk.models.NonLocalNet):
    """Runs twice in a pass, and as it goes on changes a batch norm, freezes a weight and adds a hook."""

    calls = 0

    def forward(self, visible, infrared):
        if self.training:
            self.calls += 1
            self.backbone["stage1"][0].bn1.momentum = 0.1 * self.calls
            self.backbone["stage2"][0].bn2.train(self.calls != 2)
            if self.calls == 3:
                self.backbone["stage4"][0].conv1.register_forward_hook(lambda *arguments: 2 * arguments[2] + 1)
            mirrored = super().forward(visible.flip(3), infrared.flip(3))
        features = super().forward(visible, infrared)
        return rk.Features(features.embedding, features.logits + mirrored.logits) if self.training else features


class Rebinding(torch.optim.SGD):
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    weight.data = weight.data - group["lr"] * weight.grad


CHANGES = {
    "a loss that keeps a map": lambda e: e.with_loss("memory", Memory),
    "a module in a block": lambda e: e.with_module("gate", nn.Dropout, after="stage2.0.conv1"),
    "a network that changes its blocks": lambda e: e.with_network(Restless),
    "an optimiser that replaces the weights": lambda e: e.with_optimiser(Rebinding),
    "DEEN": lambda e: rk.presets.deen(e.data, "smoke").vary(people_per_batch=2, images_per_person=2),
    "PMT": lambda e: rk.presets.pmt(e.data, "smoke").vary(people_per_batch=2, images_per_person=2),
    "a search": lambda e: rk.presets.cminfonet(e.data, "smoke").vary(images_per_person=1).search_stage(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_replayed_blocks_change_nothing_that_the_users_code_does(change, small, trainer_of, imitated_graphs):
    plain, fast = (trainer_of(CHANGES[change](small)) for _ in range(2))
    overrides = blocks.faster_blocks(fast, compile_them=False, replay_them=True)
    with overriding(overrides):
        logs = torch.stack(list(fast.steps()))
    replaced = [method.__self__ for (owner, _), method in overrides.items() if owner is not fast]
    assert any(isinstance(block.fast, blocks.BlockGraphs) for block in replaced)
    torch.testing.assert_close(logs, torch.stack(list(plain.steps())), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(fast.model.state_dict(), plain.model.state_dict(), rtol=1e-3, atol=1e-5)
