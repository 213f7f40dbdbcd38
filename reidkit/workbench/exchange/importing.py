"""A run from a file that the authors' code for AGW, CAJ, DEEN, DNS or PMT saved."""

import hashlib
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from reidkit import presets
from reidkit.errors import ReidkitError, check_known
from reidkit.training.model import Model
from reidkit.training.randomness import CPU
from reidkit.workbench.data import SETS, Dataset, picture_digests
from reidkit.workbench.data.findings import some
from reidkit.workbench.files import digest_of, ignore_in_git
from reidkit.workbench.hardware.device import clean_state
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.jobs.recording import finish, record_of
from reidkit.workbench.runs.formats import KEY_LENGTH, Record
from reidkit.workbench.runs.run import Run
from reidkit.workbench.runs.store import runs_folder, stored_runs

from .released import LAYOUTS, is_unused, released_names

# The largest of the five networks takes about 0.35, or 1 with its optimiser's state.
MAX_GIGABYTES = 2
# The keys under which training scripts put the weights.
WRAPPERS = ("net", "state_dict", "model", "model_state_dict")
# Beside tensors, the files hold scores and an epoch, as NumPy 1 or 2 pickles them.
ALLOWED: list[Any] = [np.ndarray, np.dtype, *(type(np.dtype(code)) for code in "?ilqefd")]
for _core in ("core", "_core"):
    ALLOWED.append((np.empty(0).__reduce__()[0], f"numpy.{_core}.multiarray._reconstruct"))
    ALLOWED.append((np.float64(0).__reduce__()[0], f"numpy.{_core}.multiarray.scalar"))


def import_checkpoint(path: str | Path, method: str, data: Dataset, split: int | None = None) -> Run:
    """Turns a file that the authors' code saved into a finished run of their preset, at paper scale.

    Args:
        path: The checkpoint, of up to 2 GB. No code in it is run.
        method: "agw", "caj", "deen", "dns" or "pmt".
        data: The set that it was trained on. Without that set, pass its generated substitute: the run
            can then search and be scored on other sets.
        split: The split that it was trained on. RegDB needs it, since one split's training
            identities are another's test identities.

    Returns:
        The run. `run.record["checkpoint"]` has the file's checksum and the scores stored in it.
    """
    check_known("method to import", method, among=LAYOUTS)
    if not isinstance(data, Dataset):
        raise ReidkitError(
            f"Expected the set from rk.load_data that the checkpoint was trained on. Found {data!r:.80}."
        )
    if split is not None:
        data = data.with_split(split)
    elif len(data.splits) > 1:
        raise ReidkitError(
            f"Say with split=N, or --split N, which of the {len(data.splits)} splits of {data.name} it was trained on."
        )
    preset = presets.named(method)(replace(data, generated=False), "paper")
    experiment = replace(preset, data=data, splits=(data.split,))
    path = Path(path).expanduser().absolute()
    tensors, checkpoint = read_checkpoint(path)
    people = len(tensors.get("classifier.weight", data.train.people))
    with clean_state(CPU):
        weights = converted(tensors, method, Model(experiment, people), path)
    check_origin(path, people, data)

    trained = Job.of(experiment, runs_folder())
    job = replace(trained, settings=trained.settings | {"imported": checkpoint["sha256"]})
    record = record_of(job) | {"imported": True, "checkpoint": checkpoint, "witness": None, "steps": 0}
    record |= {"experiment": digest_of([trained.repeats, "imported"])[:KEY_LENGTH], "seconds": 0.0, "resumed_at": []}
    record |= {"hardware": "unknown", "precision": "unknown", "acceleration": []}
    pictures = picture_digests(data.train)
    # The set only stands in, so nothing is known of the people but their number.
    if people != len(job.people):
        record |= {"data": data.name, "stand_in": data.label, "training_people": list(range(-people, 0))}
        pictures = []
    check_earlier_imports(record)
    ignore_in_git(runs_folder().parent, "runs")
    with job.folder.lock():
        if job.folder.state != "done":
            job.folder.start(record, job.code["network"].sources, pictures)
            job.folder.log(pd.DataFrame(columns=["step", "epoch", "rate"]), [], afresh=True)
            finish(job, record, weights)
    return Run.open(job.folder, experiment).verified()


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], Record]:
    """Returns the tensors by the authors' names, and what is known of the file.

    No code in it is run.
    """
    try:
        if path.stat().st_size > MAX_GIGABYTES * 10**9:
            raise ReidkitError(f"{path} is larger than {MAX_GIGABYTES} GB, which no checkpoint of these methods is.")
        content = path.read_bytes()
    except OSError as error:
        raise ReidkitError(f"Cannot read the checkpoint {path}: {error.strerror}.") from error
    try:
        with torch.serialization.safe_globals(ALLOWED):
            stored = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        state = next((stored[key] for key in WRAPPERS if key in stored), stored)
        # DataParallel and torch.compile put a prefix before every name.
        tensors = {re.sub(r"^((module|_orig_mod)\.)+", "", name): value.detach() for name, value in state.items()}
        facts: Record = {"name": path.name, "sha256": hashlib.sha256(content).hexdigest()}
        for metric, key in {"R1": "cmc", "mAP": "mAP", "mINP": "mINP"}.items():
            if stored.get(key) is not None:
                facts[metric] = 100 * float(np.ravel(stored[key])[0])
    except Exception as error:  # torch raises many kinds of error on a damaged file
        refused = re.search(r"GLOBAL (\S+)", str(error))
        cause = (
            f"holds a Python object ({refused[1]}) that is unsafe to load"
            if refused
            else "is damaged or has no weights"
        )
        raise ReidkitError(
            f"{path} {cause}. Expected only numbers and a state dict, which may be under {some([*WRAPPERS])}. "
            "Save the state dict alone or, if a download was cut short, fetch it again."
        ) from error
    return tensors, facts


