"""The CUDA branches. test_cuda.py runs this file, on a real GPU or a pretend one."""

import gc
import os
import re
import runpy
import threading
from contextlib import nullcontext
from functools import partial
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
from reidkit.workbench.hardware.device import PixelSource, choose_precision, default_device, training_on
from reidkit.workbench.identity.behaviour import Behaviour
from reidkit.workbench.jobs import estimates
from reidkit.workbench.jobs.dispatch import Placement
from reidkit.workbench.notebook.executing import run_cell
from reidkit.workbench.notebook.library import notebooks_in, packaged_notebooks
from reidkit.workbench.scoring.embedding import embed_pixels
from reidkit.workbench.speed.acceleration import accelerated

PRETEND = bool(os.environ.get("REIDKIT_TEST_CUDA"))
CUDA = torch.device("cuda", 0)
EXACT = {"rtol": 0, "atol": 0}
CLOSE = {"rtol": 1e-3, "atol": 1e-4} if PRETEND else {"rtol": 0.05, "atol": 0.02}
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
def gpu(request):
    if PRETEND:
        request.getfixturevalue("imitated_graphs")
        from pretend_cuda import STAND_INS, pretend_cuda

        STAND_INS |= WIDENING_SOFTMAX
    with pretend_cuda() if PRETEND else nullcontext() as gpu:
        yield gpu


@pytest.fixture
def small(smoke_sysu):
    size = {"image_size": (96, 16)} if PRETEND else {}  # a CPU is slow in 16 bits

    def make(method):
        return getattr(rk.presets, method)(smoke_sysu, "smoke").vary(people_per_batch=3, images_per_person=2, **size)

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


