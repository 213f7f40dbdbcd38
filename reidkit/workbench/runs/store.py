"""Finding, listing, comparing and removing the runs in the outputs folder."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import Timeout

from reidkit.errors import ReidkitError, check_known, unknown
from reidkit.workbench.config import outputs_folder

from .folder import RunFolder
from .formats import Record
from .rows import Row, row_file, row_notes
from .run import Run

Runs = Run | str | Sequence[Run | str] | Mapping[Any, Run | str | Sequence[Run | str]]
FACTS = ("method", "scale", "trained_on", "split")
LISTED = "run state kind method data split scale seed losses switches steps_done steps collapsed finished MB labels"


def runs_folder() -> Path:
    """Returns the folder that holds a folder for each run."""
    return outputs_folder() / "runs"


def all_folders(pattern: str = "[0-9a-f]*") -> list[RunFolder]:
    """Lists the run folders whose names match."""
    return [RunFolder(path) for path in sorted(runs_folder().glob(f"{pattern}/"))]


def find(key: str) -> RunFolder:
    """Finds the one folder whose name starts with `key`."""
    matches = all_folders(f"{key}*") if isinstance(key, str) and key.isalnum() else []
    if len(matches) != 1:
        found = f"{len(matches)} runs" if matches else "No run"
        raise ReidkitError(f"{found} in {runs_folder()} with a key that starts {key!r}. See `reidkit runs list`.")
    return matches[0]


def open_run(key: str, network: Callable[..., Any] | None = None, **modules: Callable[..., Any]) -> Run:
    """Opens a stored run, finished or not. Each of its files is checked when it is used.

    Args:
        key: The run's key, or the start of it.
        network: The class of the run's network, if it is your own. No code is run from a run's folder.
        **modules: The classes of your own modules, by the names that they had in `with_module`.

    Returns:
        The run. Its stored scores and its history need no classes and no weights.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        key = rk.train({"AGW": rk.presets.agw(data, "smoke")})["AGW"][0].key
        print(rk.open_run(key).history)
    """
    folder = find(key)
    if folder.state != "done" and not folder.first_record.exists():
        raise ReidkitError(f"Run {folder.path.name} has nothing to open yet. Train it again, and it will resume.")
    run = Run.open(folder)
    known = [module["piece"] for module in run.record["settings"].get("modules", [])]
    check_known(f"module of run {run.key}:", *modules, among=known)
    if network is not None:
        modules["network"] = network
    return replace(run, own_classes=modules)


def given_runs(runs: object) -> list[tuple[Any, Run]]:
    """Accepts a run, a key, a list of them, or a dict from labels to any of these.

    Returns:
        Each run with its label in the dict, or with None.
    """
    pairs: list[tuple[Any, Any]] = []
    for label, row in runs.items() if isinstance(runs, Mapping) else [(None, runs)]:
        for run in row if isinstance(row, list | tuple) else [row]:
            pairs.append((label, open_run(run) if isinstance(run, str) else run))
    if not pairs or not all(isinstance(run, Run) for _, run in pairs):
        raise ReidkitError(f"Expected the runs that rk.train or rk.open_run returns, or keys. Found {runs!r:.120}.")
    return pairs


def finished_run(given: object) -> Run:
    """Returns the one model that `given` stands for. It may have any of the forms that `given_runs` accepts."""
    (_, run), *others = given_runs(given)
    if others:
        raise ReidkitError(f"Expected one run, such as runs[label][0], or its key. Found {given!r:.120}.")
    if run.record["kind"] != "run":
        raise ReidkitError(f"{run.key} is the saliency search before a run, not a finished model. Choose a run.")
    return run


def stored_rows(*labels: Any, **facts: Any) -> dict[Any, list[Run]]:
    """Finds what `rk.train` last returned under each label, from the outputs folder alone.

    Each scale and training set has its own last use of a label. Other seeds or splits of the same experiment, which
    were trained separately or on another machine, are added.

    Args:
        *labels: The rows to find. By default all are found, in the order of their first use.
        **facts: Chooses among the runs, by `method`, `scale`, `trained_on` or `split`.

    Returns:
        A list of runs for each label, which `rk.evaluate` and the plots accept.

    Example:
        rk.train({"AGW": rk.presets.agw(rk.load_data("sysu", scale="smoke"), "smoke")})
        print(rk.evaluate(rk.runs.stored_rows("AGW", scale="smoke")))
    """
    check_known("fact", *facts, among=FACTS)
    notes: list[Record] = []
    for folder in all_folders():
        if folder.state == "done":
            wanted = [row_file(folder, label) for label in labels]
            notes += map(folder.read_note, filter(Path.exists, wanted)) if labels else row_notes(folder)
    runs_left = Counter((note["label"], note.setdefault("call", note["time"])) for note in notes)

    uses = defaultdict(list)
    for note in sorted(notes, key=lambda note: note["time"]):
        row = Row(**note["row"])
        if facts.items() <= vars(row).items():
            run = replace(Run.open(RunFolder(runs_folder() / note["run"])), stored_row=row)
            uses[note["label"], row.scale, row.trained_on].append((note, run, (run.record["experiment"], row.testing)))

    rows: dict[Any, list[Run]] = {}
    for (label, *_), found in uses.items():
        last_call = max(note["call"] for note, *_ in found)
        experiments = [experiment for note, _, experiment in found if note["call"] == last_call]
        for note, run, experiment in found:
            # An earlier call is superseded as a whole once a later one has returned any of its runs.
            is_whole = runs_left[label, note["call"]] >= note.get("runs", 1)
            if note["call"] == last_call or (is_whole and experiment in experiments):
                rows.setdefault(label, []).append(run)
    for label in labels:
        if label not in rows:
            raise unknown(f"row in {runs_folder()}:", label, map(str, stored_rows(**facts)))
    return {label: rows[label] for label in labels or rows}


def stored_runs() -> list[Run]:
    """Lists every run with a readable record, oldest first and the unfinished last."""
    runs = []
    for folder in all_folders():
        with suppress(ReidkitError):
            runs.append(Run.open(folder))
    return sorted(runs, key=lambda run: run.record["finished"] or "unfinished")


def list_runs() -> pd.DataFrame:
    """Lists the stored runs, without reading their weights.

    Returns:
        A row for each run folder. Its `state` is "done", "training", "resumable", "unfinished", "damaged",
        "unreadable", or "scores only" for a finished run that was copied without its weights.

    Example:
        print(rk.list_runs())
    """
    rows = []
    for folder in all_folders():
        state = {"done": "unreadable", "missing": "unfinished"}.get(folder.state, folder.state)
        row = {"run": folder.path.name, "state": state, "MB": round(size_of(folder.path) / 1e6, 1)}
        rows.append(row)
        with suppress(ReidkitError):  # the row then keeps the state that it has reached
            run = Run.open(folder)
            record = run.record
            row |= record | {"state": "damaged", "seed": run.seed, "losses": "+".join(record["settings"]["losses"])}
            row["steps_done"] = record["steps"] if record["finished"] else folder.steps_done()
            row["labels"] = "; ".join(map(str, run.rows))
            if record["finished"] and not folder.weights.exists():
                row["state"] = "scores only"
            else:
                folder.verify(record)
                row["state"] = run.state
    return pd.DataFrame(rows, columns=LISTED.split()).convert_dtypes()


def size_of(folder: Path) -> int:
    """Counts the bytes in a folder."""
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):  # a run in training replaces its files
            total += path.stat().st_size
    return total


def diff_runs(first: Run | str, second: Run | str) -> pd.DataFrame:
    """Shows the settings, code, versions and hardware in which two runs differ.

    Args:
        first: A run or its key.
        second: Another.

    Returns:
        A row for each difference, and a column for each run.
    """
    runs = [run for _, run in given_runs([first, second])]
    fields = ("method", "data", "split", "code", "generation", "search", "versions", "hardware", "precision")
    shared = runs[0].sources.keys() & runs[1].sources.keys()

    def flattened(run: Run) -> Record:
        """Gives each nested value a dotted name."""
        facts = run.record["settings"] | {name: run.record[name] for name in fields}
        facts["source"] = {name: text for name, text in run.sources.items() if name in shared}
        return pd.json_normalize(facts).to_dict("records")[0]

    left, right = map(flattened, runs)
    rows = {name: (left.get(name), right.get(name)) for name in left | right if left.get(name) != right.get(name)}
    return pd.DataFrame(rows.values(), index=list(rows), columns=[run.key for run in runs], dtype=object)


def remove_run(key: str) -> str:
    """Deletes one run for good, unless it is being trained.

    Args:
        key: The run's key, or the start of it.

    Returns:
        Its full key.
    """
    folder = find(key)
    try:
        with folder.lock().acquire(timeout=0):
            folder.record.unlink(missing_ok=True)  # first, so that a half-removed run never counts as done
            shutil.rmtree(folder.path)
    except Timeout:
        raise ReidkitError(f"Run {folder.path.name} is being trained. Stop that first.") from None
    return folder.path.name
