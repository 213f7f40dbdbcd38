"""Taking a job from its last checkpoint to a finished run folder."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch

from reidkit.errors import ReidkitError, reason
from reidkit.presets.gate_search import trainer_class
from reidkit.training.loop import Trainer
from reidkit.workbench import data
from reidkit.workbench.checkpoints import other_attributes, restore, state_of
from reidkit.workbench.files import write_text
from reidkit.workbench.hardware.cards import require_gpu
from reidkit.workbench.hardware.device import PixelSource, choose_precision, default_device, hardware, training_on
from reidkit.workbench.identity.fine_tuning import inherited
from reidkit.workbench.identity.key import initial_weights
from reidkit.workbench.jobs import health
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.jobs.monitoring import measurements
from reidkit.workbench.jobs.recording import finish, record_of
from reidkit.workbench.pretrained import pretrained_weights, read_safetensors
from reidkit.workbench.runs.evaluation import evaluate
from reidkit.workbench.runs.leaks import refuse_leaks
from reidkit.workbench.runs.run import Run
from reidkit.workbench.speed.acceleration import accelerated_step

QUICK_SAVE_SECONDS = 0.5  # storage this fast gets a checkpoint after every epoch
SAVE_SHARE = 0.05  # on slower storage, checkpoints take at most this share of the time
REPORT_SECONDS = 2  # how often other processes are told of the steps done


@dataclass(frozen=True)
class TrainingOptions:
    """How a job is trained. None of it is in the key."""

    acceleration: str = "auto"
    monitor_every: int | None = None
    needs_gpu: bool = False


def execute(
    job: Job, manner: TrainingOptions, on_step: Callable[[int], None] = lambda _: None, wait: float = -1
) -> None:
    """Trains `job` unless another process has. Raises `filelock.Timeout` if one is still at it after `wait` seconds."""
    with job.folder.lock().acquire(timeout=wait):
        health.check_folder_is_its_own(job)
        if job.folder.state == "done":
            Run.open(job.folder).verified()
            return
        try:
            if manner.needs_gpu:
                require_gpu()
            health.check_unchanged(job)
            with training_on(device := default_device()):
                fit(job, device, manner if job.kind == "run" else TrainingOptions(), on_step)
        except Exception as error:
            with suppress(ReidkitError):  # the disk may be the trouble
                write_text(job.folder.failure, reason(error))
            raise


def fit(job: Job, device: torch.device, manner: TrainingOptions, on_step: Callable[[int], None]) -> None:
    folder, record, parent, taken = job.folder, record_of(job), job.experiment.parent, parents_weights(job)
    trainer = trainer_for(job, device, taken)
    pictures = {*data.picture_digests(job.experiment.data.train), *(parent.pictures if parent else ())}
    if parent:
        record["started_afresh"] = trainer.network.load_state_dict(taken, strict=False).missing_keys
    if parent and manner.monitor_every:
        refuse_leaks(record, pictures, job.experiment.data)
    record["witness"] = job.behaviour.witness
    fixed_attributes = other_attributes(trainer)
    step, speed_ups = accelerated_step(trainer, manner.acceleration, job.experiment)
    past: dict[str, Any] = {"logs": [], "epochs": [], "seconds": 0.0, "resumed_at": []}
    if checkpoint := folder.read_checkpoint():
        restore(trainer, checkpoint.pop("state"), len(checkpoint["logs"]) * job.steps_per_epoch)
        past |= checkpoint | {"resumed_at": [*checkpoint["resumed_at"], len(checkpoint["logs"])]}
    record |= {"hardware": hardware(device), "precision": str(trainer.precision).removeprefix("torch.")}
    sources = {name: text for code in job.code.values() for name, text in code.sources.items()}
    folder.start(record, sources, list(pictures))
    job.store_label()
    folder.log(history_of(trainer, past["logs"]), past["epochs"], afresh=True)
    saved = reported = time.monotonic()
    started, save_cost, rows = saved - past["seconds"], 0.0, []

    for log in trainer.steps(step):
        rows.append(log)
        if len(rows) == job.steps_per_epoch:
            epoch, logs, rows = len(past["logs"]), torch.stack(rows).cpu(), []
            health.check_finite(trainer, epoch, logs)
            health.check_own_state_only(job)
            health.check_resumable(trainer, fixed_attributes)
            past["logs"].append(logs)
            past["seconds"], steps = time.monotonic() - started, history_of(trainer, [logs], epoch)
            summary = {"epoch": epoch, **steps.drop(columns=["step", "epoch"]).astype(float).mean().to_dict()}
            summary |= {
                "collapsed": health.has_collapsed(past["logs"][0][0, -2].item(), steps),
                "seconds": past["seconds"],
            }
            summary |= measurements(trainer, job.experiment, epoch, manner.monitor_every)
            past["epochs"].append(summary)
            folder.log(steps, [summary])
            if trainer.steps_done < job.steps and checkpoint_due(time.monotonic() - saved, save_cost):
                before = time.monotonic()
                folder.write_checkpoint(past | {"state": state_of(trainer)}, trainer.steps_done)
                saved, save_cost = time.monotonic(), time.monotonic() - before
        if time.monotonic() - reported > REPORT_SECONDS:
            folder.note_steps(trainer.steps_done)
            reported = time.monotonic()
        on_step(trainer.steps_done)

    history = history_of(trainer, past["logs"])
    folder.log(history, past["epochs"], afresh=True)  # whole, whatever befell the files meanwhile
    record |= {"seconds": past["seconds"], "resumed_at": past["resumed_at"], "acceleration": speed_ups}
    record["collapsed"] = health.ended_collapsed(history)
    finish(job, record, trainer.model.state_dict())


def score_when_trained(job: Job) -> None:
    """Stores a run's scores on its own set while the images and the GPU are at hand. Slow re-ranking is left out."""
    if job.kind == "run":
        with suppress(Exception):  # the run is sound, and `evaluate` reports whatever stops it from being scored
            evaluate(Run.open(job.folder, job.experiment.vary(rerank=False)))


