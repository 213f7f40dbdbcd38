"""The CUDA branches. test_cuda.py runs this file, on a real GPU or a pretend one."""

import gc
import os
import re
import runpy
from contextlib import nullcontext
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import _disable_current_modes

import reidkit as rk
from reidkit.training.loop import Trainer
from reidkit.workbench import doctor
from reidkit.workbench.hardware.device import PixelSource, choose_precision, default_device
from reidkit.workbench.identity.behaviour import Behaviour
from reidkit.workbench.jobs import estimates
from reidkit.workbench.jobs.dispatch import Placement
from reidkit.workbench.notebook.collecting import run_cell
from reidkit.workbench.notebook.library import notebooks_in, packaged_notebooks
from reidkit.workbench.scoring.embedding import embed_pixels
from reidkit.workbench.speed import acceleration
from reidkit.workbench.speed.acceleration import accelerated_step

PRETEND = bool(os.environ.get("REIDKIT_TEST_CUDA"))
CUDA = torch.device("cuda", 0)
CLOSE = {"rtol": 0, "atol": 0} if PRETEND else {"rtol": 0.05, "atol": 0.02}  # cuDNN's sums come in any order
CALLS = runpy.run_path(str(Path(__file__).with_name("test_stray_tensors.py")))
NOTEBOOKS = notebooks_in(packaged_notebooks())
TOUCHES_A_MODEL = re.compile(r"load_network|\.network\(|rk\.search\(|grad_cam|activation|\.costs?\(")
WIDENING_SOFTMAX = {  # CUDA has a kernel from float16 to float32, and the CPU that stands in for it has none
    "_softmax": lambda x, dim, widen: torch._softmax(x.float() if widen else x, dim, False),
    "_softmax_backward_data": lambda g, y, dim, dtype: torch._softmax_backward_data(g, y, dim, g.dtype).to(dtype),
}
only_pretend = pytest.mark.skipif(not PRETEND, reason="it needs the pretend GPU's counts")
only_real = pytest.mark.skipif(PRETEND, reason="the pretend GPU has no graphs, TF32 or allocator")


@pytest.fixture(autouse=True)
def gpu():
    if PRETEND:
        from pretend_cuda import STAND_INS, pretend_cuda

        STAND_INS |= WIDENING_SOFTMAX
    with pretend_cuda() if PRETEND else nullcontext() as gpu:
        yield gpu


@pytest.fixture
def small(smoke_sysu):
    def make(method):
        return getattr(rk.presets, method)(smoke_sysu, "smoke").vary(people_per_batch=3, images_per_person=2)

    return make


def noisy(features):
    return (features.embedding * torch.randn_like(features.embedding)).sum(1).mean()


def reads_a_value(features):
    return features.embedding.mean() * (2 if features.embedding.sum().item() > 0 else 1)


def interrupt(train_one, experiment):
    def press_control_c(_progress, job, steps):
        if job.kind == "run" and steps == 3:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("reidkit.workbench.jobs.progress.Progress.update", press_control_c)
        patch.setattr("reidkit.workbench.jobs.progress.Progress.poll", lambda _: None)
        train_one(experiment)


def logs_of(trainer, mode):
    step, used = accelerated_step(trainer, mode)
    return torch.stack(list(trainer.steps(step))).cpu(), used


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("method", rk.presets.__all__)
def test_a_preset_learns_without_waiting_for_the_device(method, precision, small, trainer_of, gpu):
    if precision == "bfloat16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bfloat16")
    trainer = trainer_of(small(method), getattr(torch, precision), CUDA)
    trainer.scaler._init_scale = 16.0  # the scaler would find its level by skipping the first steps
    before, (first, second) = [w.detach().cpu().clone() for w in trainer.network.parameters()], trainer.batches(0)
    trainer.step(first)
    waits = gpu and gpu.syncs.copy()
    log = trainer.step(second)
    assert not PRETEND or gpu.syncs == waits
    after = [weight.detach().cpu() for weight in trainer.network.parameters()]
    assert log.is_cuda and log.cpu().isfinite().all() and all(weight.isfinite().all() for weight in after)
    assert not torch.equal(before[0], after[0])


@pytest.mark.parametrize(("method", "precision"), [("cminfonet", "float16"), (rk.presets.__all__[-1], "auto")])
def test_a_run_resumes_and_is_scored(method, precision, small, train_one, outputs, monkeypatch):
    experiment = small(method).vary(precision=precision).with_loss("noisy", noisy)
    interrupt(train_one, experiment)
    resumed = train_one(experiment)
    assert resumed.record["resumed_at"] == [1] and resumed.record["hardware"] == torch.cuda.get_device_name()
    assert rk.evaluate(resumed, "all-single").mAP.between(1, 100).all()
    assert rk.report.plots.ranked_matches(resumed, queries=1, top=1, grad_cam=True).axes
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "unbroken"))
    torch.testing.assert_close(resumed.weights(), train_one(experiment).weights(), **CLOSE)


