"""All the runs in the outputs folder."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import Timeout

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.config import outputs_folder
from reidkit.workbench.runs.folder import RunFolder
from reidkit.workbench.runs.rows import stored_rows_of
from reidkit.workbench.runs.run import Run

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


def open_run(key: str, network: Callable[..., Any] | None = None, **modules: Callable[..., Any]) -> Run:
    """A run, finished or not, by its key or the start of it. Pass its network and modules if they are your own."""
    folder = find(key)
    if folder.state != "done" and not folder.first_record.exists():
        raise ReidkitError(f"Run {folder.path.name} has nothing to open yet. Train it again, and it will resume.")
    run = Run.open(folder)
    for name in modules.keys() - (pieces := {module["piece"] for module in run.record["settings"].get("modules", [])}):
        raise unknown(f"module of run {run.key}:", name, pieces)
    run = replace(run, own_classes=modules | ({"network": network} if network is not None else {}))
    return run.verified() if run.record["finished"] else run


def finished_run(given: object) -> Run:
    """The one finished model that a run, its key or a row of one run stands for."""
    run = given[0] if isinstance(given, list) and len(given) == 1 else given
    run = open_run(run) if isinstance(run, str) else run
    if not isinstance(run, Run):
        raise ReidkitError(f"Expected one run, such as runs[label][0], or its key. Found {given!r:.120}.")
    if run.record["kind"] != "run":
        raise ReidkitError(f"{run.key} is the saliency search before a run, not a finished model. Choose a run.")
    return run


def stored_rows(*labels: Any, **facts: Any) -> dict[Any, list[Run]]:
    """What `rk.train` returned, from the outputs folder alone: these labels, or all in the order of their first use.

    `facts` choose among the runs, by `method`, `scale`, `trained_on` or `split`.
    """
    for name in facts.keys() - (known := ("method", "scale", "trained_on", "split")):
        raise unknown("fact", name, known)
    found = [
        (*stored, folder) for folder in all_folders() if folder.state == "done" for stored in stored_rows_of(folder)
    ]
    rows: dict[Any, list[Run]] = {}
    for _, label, row, folder in sorted(found, key=lambda stored: stored[0]):
        if label in (labels or [label]) and facts.items() <= vars(row).items():
            rows.setdefault(label, []).append(replace(Run.open(folder), stored_row=row))
    if missing := [label for label in labels if label not in rows]:
        raise unknown(f"row in {runs_folder()}:", missing[0], map(str, stored_rows(**facts)))
    return {label: rows[label] for label in labels or rows}


def stored_runs() -> list[Run]:
    """Every run with a readable record, oldest first and the unfinished last. Their other files are not checked."""
    runs = []
    for folder in all_folders():
        with suppress(ReidkitError):
            runs.append(Run.open(folder))
    return sorted(runs, key=lambda run: run.record["finished"] or "unfinished")


def list_runs() -> pd.DataFrame:
    """One row a run folder. Its state is done, training, resumable, unfinished, damaged or unreadable."""
    readable, rows = {run.folder: run for run in stored_runs()}, []
    for folder in all_folders():
        state = {"done": "unreadable", "missing": "unfinished"}.get(folder.state, folder.state)
        row = {"run": folder.path.name, "state": state, "MB": round(size_of(folder.path) / 1e6, 1)}
        if run := readable.get(folder.path):
            row |= {name: run.record[name] for name in LISTED} | {"state": run.state, "seed": run.seed}
            row["losses"] = "+".join(run.record["settings"]["losses"])
            row["steps_done"] = run.record["steps"] if run.record["finished"] else folder.steps_done()
            try:
                folder.verify(run.record)
                row["labels"] = "; ".join(map(str, run.rows))
            except ReidkitError:
                row["state"] = "damaged"
        rows.append(row)
    columns = ["run", "state", *LISTED[:5], "seed", "losses", LISTED[5], "steps_done", *LISTED[6:], "MB", "labels"]
    return pd.DataFrame(rows, columns=columns).convert_dtypes()


def size_of(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):  # a run in training replaces its files
            total += path.stat().st_size
    return total


def flattened(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        flat |= flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


def diff_runs(first: Run | str, second: Run | str) -> pd.DataFrame:
    """The settings, code, versions and hardware in which two runs differ: one row each, one column a run."""
    runs = [open_run(run) if isinstance(run, str) else run for run in (first, second)]
    fields = ("method", "data", "split", "code", "generation", "search", "versions", "hardware", "precision")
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