def checkpoint_due(seconds_since_last: float, last_cost: float) -> bool:
    return last_cost <= QUICK_SAVE_SECONDS or last_cost <= SAVE_SHARE * seconds_since_last


def trainer_for(job: Job, device: torch.device, taken: dict[str, torch.Tensor]) -> Trainer:
    """Its gates are its search's, or else among the weights `taken` from its parent, and stay as they are."""
    experiment, recipe = job.experiment, job.experiment.recipe
    pixels = PixelSource(data.pixels(experiment.data.train, recipe.image_size), device)
    if data.digest(experiment.data.train) != job.settings["images"]:
        raise ReidkitError(f"The images of {experiment.data.label} changed while this run was waiting. Train again.")
    pretrained = pretrained_weights(*initial_weights(experiment), job.settings["recipe"]["weights"])
    searched = Run.open(job.search.folder).weights("network.") if job.search else taken
    gates = {name: value for name, value in searched.items() if name.startswith("gates.") and experiment.gates_option}
    precision = choose_precision(recipe.precision, device)
    return trainer_class(experiment)(experiment, pixels, device, precision, pretrained, gates)


def parents_weights(job: Job) -> dict[str, torch.Tensor]:
    """Those that the job's network starts from."""
    if (parent := job.experiment.parent) is None:
        return {}
    stored = read_safetensors(parent.file, parent.checksum)
    weights = {name.removeprefix("network."): value for name, value in stored.items() if name.startswith("network.")}
    return inherited(job.experiment, parent, weights, len(job.people))


def history_of(trainer: Trainer, logs: list[torch.Tensor], first_epoch: int = 0) -> pd.DataFrame:
    columns = [*trainer.model.objective, "spread", "separation"]
    values = pd.DataFrame(torch.cat(logs).numpy() if logs else [], columns=columns)
    numbers = values.index + first_epoch * trainer.steps_per_epoch
    rates = [trainer.rate(trainer.clock_at(number)) for number in numbers]
    schedule = {"step": numbers + 1, "epoch": numbers // trainer.steps_per_epoch, "rate": rates}
    return pd.concat([pd.DataFrame(schedule), values], axis=1)