@pytest.mark.parametrize("method", rk.presets.__all__)
def test_embeddings_are_the_cpus(method, small, trainer_of):
    experiment = small(method)
    network, size = trainer_of(experiment).network, experiment.recipe.image_size
    pixels, infrared = rk.data.pixels(experiment.data.test[:4], size), np.array([False, True] * 2)
    expected = embed_pixels(network, pixels, infrared, flip=True)
    np.testing.assert_allclose(embed_pixels(network.to(CUDA), pixels, infrared, flip=True), expected, atol=2e-5)


@pytest.mark.parametrize("setting", ["ieee", "tf32", "high"])
def test_embedding_is_in_exact_float32_whatever_the_caller_set(setting, small, trainer_of):
    operations, seen = (torch.backends.cuda.matmul, torch.backends.cudnn.conv), []
    network = trainer_of(small("agw"), device=CUDA).network
    network.register_forward_hook(lambda *_: seen.extend(operation.fp32_precision for operation in operations))
    try:
        if setting == "high":
            torch.set_float32_matmul_precision(setting)
        else:
            torch.backends.fp32_precision = setting
        before = [operation.fp32_precision for operation in operations]
        embed_pixels(network, np.zeros((1, 96, 48, 3), np.uint8), np.array([False]))
        assert seen and "tf32" not in seen and before == [operation.fp32_precision for operation in operations]
    finally:
        torch.backends.fp32_precision = "none"
        torch.set_float32_matmul_precision("highest")


def test_training_hands_its_memory_back(small, train_one, gpu):
    def count_trainers():
        held.append(sum(type(thing) is Trainer for thing in gc.get_objects()))

    if PRETEND:
        held, gpu.empty_cache.side_effect = [], count_trainers
        gc.collect()
        train_one(small("lpgat"))
        assert len(held) > 1 and held[-1] == held[0]  # the last release comes after the trainer has gone
    else:
        train_one(small("lpgat").vary(image_size=(288, 144), images_per_person=8, backbone="resnet18"))
        assert torch.cuda.memory_reserved() < torch.cuda.max_memory_reserved() / 2


def test_resident_and_copied_images_are_the_same(monkeypatch):
    pixels, rows = torch.randint(256, (2000, 8, 4, 3)).byte().numpy(), torch.randint(2000, (3, 5)).numpy()
    resident = PixelSource(pixels, CUDA)
    monkeypatch.setattr("reidkit.workbench.hardware.device.RESIDENT_SHARE", 0)
    copied = PixelSource(pixels, CUDA)
    assert resident.resident is not None and copied.resident is None
    assert all(map(torch.equal, resident(rows), copied(rows)))


@pytest.mark.parametrize("name", CALLS["REFUSED"] | CALLS["ACCEPTED"])
def test_cuda_agrees_with_the_loss_check(name):
    x = torch.ones(4, 4, device=CUDA, requires_grad=True)
    with pytest.raises((RuntimeError, TypeError), match="cuda") if name in CALLS["REFUSED"] else nullcontext():
        (CALLS["REFUSED"] | CALLS["ACCEPTED"])[name](x)


@only_pretend
@pytest.mark.parametrize(("capability", "precision"), [((8, 0), "bfloat16"), ((7, 5), "float16"), ((6, 1), "float32")])
def test_precision_follows_the_card(capability, precision, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert choose_precision("auto", CUDA) == getattr(torch, precision)


def test_the_plan_and_the_doctor_measure_the_gpu(small, outputs):
    plan, row = rk.plan(small("lpgat")), doctor.examine_preset("cminfonet", "smoke", default_device())
    assert (plan["peak GB"] > 0).all() and plan.minutes.notna().all() and row["images/s"] > 0 < row["peak GB"]


@pytest.fixture
def replayable(monkeypatch):
    """On the pretend GPU, a capture changes nothing, and a replay runs the same code without seeding it."""

    def prepare(trainer):
        def captured(work):
            within = {name: vars(trainer)[name] for name in ("augmented", "reseed")}

            def replay():
                with monkeypatch.context() as patch:
                    for name, value in within.items():
                        patch.setattr(trainer, name, value)
                    return work()

            return replay

        if PRETEND:
            monkeypatch.setattr(acceleration, "captured", captured)
            monkeypatch.setattr(acceleration, "trial_stream", nullcontext)
        return trainer

    return prepare


@pytest.mark.parametrize("method", ["lpgat", "cminfonet"])
def test_a_replay_sees_new_rates_batches_and_draws(method, small, trainer_of, replayable):
    def speckle(images, labels, modality):
        return images + torch.randn_like(images)

    experiment = small(method).with_augmentation("speckle", speckle)
    experiment = experiment.with_loss("noisy", noisy, 0.01) if method == "lpgat" else experiment
    trainers = [trainer_of(experiment, device=CUDA) for _ in range(2)]
    (plain, _), (replayed, used) = logs_of(trainers[0], "none"), logs_of(replayable(trainers[1]), "graph")
    assert used == ["graph"]
    torch.testing.assert_close(replayed, plain, **CLOSE)
    torch.testing.assert_close(*([w.detach().cpu() for w in t.network.parameters()] for t in trainers), **CLOSE)


@pytest.mark.filterwarnings("error:Training without")
@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize("method", [name for name in rk.presets.__all__ if name not in ("lpgat", "cminfonet")])
def test_the_default_step_gives_the_plain_steps_losses(method, precision, small, trainer_of, replayable):
    if PRETEND and precision != "auto":
        pytest.skip("a pretend replay cannot tell the precisions apart")
    experiment = small(method)
    plain, default = (trainer_of(experiment, choose_precision(precision, CUDA), CUDA) for _ in range(2))
    step, used = accelerated_step(replayable(default), "auto", experiment)
    assert used == ([] if method == "pmt" else ["graph"])
    torch.testing.assert_close(torch.stack(list(default.steps(step))).cpu(), logs_of(plain, "none")[0], **CLOSE)


def test_own_code_and_searches_are_not_replayed_by_default(small, trainer_of, replayable):
    for experiment in (small("lpgat").with_loss("noisy", noisy), small("cminfonet").search_stage()):
        assert accelerated_step(replayable(trainer_of(experiment, device=CUDA)), "auto", experiment)[1] == []


@only_real
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_replayed_run_resumes_and_is_watched(precision, small, train_one, outputs, monkeypatch):
    experiment = small("cminfonet").vary(precision=precision, epochs=3, log_gradients=True)
    interrupt(train_one, experiment)
    resumed = train_one(experiment, monitor_every=1)
    assert resumed.record["resumed_at"] == [1] and resumed.record["acceleration"] == ["graph"]
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "plain"))
    torch.testing.assert_close(resumed.weights(), train_one(experiment, accelerate="none").weights(), **CLOSE)


def test_two_pieces_that_draw_are_not_replayed(small, trainer_of, replayable):
    trainer = replayable(trainer_of(small("cminfonet").with_loss("noisy", noisy), device=CUDA))
    with pytest.warns(UserWarning, match="ib and noisy each draw"):
        assert accelerated_step(trainer, "graph")[1] == []


@only_real
def test_a_loss_that_cannot_be_captured_still_trains(lpgat, train_one):
    with pytest.warns(UserWarning, match="without 'graph'"):
        assert train_one(lpgat.with_loss("waits", reads_a_value), accelerate="graph").record["acceleration"] == []


def code_of(name):
    return [cell.source for cell in nbformat.read(NOTEBOOKS[name], 4).cells if cell.cell_type == "code"]


def on_the_cpu(function):
    """The pretend GPU is slow, and its training is tested above."""

    def wrapped(*arguments, **options):
        with pytest.MonkeyPatch.context() as patch, _disable_current_modes():
            patch.setattr(torch.cuda, "is_available", lambda: False)
            patch.setattr("reidkit.workbench.jobs.dispatch.gpu_fault", lambda: None)
            patch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
            return function(*arguments, **options)

    return wrapped


@pytest.mark.parametrize("name", [name for name in NOTEBOOKS if TOUCHES_A_MODEL.search("".join(code_of(name)))])
def test_a_lesson_runs(name, tmp_path, monkeypatch):
    if PRETEND:
        for owner, function in ((Placement, "train"), (Behaviour, "observe"), (estimates, "costs")):
            monkeypatch.setattr(owner, function, on_the_cpu(getattr(owner, function)))
    monkeypatch.chdir(tmp_path)
    (parameters, *cells), namespace = code_of(name), {"__name__": "__main__", "display": lambda *_: None}
    run_cell(parameters, namespace)
    namespace |= {key: value for key, value in {"scale": "smoke", "seeds": [0]}.items() if key in namespace}
    for cell in cells:
        run_cell(cell, namespace)
        plt.close("all")
