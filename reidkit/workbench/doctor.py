"""`reidkit doctor`: whether this machine can do the work, and how fast."""

import os
import platform
import shutil
import tempfile
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from reidkit import __version__, presets
from reidkit.errors import ReidkitError, reason
from reidkit.training.loop import Trainer
from reidkit.training.sampling import epoch_length

from .config import cache_folder, outputs_folder
from .files import lock, writing
from .hardware.cards import gpu_fault, listed_cards
from .hardware.device import (
    PixelSource,
    choose_precision,
    default_device,
    hardware,
    release_gpu,
    training_on,
)
from .hardware.meter import seconds_each
from .jobs.estimates import batch_size, estimate
from .jobs.workers import gpu_environments, start_worker
from .runs.formats import preset
from .speed.acceleration import accelerated

Report = dict[str, Any]
MOST_SECONDS = 240  # a mode that is still starting by then is given up
NEEDED_GB = {"outputs": 1, "cache": 6}  # for a few paper-scale runs, and for SYSU-MM01's resized images
TRIED_ON = "cminfonet"  # the smallest batch, so the most to gain
TRIED_MODES = ("none", "graph", "compile+graph")


def examine_folder(name: str, folder: Path) -> Report:
    """Checks a folder's free space, and that files can be written and locked there."""
    nearest = next(place for place in (folder, *folder.parents) if os.access(place, os.F_OK))
    found: Report = {"folder": name, "path": str(folder), "free GB": round(shutil.disk_usage(nearest).free / 1e9, 1)}
    try:
        with writing(folder / "a file"), tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(scratch, "probe").write_bytes(bytes(2**20))
            with lock(Path(scratch, "lock")).acquire(timeout=5):
                found["locks"] = True
    except ReidkitError as error:
        return found | {"locks": False, "problem": str(error)}
    if found["free GB"] < NEEDED_GB[name]:
        found["problem"] = (
            f"{folder} has {found['free GB']} GB free, and paper scale needs {NEEDED_GB[name]}. Make room, or set "
            f"REIDKIT_{name.upper()} to a folder on another disk."
        )
    return found


def examine_preset(name: str, scale: str, device: torch.device) -> Report:
    """Measures a preset's step. Its search counts towards the hours."""
    experiment = preset(name, scale)
    recipe = experiment.recipe
    stages = [stage for stage in (experiment, experiment.search_stage()) if stage]
    try:
        costs = [estimate(stage, device) for stage in stages]
    except Exception as error:
        return {"preset": name, "problem": f"{name} failed a step. {reason(error)}"}
    steps = [stage.recipe.epochs * epoch_length(stage.data.train.infrared, stage.recipe) for stage in stages]
    return {
        "preset": name,
        "batch": batch_size(recipe),
        "peak GB": round(max(cost["peak_bytes"] for cost in costs) / 1e9, 2),
        "images/s": round(batch_size(recipe) / costs[0]["step_seconds"], 1),
        "hours": round(sum(n * cost["step_seconds"] for n, cost in zip(steps, costs, strict=True)) / 3600, 2),
    }


def try_mode(mode: str, scale: str) -> Report:
    """Times an acceleration mode. It raises if the mode fails, or disagrees with the plain step."""
    experiment = preset(TRIED_ON, scale)
    device = default_device()
    noise = np.random.default_rng(0).integers(256, size=(64, *experiment.recipe.image_size, 3), dtype=np.uint8)
    pixels = PixelSource(noise, device)
    build = partial(Trainer, experiment, lambda rows: pixels(rows % 64), device, choose_precision("auto", device))
    started = time.perf_counter()
    with training_on(device), warnings.catch_warnings():
        warnings.filterwarnings("error", "Training without")
        trainer, step, _ = accelerated(build, mode)
        next_step = partial(next, trainer.steps(step))
        next_step()
        start_up = time.perf_counter() - started
        seconds = seconds_each(next_step, device, min(50, trainer.steps_per_epoch), enough_seconds=2)
    return {"images/s": round(batch_size(experiment.recipe) / seconds, 1), "start-up s": round(start_up)}


def in_own_process(seconds: float, *arguments: str) -> Report:
    """Calls `try_mode` in a process that is stopped after `seconds`, since a compiler can take minutes."""
    (environment,) = gpu_environments(default_device().index)
    pool = start_worker(environment)
    try:
        return pool.submit(try_mode, *arguments).result(max(seconds, 0))
    except TimeoutError:
        return {"note": "not ready in the time left"}
    except Exception as error:
        return {"note": reason(error).splitlines()[0]}
    finally:
        pool.shutdown(kill_workers=True)


def examine_modes(scale: str, deadline: float) -> list[Report]:
    """Times each acceleration mode, until the deadline."""
    modes = tqdm(TRIED_MODES, "Modes", leave=False, disable=None)
    return [{"mode": mode} | in_own_process(deadline - time.monotonic(), mode, scale) for mode in modes]


def fastest(modes: list[Report]) -> str | None:
    """Returns the fastest of the modes that were timed, or None unless there were two to compare."""
    timed = [mode for mode in modes if "images/s" in mode]
    return max(timed, key=lambda mode: mode["images/s"])["mode"] if len(timed) > 1 else None


def examine(scale: str = "paper") -> Report:
    """Returns the doctor's whole report, as JSON can hold it."""
    deadline = time.monotonic() + MOST_SECONDS
    device = default_device()
    folders = [examine_folder("outputs", outputs_folder()), examine_folder("cache", cache_folder())]
    steps = [examine_preset(name, scale, device) for name in tqdm(presets.__all__, "Steps", leave=False, disable=None)]
    release_gpu(device)
    modes = examine_modes(scale, deadline) if device.type == "cuda" else []
    problems = [gpu_fault(), *(row.pop("problem", None) for row in (*folders, *steps))]
    cards = []
    with suppress(ReidkitError):  # a broken driver is among the problems
        cards = listed_cards()
    return {
        "versions": {"reidkit": __version__, "python": platform.python_version(), "torch": str(torch.__version__)},
        "platform": platform.platform(),
        "cuda": torch.version.cuda,
        "architectures": torch.cuda.get_arch_list(),
        "cards": [card._asdict() for card in cards],
        "device": device.type,
        "hardware": hardware(device),
        "precision": str(choose_precision("auto", device)).removeprefix("torch."),
        "problems": [problem for problem in problems if problem],
        "folders": folders,
        "presets": steps,
        "modes": modes,
        "fastest": fastest(modes),
    }


def in_words(report: Report) -> str:
    """Returns the report as text for a terminal."""

    def table(name: str) -> str:
        return pd.DataFrame(report[name], dtype=object).fillna("").to_string(index=False) + "\n"

    lines = [", ".join(f"{name} {number}" for name, number in report["versions"].items()) + f", {report['platform']}"]
    lines += ["{name}, driver {driver}".format(**card) for card in report["cards"]]
    lines += [f"Training uses: {report['hardware']}, in {report['precision']}.\n", table("folders")]
    lines += ["Steps at paper size, with the hours for one run on SYSU-MM01, without compiling:", table("presets")]
    if report["device"] == "cpu":
        lines.append("No GPU is in use. The CPU's figures are scaled up from a small batch, and no mode was tried.")
    else:
        lines += [f"Acceleration, on {TRIED_ON}:", table("modes")]
    if report["fastest"]:
        lines.append(f"The fastest of the modes that were timed: --accelerate {report['fastest']}")
    return "\n".join([*lines, *([f"Problem: {problem}" for problem in report["problems"]] or ["No problems found."])])
