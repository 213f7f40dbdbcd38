"""A run from a file that the authors' code for AGW, CAJ, DEEN, DNS or PMT saved."""

import hashlib
import io
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from reidkit import presets
from reidkit.errors import ReidkitError, unknown
from reidkit.training.model import Model
from reidkit.workbench.data import Dataset, picture_digests
from reidkit.workbench.exchange.released import LAYOUTS, is_unused, released_names
from reidkit.workbench.files import digest_of, ignore_in_git
from reidkit.workbench.hardware.device import clean_state
from reidkit.workbench.identity.behaviour import CPU
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.jobs.recording import finish, record_of
from reidkit.workbench.runs.formats import KEY_LENGTH
from reidkit.workbench.runs.run import Run
from reidkit.workbench.runs.store import runs_folder

ALLOWED: list[Any] = [  # beside tensors, the files hold scores, as NumPy 1 or 2 pickles them
    *(np.ndarray, np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType),
    *(
        (example.__reduce__()[0], f"numpy.{core}.multiarray.{name}")
        for name, example in {"_reconstruct": np.empty(0), "scalar": np.float64(0)}.items()
        for core in ("core", "_core")
    ),
]


def read_checkpoint(path: Path) -> tuple[Mapping[str, Tensor], dict[str, Any]]:
    """The tensors by the authors' names, and what is known of the file. No code in it is run."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ReidkitError(f"Cannot read the checkpoint {path}: {error.strerror}.") from error
    try:
        with torch.serialization.safe_globals(ALLOWED):
            stored = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        tensors = {str(name): value.detach() for name, value in stored.get("net", stored).items()}
        scores = {"R1": stored.get("cmc"), "mAP": stored.get("mAP"), "mINP": stored.get("mINP")}
        facts = {name: 100 * float(np.ravel(value)[0]) for name, value in scores.items() if value is not None}
    except Exception as error:  # torch raises many kinds of error on a damaged file
        raise ReidkitError(
            f"{path} is damaged, or holds more than weights and scores, and so was not loaded. Expected a state dict, "
            "alone or under 'net', as the authors' code saves it. If a download was cut short, fetch it again."
        ) from error
    return tensors, {"name": path.name, "sha256": hashlib.sha256(content).hexdigest()} | facts


def converted(tensors: Mapping[str, Tensor], method: str, model: Model, path: Path) -> dict[str, Tensor]:
    """The `model`'s weights. The file must have each one that is used, and no others but the known idle copies."""
    names, weights = released_names(method, model), model.state_dict()
    faults, known = [], {name for theirs in names.values() for name in theirs}
    for key, theirs in names.items():
        if key.endswith("num_batches_tracked"):  # nothing reads it, and old versions of torch did not save it
            continue
        for name, part in zip(theirs, weights[key].chunk(len(theirs)), strict=True):
            if name not in tensors:
                faults.append(f"{name} is missing")
            elif tensors[name].shape != part.shape:
                faults.append(f"{name} has shape {tuple(tensors[name].shape)}, not {tuple(part.shape)}")
            elif not part.copy_(tensors[name]).isfinite().all():
                faults.append(f"{name} is not finite")
    faults += [f"{name} has no place" for name in tensors if name not in known and not is_unused(method, name)]
    if faults:
        more = f", and {len(faults) - 3} more faults" * (len(faults) > 3)
        raise ReidkitError(
            f"{path} is not a checkpoint of {method} for this set: {'; '.join(faults[:3])}{more}. Check the method."
        )
    return weights


def people_of(tensors: Mapping[str, Tensor], data: Dataset, path: Path) -> int:
    """How many people the file was trained on. Its classifier and its name must agree with `data`."""
    people = len(data.train.people)
    found = len(tensors["classifier.weight"]) if "classifier.weight" in tensors else people
    if found != people and not data.generated:
        raise ReidkitError(
            f"{path} was trained on {found} people, but {data.label} has {people} training people. Import it with the "
            "set that it was trained on, or that set's generated stand-in, and score others with rk.evaluate(data=...)."
        )
    if (trial := re.search(r"trial_?(\d+)", path.name)) and len(data.splits) > 1 and int(trial[1]) != data.split:
        raise ReidkitError(
            f"{path.name} is named for split {trial[1]}, and has seen test people of split {data.split}. "
            f"Import it as split {trial[1]}."
        )
    return found


def import_checkpoint(path: str | Path, method: str, data: Dataset, split: int | None = None) -> Run:
    """The authors' file as a finished run of the preset `method` at paper scale. `data` is what it was trained on.

    Without that set, pass its generated stand-in. The run can then search and be scored on other sets.
    A set of several splits needs `split`, since one split's training people are another's test people.
    """
    if method not in LAYOUTS:
        raise unknown("method to import", method, LAYOUTS)
    if not isinstance(data, Dataset):
        raise ReidkitError(
            f"Expected the set from rk.load_data that the checkpoint was trained on. Found {data!r:.80}."
        )
    if split is None and len(data.splits) > 1:
        raise ReidkitError(
            f"Say with split=N, or --split N, which of the {len(data.splits)} splits of {data.name} it was trained on."
        )
    data = data if split is None else data.with_split(split)
    preset = presets.named(method)(replace(data, generated=False), "paper")
    experiment, path = replace(preset, data=data, splits=(data.split,)), Path(path).expanduser()
    tensors, checkpoint = read_checkpoint(path)
    people = people_of(tensors, data, path)
    with clean_state(CPU):
        weights = converted(tensors, method, Model(experiment, people), path)
    trained = Job.of(experiment, runs_folder())
    job = replace(trained, settings=trained.settings | {"imported": checkpoint["sha256"]})
    record = record_of(job) | {"imported": True, "checkpoint": checkpoint, "witness": None, "steps": 0}
    record |= {"experiment": digest_of([trained.repeats, "imported"])[:KEY_LENGTH], "seconds": 0.0, "resumed_at": []}
    record |= {"hardware": "unknown", "precision": "unknown", "acceleration": []}
    pictures = picture_digests(data.train)
    if people != len(job.people):  # the set only stands in, so nothing is known of the people but their number
        record |= {"data": data.name, "stand_in": data.label, "training_people": list(range(-people, 0))}
        pictures = []
    ignore_in_git(runs_folder().parent, "runs")
    with job.folder.lock():
        if job.folder.state != "done":
            job.folder.start(record, job.code["network"].sources, pictures)
            job.folder.log(pd.DataFrame(columns=["step", "epoch", "rate"]), [], afresh=True)
            finish(job, record, weights)
    return Run.open(job.folder, experiment).verified()
