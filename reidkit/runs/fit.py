"""Taking a job from its last checkpoint to a finished run folder."""

import platform
import time
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import torch

from reidkit import __version__, data
from reidkit.errors import ReidkitError
from reidkit.models.weights import pretrained_weights
from reidkit.runs import Run
from reidkit.runs.acceleration import accelerated_step
from reidkit.runs.checkpoints import other_attributes, restore, state_of
from reidkit.runs.health import check_finite, check_no_hidden_state, has_collapsed
from reidkit.runs.job import Job, initial_weights
from reidkit.training.device import PixelSource, choose_precision, default_device, hardware, training_on
from reidkit.training.loop import Trainer
from reidkit.training.optimiser import rate_at
from reidkit.training.sampling import torch_seed

QUICK_SAVE_SECONDS = 0.5  # storage this fast gets a checkpoint after every epoch
SAVE_SHARE = 0.05  # on slower storage, checkpoints take at most this share of the time


def checkpoint_due(seconds_since_last: float, last_cost: float) -> bool:
    return last_cost <= QUICK_SAVE_SECONDS or last_cost <= SAVE_SHARE * seconds_since_last


def trainer_for(job: Job, device: torch.device) -> Trainer:
    experiment = job.experiment
    gates = Run.open(job.search.folder).weights("network.gates.") if job.search else None
    pixels = PixelSource(data.pixels(experiment.data.train, experiment.recipe.image_size), device)
    if data.digest(experiment.data.train) != job.settings["images"]:
        raise ReidkitError(f"The images of {experiment.data.label} changed while this run was waiting. Train again.")
    precision = choose_precision(experiment.recipe.precision, device)
    return Trainer(experiment, pixels, device, precision, pretrained_weights(*initial_weights(experiment)), gates)


def fit(job: Job, acceleration: str, on_step: Callable[[int], None]) -> None:
    """Trains `job`, whose lock the caller holds. `on_step` hears how many steps are done."""
    device, started = default_device(), time.monotonic()
    with training_on(device):
        trainer = trainer_for(job, device)
        fixed_attributes = other_attributes(trainer)
        step, speed_ups = accelerated_step(trainer, acceleration if job.kind == "run" else "none")
        progress: dict[str, Any] = {"logs": [], "seconds": 0.0, "resumed_at": []}
        if checkpoint := job.folder.read_checkpoint():
            restore(trainer, checkpoint.pop("state"))
            progress = checkpoint | {"resumed_at": [*checkpoint["resumed_at"], len(checkpoint["logs"])]}
            started -= progress["seconds"]
        saved, save_cost, epochs = time.monotonic(), 0.0, job.experiment.recipe.epochs
        for epoch in range(len(progress["logs"]), epochs):
            rows = []
            torch.default_generator.manual_seed(torch_seed(trainer.recipe.seed, "draws on the host", epoch))
            for log in trainer.epoch(epoch, step):
                rows.append(log)
                on_step(epoch * trainer.steps_per_epoch + len(rows))
            progress["logs"].append(torch.stack(rows).cpu())
            check_finite(trainer, epoch, progress["logs"][-1])
            check_no_hidden_state(job, trainer, fixed_attributes)
            progress["seconds"] = time.monotonic() - started
            if epoch + 1 < epochs and checkpoint_due(time.monotonic() - saved, save_cost):
                before = time.monotonic()
                job.folder.write_checkpoint(progress | {"state": state_of(trainer)}, (epoch + 1) * len(rows))
                saved, save_cost = time.monotonic(), time.monotonic() - before
    history = history_of(trainer, progress.pop("logs"))
    conditions = {
        "hardware": hardware(device),
        "precision": str(trainer.precision).removeprefix("torch."),
        "acceleration": speed_ups,
        "collapsed": has_collapsed(history),
    }
    sources = {name: text for code in job.code.values() for name, text in code.sources.items()}
    job.folder.finish(record_of(job) | progress | conditions, trainer.model.state_dict(), history, sources)


def history_of(trainer: Trainer, logs: list[torch.Tensor]) -> pd.DataFrame:
    columns = [*trainer.model.objective, "spread", "separation"]
    values = pd.DataFrame(torch.cat(logs).numpy() if logs else [], columns=columns)
    epochs = values.index // trainer.steps_per_epoch
    schedule = {"step": values.index + 1, "epoch": epochs, "rate": [rate_at(trainer.recipe, epoch) for epoch in epochs]}
    return pd.concat([pd.DataFrame(schedule), values], axis=1)


def record_of(job: Job) -> dict[str, Any]:
    experiment, dataset = job.experiment, job.experiment.data
    libraries = {name: version(name) for name in ("torch", "torchvision", "numpy", "pillow")}
    return {
        "key": job.key,
        "kind": job.kind,
        "method": experiment.method,
        "scale": experiment.scale,
        "data": dataset.label,
        "split": dataset.split,
        "population": dataset.population,
        "training_people": np.unique(dataset.train.person).tolist(),
        "modalities": ["infrared" if infrared else "visible" for infrared in np.unique(dataset.train.infrared)],
        "simulated_infrared": dataset.train.simulated,
        "settings_key": job.settings_key,
        "settings": job.settings,
        "switches": experiment.vary(flip_test=False, rerank=False).switches,
        "code": job.code_digests,
        "network_module": getattr(experiment.network.maker, "__module__", ""),
        "search": job.search and job.search.key,
        "steps": job.steps,
        "versions": {"reidkit": __version__, "python": platform.python_version()} | libraries,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }
