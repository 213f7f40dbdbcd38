"""Training speed of reidkit and of the baseline, data included. Each side has its own process, and they take turns."""

import multiprocessing
import os
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np
import psutil
import torch
from torch.utils.flop_counter import FlopCounterMode

import reidkit as rk
from benchmarks.baseline import baseline_steps
from reidkit.errors import reason
from reidkit.experiment import Experiment
from reidkit.training.loop import Trainer
from reidkit.training.model import Model
from reidkit.training.sampling import epoch_length
from reidkit.workbench.data import outline
from reidkit.workbench.hardware.device import PixelSource, choose_precision, default_device, release_gpu, training_on
from reidkit.workbench.hardware.meter import Meter, seconds_each
from reidkit.workbench.jobs.estimates import batch_size
from reidkit.workbench.jobs.workers import follow_parent
from reidkit.workbench.speed.acceleration import accelerated

SYSU_IMAGES = 34_167
IMAGES = 1024  # of noise. The time of a step does not depend on how many there are.
FEWEST_TURNS = 5
WITH_OWN_LOSS = "agw+item"  # AGW with a user's loss that reads a value at every step
BASELINES = ("baseline", "tuned")
SETTLING_STEPS = 10  # before each turn on a GPU: they refill its memory, and use up the batches that a loader has ready
running: dict = {}  # in a side's own process


def reads_a_value(features: rk.Features) -> torch.Tensor:
    spread = features.embedding.std(0).mean()
    return -spread / max(spread.item(), 1e-6)


def workload(method: str, scale: str, steps: int) -> tuple[Experiment, np.ndarray]:
    """The preset on SYSU-MM01's 395 people, with noise for images. An epoch is as long as there, or `steps`."""
    sysu, rows = outline("sysu"), np.arange(IMAGES)
    train = replace(sysu.train[:IMAGES], person=rows // 2 % 395, infrared=rows % 2 == 1)
    data = replace(sysu, all_splits={1: (train, sysu.test)})
    if method == WITH_OWN_LOSS:
        experiment = rk.presets.agw(data, scale).with_loss("own", reads_a_value, weight=0.01)
    else:
        experiment = rk.presets.named(method)(data, scale)
    recipe = experiment.recipe
    pixels = np.random.default_rng(0).integers(256, size=(IMAGES, *recipe.image_size, 3), dtype=np.uint8)
    return experiment.vary(steps_per_epoch=max(steps, epoch_length(sysu.train.infrared, recipe))), pixels


def reidkit_steps(experiment: Experiment, pixels: np.ndarray, device: torch.device, accelerate: str) -> Iterator:
    with training_on(device):
        precision = choose_precision(experiment.recipe.precision, device)
        build = partial(Trainer, experiment, PixelSource(pixels, device), device, precision)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Training without")
            trainer, step, running["speed-ups"] = accelerated(build, accelerate)
        yield from trainer.steps(step)


def start(method: str, scale: str, side: str, precision: str, steps: int) -> dict:
    """Takes two steps. `side` is a baseline or an acceleration mode. Only eager operations can be counted."""
    (experiment, pixels), device, started = workload(method, scale, steps), default_device(), time.perf_counter()
    if side in BASELINES:
        run = baseline_steps(experiment, pixels, device, tuned=side == "tuned")
    else:
        run = reidkit_steps(experiment.vary(precision=precision), pixels, device, side)
    running["steps"] = run
    running["batch"] = batch_size(experiment.recipe)
    running["other images"] = 0 if side in BASELINES else (SYSU_IMAGES - IMAGES) * pixels[0].nbytes
    next(run)
    found = {"start-up s": time.perf_counter() - started, "speed-ups": "+".join(running.get("speed-ups", []))}
    if found["speed-ups"]:
        next(run)
    else:
        with Meter() as meter:
            next(run)
        found["operations"] = meter.operations
    release_gpu(device)
    return found


def turn(steps: int) -> tuple[float, int, int]:
    """A step's seconds and images, and the GPU's bytes in use, as if it held all of SYSU-MM01."""
    step, device, reserved = partial(next, running["steps"]), default_device(), 0
    if device.type == "cuda":
        seconds_each(step, device, SETTLING_STEPS)
    seconds = seconds_each(step, device, steps)
    if device.type == "cuda":
        reserved = torch.cuda.memory_reserved() + running["other images"]
    release_gpu(device)
    return seconds, running["batch"], reserved


class Side:
    def __init__(self) -> None:
        # Not loky's pool, which replaces a worker whose memory has grown, as this one's does between turns.
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), follow_parent, (os.getpid(),))
        self.process, self.peak_host, self.peak_gpu = psutil.Process(self.pool.submit(os.getpid).result()), 0, 0
        self.found: dict = {}
        self.speeds: list[float] = []
        self.seconds: list[float] = []

    def do(self, work, *arguments):
        """The result, or None once this side has failed."""
        if "note" in self.found:
            return None
        try:
            result = self.pool.submit(work, *arguments)
            while not result.done():
                self.peak_host = max(self.peak_host, self.process.memory_info().rss)
                time.sleep(0.05)
            return result.result()
        except Exception as error:
            self.found["note"] = reason(error).splitlines()[0]
            return None

    def start(self, *arguments: object) -> None:
        self.found |= self.do(start, *arguments) or {}

    def take_turn(self, steps: int) -> None:
        if result := self.do(turn, steps):
            seconds, images, reserved = result
            self.seconds.append(seconds)
            self.speeds.append(images / seconds)
            self.peak_gpu = max(self.peak_gpu, reserved)

    def row(self) -> dict:
        if "note" in self.found:
            return {"note": self.found["note"]}
        costs = {"ms/step": median(self.seconds) * 1000, "peak GB": (self.peak_gpu or self.peak_host) / 1e9}
        return spread("images/s", self.speeds) | costs | self.found

    def close(self) -> None:
        with suppress(psutil.Error):
            self.process.kill()
        self.pool.shutdown()


def spread(name: str, values: list[float]) -> dict:
    return {name: median(values), f"{name} range": f"{min(values):.2f} to {max(values):.2f}"}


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
    return 2 * size**3 / min(seconds_each(lambda: matrix @ matrix, device, 1) for _ in range(10)) / 1e9


def measure(method: str, scale: str, modes: list[str], turns: int, steps: int, precision: str) -> list[dict]:
    """Each mode, or "tuned", takes turns with the baseline. A ratio is of two neighbouring turns."""
    rows, length = [], 2 + len(modes) * turns * (steps + SETTLING_STEPS)
    with closing(Side()) as baseline:
        baseline.start(method, scale, "baseline", precision, length)
        for mode in modes:
            with closing(Side()) as side:
                side.start(method, scale, mode, precision, length)
                for _ in range(turns if "note" not in side.found or not baseline.speeds else 0):
                    baseline.take_turn(steps)
                    side.take_turn(steps)
            rows.append({"side": mode} | side.row())
            if "note" not in side.found | baseline.found:
                rows[-1] |= spread("ratio", list(np.divide(side.speeds, baseline.speeds[-turns:])))
    rows, work = [{"side": "baseline"} | baseline.row(), *rows], gflop_per_image(method, scale)
    return [{"method": method} | row | ({} if "note" in row else {"GFLOP/s": work * row["images/s"]}) for row in rows]
