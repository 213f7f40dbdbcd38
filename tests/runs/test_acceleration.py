"""The opt-in speed-ups compute the same thing, or stand aside. The CUDA tests need a GPU."""

import shutil

import pytest
import torch

from reidkit.runs.acceleration import accelerated_step
from reidkit.training.device import PixelSource

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def reads_a_value(features):
    return features.embedding.mean() * (2 if features.embedding.sum().item() > 0 else 1)


def logs_of(trainer, mode):
    """Two epochs: the rate drops between them, and every step has other images and augmentation."""
    step, used = accelerated_step(trainer, mode)
    return torch.stack(list(trainer.steps(step))), used


@pytest.mark.skipif(not (shutil.which("g++") or shutil.which("cl")), reason="there is no C++ compiler")
def test_a_compiled_network_trains_as_the_plain_one_does(agw, trainer_of):
    (plain, _), (fast, used) = (logs_of(trainer_of(agw), mode) for mode in ("none", "compile"))
    assert used == ["compile"]
    torch.testing.assert_close(fast, plain, rtol=0.01, atol=0.01)


def test_without_a_compiler_or_gpu_the_run_is_the_plain_one(cminfonet, train_one, outputs, monkeypatch):
    def no_compiler(network, **_):
        def fail(*images):
            network(*images)  # which moves its batch statistics
            raise RuntimeError("no compiler")

        return fail

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    plain = train_one(cminfonet)
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "again"))
    monkeypatch.setattr(torch, "compile", no_compiler)
    with pytest.warns(UserWarning, match="Training without"):
        run = train_one(cminfonet, accelerate="compile+graph")
    assert run.record["acceleration"] == []
    torch.testing.assert_close(run.weights(), plain.weights(), rtol=0, atol=0)


@needs_gpu
@pytest.mark.parametrize("method", ["lpgat", "cminfonet", "agw"])
def test_a_replayed_graph_sees_new_rates_and_batches(method, request, trainer_of):
    experiment = request.getfixturevalue(method).vary(random_erasing=True)
    trainers = [trainer_of(experiment, device="cuda:0") for _ in range(2)]
    (plain, _), (replayed, used) = logs_of(trainers[0], "none"), logs_of(trainers[1], "graph")
    assert used == ["graph"]
    torch.testing.assert_close(replayed, plain, rtol=0.02, atol=0.02)
    torch.testing.assert_close(*(dict(t.network.named_parameters()) for t in trainers), rtol=0.01, atol=1e-3)


@needs_gpu
def test_a_loss_that_cannot_be_captured_still_trains(lpgat, train_one):
    with pytest.warns(UserWarning, match="without 'graph'"):
        assert train_one(lpgat.with_loss("waits", reads_a_value), accelerate="graph").record["acceleration"] == []


@needs_gpu
def test_resident_and_copied_images_are_the_same(monkeypatch):
    pixels, rows = torch.randint(256, (2000, 8, 4, 3)).byte().numpy(), torch.randint(2000, (3, 5)).numpy()
    resident = PixelSource(pixels, torch.device("cuda:0"))
    monkeypatch.setattr("reidkit.training.device.RESIDENT_SHARE", 0)
    copied = PixelSource(pixels, torch.device("cuda:0"))
    assert resident.resident is not None and copied.resident is None
    assert all(map(torch.equal, resident(rows), copied(rows)))
