"""All the runs in the outputs folder."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import Timeout

from reidkit.config import outputs_folder
from reidkit.errors import ReidkitError
from reidkit.runs.folder import RunFolder
from reidkit.runs.run import Run

LISTED = ("kind", "method", "data", "split", "scale", "switches", "steps", "collapsed", "finished")


def runs_folder() -> Path:
    return outputs_folder() / "runs"


def all_folders() -> list[RunFolder]:
    return [RunFolder(path) for path in sorted(runs_folder().glob("[0-9a-f]*")) if path.is_dir()]


def find(key: str) -> RunFolder:
    matches = [folder for folder in all_folders() if key and folder.path.name.startswith(key)]
    if len(matches) != 1:
        found = f"{len(matches)} runs" if matches else "No run"
        raise ReidkitError(f"{found} in {runs_folder()} with a key that starts {key!r}. See `reidkit runs list`.")
    return matches[0]


def open_run(key: str) -> Run:
    """A finished run, by its key or the start of it."""
    folder = find(key)
    if folder.state != "done":
        raise ReidkitError(f"Run {folder.path.name} is not finished. Train it again, and it will resume.")
    return Run.open(folder)


def finished_runs() -> list[Run]:
    """Every readable finished run, oldest first."""
    runs = []
    for folder in all_folders():
        with suppress(ReidkitError):
            runs.append(Run.open(folder))
    return sorted(runs, key=lambda run: run.record["finished"])


def list_runs() -> pd.DataFrame:
    """One row a run folder. Unfinished and unreadable ones have only a key, a state and a size."""
    finished, rows = {run.folder: run for run in finished_runs()}, []
    for folder in all_folders():
        megabytes = sum(path.stat().st_size for path in folder.path.rglob("*") if path.is_file()) / 1e6
        state = {"done": "unreadable", "missing": "unfinished"}.get(folder.state, folder.state)
        row = {"run": folder.path.name, "state": state, "MB": round(megabytes, 1)}
        if run := finished.get(folder.path):
            row |= {name: run.record[name] for name in LISTED}
            row |= {"state": "done", "seed": run.seed, "losses": "+".join(run.record["settings"]["losses"])}
        rows.append(row)
    return pd.DataFrame(
        rows, columns=["run", "state", *LISTED[:5], "seed", "losses", *LISTED[5:], "MB"]
    ).convert_dtypes()


def flattened(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        flat |= flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


def diff_runs(first: Run | str, second: Run | str) -> pd.DataFrame:
    """The settings, code, versions and hardware in which two runs differ: one row each, one column a run."""
    runs = [open_run(run) if isinstance(run, str) else run for run in (first, second)]
    fields = ("method", "data", "split", "code", "search", "versions", "hardware", "precision")
    left, right = (flattened(run.record["settings"] | {name: run.record[name] for name in fields}) for run in runs)
    for name in runs[0].sources.keys() & runs[1].sources.keys():
        left[f"source.{name}"], right[f"source.{name}"] = (run.sources[name] for run in runs)
    rows = {name: (left.get(name), right.get(name)) for name in left | right if left.get(name) != right.get(name)}
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=[run.key for run in runs], dtype=object)


def remove_run(key: str) -> str:
    """Deletes one run for good, unless it is being trained, and returns its full key."""
    folder = find(key)
    try:
        with folder.lock().acquire(timeout=0):
            folder.record.unlink(missing_ok=True)  # first, so that a half-removed run never counts as done
            shutil.rmtree(folder.path)
    except Timeout:
        raise ReidkitError(f"Run {folder.path.name} is being trained. Stop that first.") from None
    return folder.path.name
