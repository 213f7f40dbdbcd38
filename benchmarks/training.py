"""Training speed of reidkit and of the baseline, data included, each side in a process of its own."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace

import loky
import numpy as np
import psutil
import torch
from torch.utils.flop_counter import FlopCounterMode

import reidkit as rk
from benchmarks.baseline import baseline_steps
from reidkit.data import outline
from reidkit.experiment import Experiment
from reidkit.runs.acceleration import accelerated_step
from reidkit.training.device import PixelSource, choose_precision, default_device, training_on
from reidkit.training.loop import Trainer
from reidkit.training.model import Model

SYSU_BYTES = 34_167 * 288 * 144 * 3
IMAGES = 1024  # of noise. The time of a step does not depend on how many there are.


def workload(method: str, scale: str, steps: int) -> tuple[Experiment, np.ndarray]:
    """The preset on SYSU-MM01's 395 people, with noise for images."""
    sysu, rows = outline("sysu"), np.arange(IMAGES)
    train = replace(sysu.train[:IMAGES], person=rows // 2 % 395, infrared=rows % 2 == 1)
    data = replace(sysu, all_splits={1: (train, sysu.test)})
    experiment = getattr(rk.presets, method)(data, scale).vary(steps_per_epoch=steps)
    return experiment, np.random.default_rng(0).integers(
        256, size=(IMAGES, *experiment.recipe.image_size, 3), dtype="u1"
    )


def reidkit_steps(experiment: Experiment, pixels: np.ndarray, device: torch.device, accelerate: str) -> Iterator:
    with training_on(device):
        precision = choose_precision(experiment.recipe.precision, device)
        trainer = Trainer(experiment, PixelSource(pixels, device), device, precision)
        step, used = accelerated_step(trainer, accelerate)
        if used != [name for name in accelerate.split("+") if name != "none"]:
            raise RuntimeError(f"Asked to time {accelerate}, but only {used} could be used.")
        yield from trainer.steps(step)


def synchronised_clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def time_side(method: str, scale: str, side: str, warm_up: int, steps: int, precision: str) -> dict[str, float]:
    """`side` is "baseline" or one of reidkit's acceleration modes."""
    (experiment, pixels), device = workload(method, scale, warm_up + steps), default_device()
    experiment = experiment.vary(precision=precision)
    started = time.perf_counter()
    make = baseline_steps if side == "baseline" else lambda *inputs: reidkit_steps(*inputs, side)
    run = make(experiment, pixels, device)
    for _ in range(warm_up):
        next(run)
    warm = synchronised_clock(device)
    for _ in range(steps):
        next(run)
    step_seconds = (synchronised_clock(device) - warm) / steps
    batch = 2 * experiment.recipe.people_per_batch * experiment.recipe.images_per_person
    return {
        "images/s": batch / step_seconds,
        "start-up s": warm - started - warm_up * step_seconds,
        "GPU GB": (torch.cuda.max_memory_reserved() - (side != "baseline") * (pixels.nbytes - SYSU_BYTES)) / 1e9,
    }


def in_own_process(*arguments: object) -> dict[str, float]:
    with loky.ProcessPoolExecutor(1) as pool:
        process, peak = psutil.Process(pool.submit(os.getpid).result()), 0
        result = pool.submit(time_side, *arguments)
        while not result.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    measured = result.result()
    on_gpu = measured.pop("GPU GB")
    return measured | {"peak GB": on_gpu if default_device().type == "cuda" else peak / 1e9}


def gflop_per_image(method: str, scale: str) -> float:
    """Of the network's forward and backward pass, counted by torch."""
    experiment, _ = workload(method, scale, 1)
    network, images = Model(experiment, 395, None).network, torch.zeros(2, 3, *experiment.recipe.image_size)
    with FlopCounterMode(display=False) as counter:
        network(images, images).logits.sum().backward()
    return counter.get_total_flops() / 4e9


def matrix_product_gflops(precision: str) -> float:
    device = default_device()
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device).to(choose_precision(precision, device))
    times = []
    for _ in range(10):
        started = synchronised_clock(device)
        matrix @ matrix
        times.append(synchronised_clock(device) - started)
    return 2 * size**3 / min(times) / 1e9


def measure(methods: list[str], scale: str, modes: list[str], steps: int, precision: str) -> Iterator[dict]:
    warm_up = 10 if default_device().type == "cuda" else 2
    for method in methods:
        sides = {side: in_own_process(method, scale, side, warm_up, steps, precision) for side in ("baseline", *modes)}
        work = gflop_per_image(method, scale)
        for side, result in sides.items():
            speed = result["images/s"]
            ratio = speed / sides["baseline"]["images/s"]
            yield {
                "method": method,
                "side": side,
                "ratio": ratio,
                **result,
                "GFLOP/image": work,
                "GFLOP/s": work * speed,
            }