def trained(build, mode):
    """The logs without their accuracy, the weights and the speed-ups of a whole run."""
    with training_on(CUDA):
        trainer, step, used = accelerated(build, mode)
        logs = torch.stack(list(trainer.steps(step))).cpu()[:, :-1]
    return logs, {name: value.cpu() for name, value in trainer.model.state_dict().items()}, used


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("method", rk.presets.__all__)
def test_a_preset_learns_without_waiting_for_the_device(method, precision, small, trainer_of, gpu):
    if precision == "bfloat16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bfloat16")
    trainer = trainer_of(small(method), getattr(torch, precision), CUDA)
    trainer.scaler._init_scale = 16.0  # a run finds its scale in a trial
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
    torch.testing.assert_close(resumed.weights(), train_one(experiment).weights(), **EXACT)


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
@pytest.mark.parametrize(("capability", "precision"), [((8, 0), "float16"), ((7, 5), "float16"), ((6, 1), "float32")])
def test_precision_follows_the_card(capability, precision, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert choose_precision("auto", CUDA) == getattr(torch, precision)


def test_the_plan_and_the_doctor_measure_the_gpu(small, outputs):
    plan, row = rk.plan(small("lpgat")), doctor.examine_preset("cminfonet", "smoke", default_device())
    assert (plan["peak GB"] > 0).all() and plan.minutes.notna().all() and row["images/s"] > 0 < row["peak GB"]


@pytest.mark.parametrize("method", ["lpgat", "cminfonet"])
def test_a_replay_sees_new_rates_batches_and_draws(method, small, trainer_of):
    def speckle(images, labels, modality):
        return images + torch.randn_like(images)

    experiment = small(method).with_augmentation("speckle", speckle)
    experiment = experiment.with_loss("noisy", noisy, 0.01) if method == "lpgat" else experiment
    build = partial(trainer_of, experiment, device=CUDA)
    *replayed, used = trained(build, "graph")
    assert used == ["graph"]
    torch.testing.assert_close(replayed, list(trained(build, "none")[:2]), **EXACT)


@pytest.mark.filterwarnings("error:Training without")
@pytest.mark.parametrize("method", [*rk.presets.__all__, "own loss", "search"])
def test_the_default_step_gives_the_plain_steps_losses(method, small, trainer_of):
    if method == "own loss":
        experiment = small("dns").with_loss("waits", reads_a_value).with_loss("noisy", noisy, 0.01)
    else:
        experiment = small("cminfonet").search_stage() if method == "search" else small(method)
    build = partial(
        trainer_of, experiment.vary(epochs=1) if PRETEND else experiment, choose_precision("auto", CUDA), CUDA
    )
    logs, weights, used = trained(build, "auto")
    assert used == (["block graphs"] if method in ("pmt", "own loss", "search") else ["graph"])
    torch.testing.assert_close(logs, trained(build, "none")[0], **CLOSE)
    if not PRETEND:
        torch.testing.assert_close(weights, trained(build, "auto")[1], **EXACT)


@pytest.mark.filterwarnings("error:Training without")
@pytest.mark.parametrize(("method", "own_loss"), [("lpgat", False), ("cminfonet", False), ("agw", True)])
def test_a_long_run_is_compiled_and_repeats_itself(method, own_loss, small, trainer_of, monkeypatch):
    monkeypatch.setattr("reidkit.workbench.speed.acceleration.STEPS_WORTH_COMPILING", 2)
    if PRETEND:
        monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    experiment = small(method).vary(epochs=1)
    experiment = experiment.with_loss("waits", reads_a_value) if own_loss else experiment
    build = partial(trainer_of, experiment, torch.float32 if PRETEND else torch.float16, CUDA)
    logs, weights, used = trained(build, "auto")
    assert used == ["compile", "block graphs" if own_loss else "graph"]
    torch.testing.assert_close(logs, trained(build, "none")[0], **CLOSE)
    if not PRETEND:
        torch.testing.assert_close(weights, trained(build, "auto")[1], **EXACT)


@only_real
@pytest.mark.parametrize("own_loss", [False, True])
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_replayed_run_resumes_and_is_watched(precision, own_loss, small, train_one, outputs, monkeypatch):
    experiment = small("cminfonet").vary(precision=precision, epochs=3, log_gradients=True)
    experiment = experiment.with_loss("waits", reads_a_value) if own_loss else experiment
    interrupt(train_one, experiment)
    resumed = train_one(experiment, monitor_every=1)
    assert resumed.record["resumed_at"] == [1]
    assert resumed.record["acceleration"] == ["block graphs" if own_loss else "graph"]
    monkeypatch.setenv("REIDKIT_OUTPUTS", str(outputs / "unbroken"))
    torch.testing.assert_close(resumed.weights(), train_one(experiment).weights(), **EXACT)


def test_two_components_that_draw_are_not_replayed_together(small, trainer_of):
    build = partial(trainer_of, small("cminfonet").with_loss("noisy", noisy), device=CUDA)
    with pytest.warns(UserWarning, match="ib and noisy each draw"):
        assert accelerated(build, "graph")[2] == []


def synchronises(features):
    if features.embedding.is_cuda:
        torch.cuda.synchronize()
    return noisy(features)


@only_real
@pytest.mark.parametrize("loss", [reads_a_value, synchronises])
def test_a_failed_capture_costs_neither_this_run_nor_the_next(loss, small, train_one):
    with pytest.warns(UserWarning, match="without 'graph'"):
        assert train_one(small("lpgat").with_loss("waits", loss), accelerate="graph").record["acceleration"] == []
    assert train_one(small("dns")).record["acceleration"] == ["graph"]
    block = torch.empty(2**30, dtype=torch.uint8, device=CUDA)
    del block
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() < 2**30


@only_real
def test_a_capture_leaves_other_threads_alone(small, train_one):
    stop, sums = threading.Event(), []

    def other_work():
        with torch.cuda.stream(torch.cuda.Stream()):
            while not stop.wait(0.002):
                sums.append(torch.ones(8, device=CUDA).sum().item())

    thread = threading.Thread(target=other_work)
    thread.start()
    try:
        assert train_one(small("dns")).record["acceleration"] == ["graph"] and thread.is_alive()
    finally:
        stop.set()
    assert set(sums) == {8}


@only_real
def test_runs_leave_no_memory_behind(small, train_one):
    left = []
    for seed in range(3):
        train_one(small("lpgat").vary(seed=seed))
        train_one(small("lpgat").vary(seed=seed).with_loss("waits", reads_a_value))
        left.append(torch.cuda.memory_reserved())
    assert left[-1] <= left[0] + 20e6


@only_real
def test_a_loss_with_a_nondeterministic_operation_trains(small, train_one):
    def resized(features):
        return torch.nn.functional.interpolate(features.maps["last"], scale_factor=2, mode="bicubic").cumsum(0).mean()

    assert train_one(small("agw").with_loss("resized", resized, 0.01)).record["acceleration"] == ["block graphs"]


@only_real
def test_a_second_derivative_late_in_a_run_is_taken_by_the_plain_step(small, train_one):
    def penalty(features, epoch):
        (slope,) = torch.autograd.grad(features.logits.sum(), features.maps["O1"], create_graph=epoch > 0)
        return slope.square().mean()

    experiment = small("agw").vary(precision="float32").with_loss("penalty", penalty)
    with pytest.warns(UserWarning, match="no second derivative"):
        assert train_one(experiment).record["resumed_at"] == [1]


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
