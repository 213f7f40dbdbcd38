"""The speed-ups compute the same thing, or stand aside. The graph is tested in tests/gpu."""

import shutil

import pytest
import torch

from reidkit.workbench.speed.acceleration import accelerated_step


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


def test_a_variant_beyond_torchs_limit_is_still_compiled(agw, trainer_of, monkeypatch):
    real, ran = torch.compile, set()

    def backend(graph, _):
        return lambda *inputs: (ran.add(inputs[0].shape), graph(*inputs))[1]

    monkeypatch.setattr(torch, "compile", lambda network, dynamic, **_: real(network, dynamic=dynamic, backend=backend))
    with torch._dynamo.config.patch(recompile_limit=1):  # it is 8
        for count in (1, 2):
            ran.clear()
            assert accelerated_step(trainer_of(agw.vary(images_per_person=count)), "compile")[1] == ["compile"]
            assert ran
