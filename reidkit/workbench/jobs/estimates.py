"""Time, memory and disk for a job. They are measured on this device, once for each kind of step, and remembered."""

import json
import math
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch

from reidkit import __version__
from reidkit.experiment import Experiment, Recipe
from reidkit.presets.gate_search import trainer_class
from reidkit.workbench.config import cache_folder
from reidkit.workbench.files import digest_of, write_text
from reidkit.workbench.hardware.device import (
    choose_precision,
    default_device,
    hardware,
    noise_images,
    release_gpu,
    training_on,
)
from reidkit.workbench.hardware.meter import Meter, seconds_each
from reidkit.workbench.identity.key import described, keyed_parts
from reidkit.workbench.speed.acceleration import accelerated
from reidkit.workbench.speed.winograd import kernel_shapes

from .job import Job

Costs = dict[str, float]
COSTS = ("step_seconds", "peak_bytes", "weight_bytes", "feature_bytes")
MOST_CPU_PIXELS = 8 * 288 * 144  # a CPU is timed on a part of any larger batch
FREE_SETTINGS = {  # a step costs the same whatever they are
    *("seed", "weights", "padding", "with_replacement", "epochs", "steps_per_epoch", "rate", "backbone_rate"),
    *("warmup_epochs", "decay_epochs", "momentum", "weight_decay", "loss_scale", "rate_shares"),
}


def batch_size(recipe: Recipe) -> int:
    """Returns the number of images in a step."""
    return (recipe.visible_views + 1) * recipe.people_per_batch * recipe.images_per_person


def measure(experiment: Experiment, device: torch.device, share: float = 1.0) -> Costs:
    """Takes a few real steps on one batch of noise, which is the `share` of the batch whose costs are wanted."""
    recipe = experiment.recipe
    on_gpu = device.type == "cuda"
    reserved_before = torch.cuda.memory_reserved(device) if on_gpu else 0
    brief = replace(experiment, recipe=recipe.changed({"steps_per_epoch": 1, "epochs": 10}))
    precision = choose_precision(recipe.precision, device)
    build = partial(trainer_class(experiment), brief, noise_images(recipe.image_size, device), device, precision)
    with training_on(device), warnings.catch_warnings(action="ignore"):  # training itself warns
        trainer, step, _ = accelerated(build, "auto")
        trainer.begin(9)  # a component that follows progress does the most at the end
        batch = next(trainer.batches(0))
        weight_bytes = sum(tensor.nbytes for tensor in trainer.model.state_dict().values())
        if on_gpu:
            seconds_each(partial(step, batch), device, 2)
            seconds = seconds_each(partial(step, batch), device, 20, enough_seconds=1)
            peak = max(torch.cuda.memory_reserved(device) - reserved_before, 3 * weight_bytes)
        else:
            shapes: list[tuple[int, ...]] = [weight.shape for weight in trainer.model.parameters()]
            same_for_any_batch = dict.fromkeys(kernel_shapes(shapes), share) | dict.fromkeys(shapes, 0)
            with Meter(same_for_any_batch) as meter:
                step(batch)
            seconds = seconds_each(partial(step, batch), device, 3, enough_seconds=0.2)
            copies = 4 if experiment.optimiser else 3  # the weights, their gradients, and Adam's moments or SGD's
            peak = copies * weight_bytes + int(meter.peak_bytes / share)
        blank = torch.zeros(1, 3, *recipe.image_size, device=device)
        with torch.no_grad():
            embedding = trainer.network.eval()(blank, blank).embedding[0]
    return dict(zip(COSTS, (seconds / share, peak, weight_bytes, embedding.nbytes), strict=True))


def estimate(experiment: Experiment, device: torch.device) -> Costs:
    """Returns a step's costs. On a CPU they grow with the batch size, so a large batch is measured in part."""
    recipe = experiment.recipe
    try:
        if device.type == "cpu" and batch_size(recipe) * math.prod(recipe.image_size) > MOST_CPU_PIXELS:
            small = recipe.changed({"people_per_batch": 2, "images_per_person": 1})
            with suppress(Exception):  # own code may count on the batch's shape
                return measure(replace(experiment, recipe=small), device, batch_size(small) / batch_size(recipe))
        return measure(experiment, device)
    finally:
        release_gpu(device)


def kind_of_step(job: Job) -> object:
    """Returns all that can change a step's cost. Real-valued options of packaged components, such as τ, cannot."""
    parts = []
    for name, part in keyed_parts(job.experiment).items():
        if not (name == "schedule" or name.startswith("weight of ")):
            options = {n: v for n, v in described(part)["options"].items() if not isinstance(v, float)}
            code = job.code[name].digest
            parts.append([name, code, options if part.is_packaged else described(part)])
    recipe = {name: value for name, value in job.settings["recipe"].items() if name not in FREE_SETTINGS}
    places = [insertion.after for insertion in job.experiment.modules.values()]
    return [job.kind, job.code["loop"].digest, parts, places, recipe, len(job.people)]


def costs(job: Job) -> Costs:
    """Returns the remembered costs of the job's kind of step, or measures them."""
    device = default_device()
    name = digest_of([hardware(device), torch.__version__, __version__, kind_of_step(job)])[:16]
    path = cache_folder() / "estimates" / f"{name}.json"
    with suppress(OSError, ValueError):
        return json.loads(path.read_text(encoding="utf-8"))
    try:
        measured = estimate(job.experiment, device)
    except Exception:  # training will meet the same fault, and report it under the run's name
        return dict.fromkeys(COSTS, math.nan)
    write_text(path, json.dumps(measured))
    return measured


def needs(job: Job) -> dict[str, float]:
    """Returns the minutes still to train, a step's peak memory, and the disk for the weights and test features."""
    cost = costs(job)
    embedded = len(job.experiment.data.test) if job.kind == "run" else 0
    steps = job.steps - (job.folder.steps_done() if job.folder.state == "resumable" else 0)
    return {
        "minutes": cost["step_seconds"] * steps / 60,
        "peak GB": cost.get("peak_bytes", math.nan) / 1e9,
        "MB": (cost["weight_bytes"] + cost["feature_bytes"] * embedded) / 1e6,
    }
