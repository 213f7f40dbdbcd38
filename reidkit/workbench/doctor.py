"""`reidkit doctor`: whether this machine can do the work, and how fast."""

import os
import platform
import shutil
import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import loky
import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from reidkit import __version__, presets
from reidkit.errors import ReidkitError, reason
from reidkit.experiment import Experiment
from reidkit.training.loop import Trainer
from reidkit.training.sampling import epoch_length
from reidkit.workbench import data
from reidkit.workbench.config import cache_folder, outputs_folder
from reidkit.workbench.files import lock, writing
from reidkit.workbench.hardware.cards import gpu_fault, listed_cards
from reidkit.workbench.hardware.device import (
    choose_precision,
    default_device,
    hardware,
    noise_images,
    release_gpu,
    training_on,
)
from reidkit.workbench.hardware.meter import seconds_each
from reidkit.workbench.jobs.estimates import batch_size, estimate
from reidkit.workbench.jobs.workers import follow_parent, gpu_environments
from reidkit.workbench.speed.acceleration import accelerated_step

Report = dict[str, Any]
MOST_SECONDS = 240  # a mode that is still starting by then is given up
NEEDED_GB = {"outputs": 1, "cache": 6}  # for a few paper-scale runs, and for SYSU-MM01's resized images
TRIED_ON = "cminfonet"  # the smallest batch, so the most to gain, and it draws random numbers
COMPARED_STEPS = 3


def examine_folder(name: str, folder: Path) -> Report:
    nearest = next(place for place in (folder, *folder.parents) if os.access(place, os.F_OK))
    found: Report = {"folder": name, "path": str(folder), "free GB": round(shutil.disk_usage(nearest).free / 1e9, 1)}
    try:
        with writing(folder / "a file"), tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(scratch, "probe").write_bytes(bytes(2**20))
            with (held := lock(Path(scratch, "lock"))).acquire(timeout=5):
                found["locks"] = held.is_locked
    except ReidkitError as error:
        return found | {"locks": False, "problem": str(error)}
    if found["free GB"] < NEEDED_GB[name]:
        found["problem"] = (
            f"{folder} has {found['free GB']} GB free, and paper scale needs {NEEDED_GB[name]}. Make room, or set "
            f"REIDKIT_{name.upper()} to a folder on another disk."
        )
    return found


def on_sysu(name: str, scale: str) -> Experiment:
    return getattr(presets, name)(data.outline("sysu"), scale)


def examine_preset(name: str, scale: str, device: torch.device) -> Report:
    """A search counts towards the hours."""
    experiment = on_sysu(name, scale)
    recipe, stages = experiment.recipe, [stage for stage in (experiment, experiment.search_stage()) if stage]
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


def try_mode(mode: str, scale: str, precision: str = "auto") -> Report:
    """The losses of the first steps, and then the speed."""
    experiment, device, started = on_sysu(TRIED_ON, scale), default_device(), time.perf_counter()
    recipe = experiment.recipe.changed({"steps_per_epoch": COMPARED_STEPS})
    with training_on(device), warnings.catch_warnings():
        warnings.filterwarnings("error", "Training without")
        noise = partial(noise_images, recipe.image_size, device)
        trainer = Trainer(replace(experiment, recipe=recipe), noise(), device, choose_precision(precision, device))
        step, _ = accelerated_step(trainer, mode)
        trainer.pixels = noise()  # from its start again, since preparing a mode draws from it
        losses = torch.stack(list(islice(trainer.steps(step), COMPARED_STEPS)))[:, :-2].tolist()
        start_up = time.perf_counter() - started
        seconds = seconds_each(partial(step, next(trainer.batches(0))), device, 50, enough_seconds=2)
    return {"losses": losses, "images/s": round(batch_size(recipe) / seconds, 1), "start-up s": round(start_up)}


