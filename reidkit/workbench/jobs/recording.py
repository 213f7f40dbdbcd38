"""What a run's record says of it, before training and after."""

import inspect
import platform
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np
import torch

from reidkit import __version__
from reidkit.experiment import Part, Testing
from reidkit.experiment.variant import GENERAL
from reidkit.workbench.identity.behaviour import embedding_witness
from reidkit.workbench.runs.formats import Record, values_of
from reidkit.workbench.runs.leaks import origins
from reidkit.workbench.runs.rebuilding import with_weights

from .job import Job


def home_of(part: Part) -> str:
    """Names the module that defines a component's class. An instance or a function has none."""
    return part.maker.__module__ if inspect.isclass(part.maker) else ""


def record_of(job: Job) -> Record:
    """Records what is known before training."""
    experiment = job.experiment
    dataset = experiment.data
    usual = experiment.preset[GENERAL]["options"] if experiment.preset else {}
    testing = {name: usual[name] for name in Testing.model_fields if name in usual}
    as_tested = replace(experiment, testing=experiment.testing.changed(testing))
    libraries = {name: version(name) for name in ("torch", "torchvision", "numpy", "pillow")}
    return {
        "key": job.key,
        "kind": job.kind,
        "method": experiment.method,
        "scale": experiment.scale,
        "data": dataset.label,
        "split": dataset.split,
        "population": dataset.population,
        "training_people": job.people,
        "modalities": ["infrared" if infrared else "visible" for infrared in np.unique(dataset.train.infrared)],
        "simulated_infrared": dataset.train.simulated,
        "settings_key": job.settings_key,
        "settings": job.settings,
        "values": values_of(as_tested.description),
        "changes": as_tested.changes,
        "switches": as_tested.switches,
        "testing": testing,
        "code": job.keyed_code,
        "cameras": job.cameras,
        "held": job.held,
        "family": job.family,
        "generation": job.generation,
        "experiment": job.repeats,
        "network_module": home_of(experiment.network),
        "module_homes": {name: home_of(insertion.module) for name, insertion in experiment.modules.items()},
        "search": job.search_key,
        "ancestors": origins(experiment).lineage,
        "steps": job.steps,
        "versions": {"reidkit": __version__, "python": platform.python_version()} | libraries,
        "imported": False,
        "collapsed": False,
        "finished": None,
    }


def finish(job: Job, record: Record, weights: dict[str, torch.Tensor]) -> None:
    """Stores the weights, with the features that a network built afresh from them gives for two made-up images."""
    of_network = {name.removeprefix("network."): v.cpu() for name, v in weights.items() if name.startswith("network.")}
    network = with_weights(job.experiment.network, job.experiment.modules, record, of_network)
    witness = embedding_witness(network, job.experiment.recipe.image_size)
    finished = datetime.now(UTC).isoformat(timespec="seconds")
    job.folder.finish(record | {"embedding_witness": witness, "finished": finished}, weights)
