"""Time and disk for a job. Speed is measured on this device, once for each shape of step, and remembered."""

import json
import math
import time
from contextlib import suppress
from itertools import islice
from statistics import median

import torch

from reidkit.config import cache_folder
from reidkit.files import digest_of, write_text
from reidkit.presets.gate_search import trainer_class
from reidkit.runs.key import Job
from reidkit.training.device import choose_precision, default_device, hardware, noise_images, training_on

MEASURING_SECONDS = 1
SHAPING_OPTIONS = ("backbone", "last_stride", "placement")
SHAPING_SETTINGS = ("image_size", "people_per_batch", "images_per_person", "precision")


def measure(job: Job, device: torch.device) -> dict[str, float]:
    """Times a few real steps on noise, so it needs neither images nor pretrained weights."""
    recipe = job.experiment.recipe
    noise = noise_images(recipe.image_size, device)
    with training_on(device):
        trainer = trainer_class(job.experiment)(
            job.experiment.vary(epochs=1, steps_per_epoch=10), noise, device, choose_precision(recipe.precision, device)
        )
        times, last = [], time.perf_counter()
        for log in islice(trainer.steps(), 10):
            log.cpu()
            times.append(time.perf_counter() - last)
            last += times[-1]
            if sum(times[1:]) > MEASURING_SECONDS:
                break
        blank = torch.zeros(1, 3, *recipe.image_size, device=device)
        embedding = trainer.network.eval()(blank, blank).embedding[0]
    weights = sum(tensor.nbytes for tensor in trainer.model.state_dict().values())
    return {"step_seconds": median(times[1:]), "weight_bytes": weights, "feature_bytes": embedding.nbytes}


def costs(job: Job) -> dict[str, float]:
    device, network, recipe = default_device(), job.settings["network"], job.settings["recipe"]
    shape = [network["options"].get(name) for name in SHAPING_OPTIONS] + [recipe[name] for name in SHAPING_SETTINGS]
    name = digest_of([hardware(device), torch.__version__, job.kind, network["name"], shape])[:16]
    path = cache_folder() / "estimates" / f"{name}.json"
    with suppress(OSError, ValueError):
        return json.loads(path.read_text(encoding="utf-8"))
    try:
        measured = measure(job, device)
    except Exception:  # training will meet the same fault, and report it under the run's name
        return dict.fromkeys(("step_seconds", "weight_bytes", "feature_bytes"), math.nan)
    finally:
        torch.cuda.empty_cache()
    write_text(path, json.dumps(measured))
    return measured


def seconds_left(job: Job) -> float:
    return costs(job)["step_seconds"] * (
        job.steps - (job.folder.steps_done() if job.folder.state == "resumable" else 0)
    )


def disk_bytes(job: Job) -> float:
    """The finished run's weights and test features."""
    cost, embedded = costs(job), len(job.experiment.data.test) if job.kind == "run" else 0
    return cost["weight_bytes"] + cost["feature_bytes"] * embedded