def in_own_process(seconds: float, *arguments: str) -> Report:
    """A failed capture can spoil its process, and a compiler can take minutes."""
    (environment,) = gpu_environments(default_device().index)
    pool = loky.ProcessPoolExecutor(1, initializer=follow_parent, initargs=(os.getpid(),), env=environment)
    try:
        return pool.submit(try_mode, *arguments).result(max(seconds, 0))
    except TimeoutError:
        return {"note": "not ready in the time left"}
    except Exception as error:
        return {"note": reason(error).splitlines()[0]}
    finally:
        pool.shutdown(kill_workers=True)


def agrees(losses: Any, plain: Any, exact: Any) -> bool:
    """Within 2% of the plain step's losses, and thrice what its own rounding has moved them from float32's."""
    rounding = np.abs(np.subtract(plain, exact)).max(0)
    return bool((np.abs(np.subtract(losses, plain)) <= 0.02 * np.abs(plain) + 3 * rounding + 1e-3).all())


def examine_modes(scale: str, deadline: float) -> list[Report]:
    def tried(mode: str, precision: str = "auto") -> Report:
        return {"mode": mode} | in_own_process(deadline - time.monotonic(), mode, scale, precision)

    if "losses" not in (plain := tried("none")):
        return [plain]
    exact = tried("none", "float32").get("losses", plain["losses"])
    modes = [plain, *map(tried, tqdm(("graph", "compile", "compile+graph"), "Modes", leave=False, disable=None))]
    expected = plain["losses"]
    for mode in modes:
        if "losses" in mode:
            mode["agrees"] = agrees(mode.pop("losses"), expected, exact)
    return modes


def fastest(modes: list[Report]) -> str | None:
    agreeing = [mode for mode in modes if mode.get("agrees")]
    return max(agreeing, key=lambda mode: mode["images/s"])["mode"] if agreeing else None


def examine(scale: str = "paper") -> Report:
    deadline, device = time.monotonic() + MOST_SECONDS, default_device()
    folders = [examine_folder("outputs", outputs_folder()), examine_folder("cache", cache_folder())]
    steps = [examine_preset(name, scale, device) for name in tqdm(presets.__all__, "Steps", leave=False, disable=None)]
    release_gpu(device)
    modes = examine_modes(scale, deadline) if device.type == "cuda" else []
    return {
        "versions": {"reidkit": __version__, "python": platform.python_version(), "torch": str(torch.__version__)},
        "platform": platform.platform(),
        "cuda": torch.version.cuda,
        "architectures": torch.cuda.get_arch_list(),
        "cards": [card._asdict() for card in listed_cards()],
        "device": device.type,
        "hardware": hardware(device),
        "precision": str(choose_precision("auto", device)).removeprefix("torch."),
        "problems": [p for p in (gpu_fault(), *(row.pop("problem", None) for row in (*folders, *steps))) if p],
        "folders": folders,
        "presets": steps,
        "modes": modes,
        "fastest": fastest(modes),
    }


def in_words(report: Report) -> str:
    def table(name: str) -> str:
        return pd.DataFrame(report[name], dtype=object).fillna("").to_string(index=False) + "\n"

    lines = [", ".join(f"{name} {number}" for name, number in report["versions"].items()) + f", {report['platform']}"]
    lines += ["{name}, driver {driver}".format(**card) for card in report["cards"]]
    lines += [f"Training uses: {report['hardware']}, in {report['precision']}.\n", table("folders")]
    lines += ["Steps at paper size, with the hours for one run on SYSU-MM01:", table("presets")]
    if report["device"] == "cpu":
        lines.append("No GPU is in use. The CPU's figures are scaled up from a small batch, and no mode was tried.")
    else:
        lines += [f"Acceleration, on {TRIED_ON}:", table("modes")]
    if report["fastest"]:
        lines.append(f"The fastest mode that agrees with the plain step: --accelerate {report['fastest']}")
    return "\n".join([*lines, *([f"Problem: {problem}" for problem in report["problems"]] or ["No problems found."])])