def converted(tensors: dict[str, Tensor], method: str, model: Model, path: Path) -> dict[str, Tensor]:
    """Returns the `model`'s weights.

    The file must have each one, and no others but the known unused copies.
    """
    names = released_names(method, model)
    weights = model.state_dict()
    faults = []
    for key, theirs in names.items():
        # Nothing reads it, and old versions of torch did not save it.
        if key.endswith("num_batches_tracked"):
            continue
        for name, part in zip(theirs, weights[key].chunk(len(theirs)), strict=True):
            if name not in tensors:
                faults.append(f"{name} is missing")
            elif tensors[name].shape != part.shape:
                faults.append(f"{name} has shape {tuple(tensors[name].shape)}, not {tuple(part.shape)}")
            elif not part.copy_(tensors[name]).isfinite().all():
                faults.append(f"{name} is not finite")
    known = set().union(*names.values())
    faults += [f"{name} has no place" for name in tensors if name not in known and not is_unused(method, name)]
    if faults:
        raise ReidkitError(f"{path} is not a checkpoint of {method}: {some(faults, 3, '; ')}. Check the method.")
    return weights


def check_origin(path: Path, people: int, data: Dataset) -> None:
    """Refuses a file whose classifier's size, `people`, or whose path shows that it was not trained on `data`."""
    expected = len(data.train.people)
    if people != expected and data.generated:
        expected = SETS[data.name].counts.get("training people", 0)
    if people != expected:
        raise ReidkitError(
            f"{path} was trained on {people} people, but {data.name} has {expected} training people. Import it with "
            "the set that it was trained on, or that set's generated stand-in. rk.evaluate(data=...) scores others."
        )
    named = re.findall(r"(?i)(?:trial|split)[ _-]?(\d+)", "/".join(path.parts[-3:]))
    if named and len(data.splits) > 1 and int(named[-1]) != data.split:
        raise ReidkitError(
            f"{path} is named for split {named[-1]}, and has seen test people of split {data.split}. "
            f"Import it as split {named[-1]}, or rename it if the name is wrong."
        )


def check_earlier_imports(record: Record) -> None:
    """Refuses a file that a stored run says was trained on another split, or on other people."""
    for run in stored_runs():
        earlier = run.record
        if earlier["settings"].get("imported") != record["settings"]["imported"]:
            continue
        people_are_known = "stand_in" not in earlier | record
        if earlier["split"] != record["split"] or (
            people_are_known and earlier["training_people"] != record["training_people"]
        ):
            raise ReidkitError(
                f"This file is already run {run.key}, trained on {earlier['data']}, split {earlier['split']}, so it "
                f"cannot also be trained on {record['data']}, split {record['split']}. Check the file and the split. "
                f"If the earlier import was wrong, remove it with `reidkit runs remove {run.key}`."
            )
