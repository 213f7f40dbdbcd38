"""Taking a job from its last checkpoint to a finished run folder."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from reidkit.errors import ReidkitError, reason
from reidkit.presets.gate_search import trainer_class
from reidkit.training.loop import Trainer
from reidkit.training.statistics import STATISTICS
from reidkit.workbench import data
from reidkit.workbench.checkpoints import other_attributes, restore, state_of
from reidkit.workbench.files import write_text
from reidkit.workbench.hardware.cards import require_gpu
from reidkit.workbench.hardware.device import (
    PixelSource,
    choose_precision,
    default_device,
    hardware,
    release_gpu,
    training_on,
)
from reidkit.workbench.identity.fine_tuning import inherited
from reidkit.workbench.identity.key import initial_weights
from reidkit.workbench.pretrained import pretrained_weights, read_safetensors
from reidkit.workbench.runs.evaluation import evaluate
from reidkit.workbench.runs.formats import Record
from reidkit.workbench.runs.leaks import origins, refuse_leaks
from reidkit.workbench.runs.run import Run
from reidkit.workbench.speed.acceleration import SpeedUpError, accelerated, warn_of_slower_step

from . import health
from .job import Job
from .monitoring import measurements
from .recording import finish, record_of

SMALL_CHECKPOINT = 20_000_000  # bytes. One of this size is saved after every epoch.
SAVE_SHARE = 0.05  # larger checkpoints take at most this share of the time
REPORT_SECONDS = 2  # how often other processes are told of the steps done


@dataclass(frozen=True)
class TrainingOptions:
    """How a job is trained. None of it is in the key."""

    acceleration: str = "auto"
    monitor_every: int | None = None
    needs_gpu: bool = False


@dataclass
class TrainingLog:
    """The numbers that a run has logged so far. A checkpoint holds them beside the trainer's state."""

    logs: list[Tensor] = field(default_factory=list)  # for each epoch, (steps, losses + statistics)
    epochs: list[Record] = field(default_factory=list)  # a summary of each
    seconds: float = 0.0
    resumed_at: list[int] = field(default_factory=list)

    @classmethod
    def resumed(cls, checkpoint: Record, trainer: Trainer) -> Self:
        """Reads the log in a checkpoint. Where an earlier version logged no accuracy, it is NaN."""
        width = len(trainer.model.objective) + len(STATISTICS)
        logs = [F.pad(log, (0, width - log.shape[1]), value=torch.nan) for log in checkpoint["logs"]]
        return cls(logs, checkpoint.get("epochs", []), checkpoint["seconds"], [*checkpoint["resumed_at"], len(logs)])

    def history(self, trainer: Trainer, first_epoch: int = 0) -> pd.DataFrame:
        """Returns a row for each step from `first_epoch` on: its number, epoch, rate, losses and statistics."""
        logs = self.logs[first_epoch:]
        values = pd.DataFrame(torch.cat(logs).numpy() if logs else [], columns=[*trainer.model.objective, *STATISTICS])
        numbers = values.index + first_epoch * trainer.steps_per_epoch
        rates = [trainer.rate(trainer.clock_at(number)) for number in numbers]
        schedule = {"step": numbers + 1, "epoch": numbers // trainer.steps_per_epoch, "rate": rates}
        return pd.concat([pd.DataFrame(schedule), values], axis=1)


def execute(
    job: Job, options: TrainingOptions, on_step: Callable[[int], None] = lambda _: None, wait: float = -1
) -> None:
    """Trains `job` unless another process has. Raises `filelock.Timeout` if one is still at it after `wait` seconds."""
    with job.folder.lock().acquire(timeout=wait):
        health.check_folder_is_its_own(job)
        if job.folder.state == "done":
            Run.open(job.folder).verified()
            return
        try:
            if options.needs_gpu:
                require_gpu()
            health.check_unchanged(job)
            device = default_device()
            with training_on(device):
                try:
                    return fit(job, device, options, on_step)
                except SpeedUpError as error:
                    warn_of_slower_step(options.acceleration, error)
                release_gpu(device)
                fit(job, device, replace(options, acceleration="none"), on_step)  # from the last checkpoint
        except Exception as error:
            with suppress(ReidkitError):  # the disk may be the trouble
                write_text(job.folder.failure, reason(error))
            raise


def fit(job: Job, device: torch.device, options: TrainingOptions, on_step: Callable[[int], None]) -> None:
    """Trains a job from its last checkpoint, if it has one, and stores the finished run."""
    folder = job.folder
    checkpoint = folder.read_checkpoint()
    inherited_weights = parents_weights(job)
    build = trainer_builder(job, device, precision_of(job, device, checkpoint), inherited_weights)
    trainer, step, speed_ups = accelerated(build, options.acceleration)
    fixed_attributes = other_attributes(trainer)
    record = start_run(job, trainer, inherited_weights, options)
    log = TrainingLog()
    if checkpoint:
        log = TrainingLog.resumed(checkpoint, trainer)
        restore(trainer, checkpoint.pop("state"), len(log.logs) * job.steps_per_epoch)
    folder.log(log.history(trainer), log.epochs, afresh=True)

    saved = reported = time.monotonic()
    started = saved - log.seconds
    save_cost = 0.0
    rows = []
    for row in trainer.steps(step):
        rows.append(row)  # it stays on the device, so that no step waits for the GPU
        if len(rows) == job.steps_per_epoch:
            log.logs.append(torch.stack(rows).cpu())
            log.seconds = time.monotonic() - started
            rows = []
            # A bad state must not reach a checkpoint.
            health.check_finite(trainer, len(log.logs) - 1, log.logs[-1])
            health.check_own_state_only(job)
            health.check_resumable(trainer, fixed_attributes)
            end_epoch(job, trainer, log, options)
            if trainer.steps_done < job.steps and time.monotonic() - saved >= save_cost / SAVE_SHARE:
                save_cost = save_checkpoint(job, trainer, log)
                saved = time.monotonic()
        if time.monotonic() - reported > REPORT_SECONDS:
            folder.note_steps(trainer.steps_done)
            reported = time.monotonic()
        on_step(trainer.steps_done)

    history = log.history(trainer)
    folder.log(history, log.epochs, afresh=True)  # whole, whatever happened to the files meanwhile
    record |= {"seconds": log.seconds, "resumed_at": log.resumed_at, "acceleration": speed_ups}
    record["collapsed"] = health.ended_collapsed(history)
    finish(job, record, trainer.model.state_dict())


def precision_of(job: Job, device: torch.device, checkpoint: Record | None) -> torch.dtype:
    """Returns the precision in which the run began, or for a new run the recipe's."""
    if checkpoint and job.folder.first_record.exists():
        return getattr(torch, job.folder.read_record()["precision"])
    precision = choose_precision(job.experiment.recipe.precision, device)
    if checkpoint and precision == torch.float16 and not checkpoint["state"]["scaler"]:
        return torch.bfloat16  # format 1 kept no record until the end, and this was its choice on a GPU
    return precision


def parents_weights(job: Job) -> dict[str, Tensor]:
    """Returns the weights that a fine-tuned network starts from."""
    parent = job.experiment.parent
    if parent is None:
        return {}
    stored = read_safetensors(parent.file, parent.checksum)
    weights = {name.removeprefix("network."): value for name, value in stored.items() if name.startswith("network.")}
    return inherited(job.experiment, parent, weights, len(job.people))


def trainer_builder(
    job: Job, device: torch.device, precision: torch.dtype, inherited_weights: dict[str, Tensor]
) -> Callable[[], Trainer]:
    """Loads the images and the first weights, and returns a function that builds a new trainer from them."""
    experiment = job.experiment
    pixels = PixelSource(data.pixels(experiment.data.train, experiment.recipe.image_size), device)
    if data.digest(experiment.data.train) != job.settings["images"]:
        raise ReidkitError(f"The images of {experiment.data.label} changed while this run was waiting. Train again.")
    pretrained = pretrained_weights(*initial_weights(experiment), job.settings["recipe"]["weights"])
    # Saliency gates come from the search, or else from the parent, and stay as they are.
    searched = Run.open(job.search.folder).weights("network.") if job.search else inherited_weights
    gates = {name: value for name, value in searched.items() if name.startswith("gates.") and experiment.gates_option}

    def build() -> Trainer:
        trainer = trainer_class(experiment)(experiment, pixels, device, precision, pretrained, gates)
        if inherited_weights:
            trainer.network.load_state_dict(inherited_weights, strict=False)
        return trainer

    return build


def start_run(job: Job, trainer: Trainer, inherited_weights: dict[str, Tensor], options: TrainingOptions) -> Record:
    """Writes what is known of the run before it trains, and returns that record."""
    experiment = job.experiment
    record = record_of(job)
    record["witness"] = job.behaviour.witness
    record["hardware"] = hardware(trainer.device)
    record["precision"] = str(trainer.precision).removeprefix("torch.")
    pictures = {*data.picture_digests(experiment.data.train), *origins(experiment).pictures}
    if experiment.parent:
        record["started_afresh"] = [name for name in trainer.network.state_dict() if name not in inherited_weights]
    if record["ancestors"] and options.monitor_every and job.kind == "run":
        refuse_leaks(record, pictures, experiment.data)
    sources = {name: text for code in job.code.values() for name, text in code.sources.items()}
    job.folder.start(record, sources, list(pictures))
    job.store_label()
    return record


def end_epoch(job: Job, trainer: Trainer, log: TrainingLog, options: TrainingOptions) -> None:
    """Summarises the epoch that has just ended, and adds it to the run's log files."""
    epoch = len(log.logs) - 1
    steps = log.history(trainer, first_epoch=epoch)
    means = steps.drop(columns=["step", "epoch"]).astype(float).mean().dropna()
    first_spread = log.logs[0][0, len(trainer.model.objective)].item()
    summary = {"epoch": epoch, **means.to_dict()}
    summary |= {"collapsed": health.has_collapsed(first_spread, steps), "seconds": log.seconds}
    summary |= measurements(trainer, epoch, options.monitor_every)
    log.epochs.append(summary)
    job.folder.log(steps, [summary])


def save_checkpoint(job: Job, trainer: Trainer, log: TrainingLog) -> float:
    """Writes a checkpoint, and returns the seconds that it took. A small one counts as free."""
    started = time.monotonic()
    job.folder.write_checkpoint(vars(log) | {"state": state_of(trainer)}, trainer.steps_done)
    is_small = job.folder.checkpoint.stat().st_size < SMALL_CHECKPOINT
    return 0 if is_small else time.monotonic() - started


def score_when_trained(job: Job) -> None:
    """Stores a run's scores on its own set while the images and the GPU are at hand. Slow re-ranking is left out."""
    if job.kind == "run":
        with suppress(Exception):  # the run is sound, and `evaluate` reports whatever stops it from being scored
            testing = job.experiment.testing.changed({"rerank": False})
            evaluate(Run.open(job.folder, replace(job.experiment, testing=testing)))
