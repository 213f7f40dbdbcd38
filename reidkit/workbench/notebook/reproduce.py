"""`reidkit reproduce`: plan the chosen notebooks, train all their missing runs together, then execute them."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from reidkit.errors import ReidkitError, check_known, reason
from reidkit.workbench.config import outputs_folder
from reidkit.workbench.data.images import grouped
from reidkit.workbench.hardware.device import default_device, hardware
from reidkit.workbench.jobs.dispatch import STORED_ONLY_VARIABLE, Placement, labels_of
from reidkit.workbench.jobs.matching import REUSE_VARIABLE, FinishedRuns, with_searches
from reidkit.workbench.jobs.plan import plan_of

from .book.index import write_index
from .document import Document
from .executing import Collected, collect, execute_notebook, file_execution
from .filing import Record
from .library import PAPERS, folder_of, select


def refuse_unknown(parameters: Mapping[str, Any], paths: Mapping[str, Path]) -> None:
    """Refuses a parameter that none of the notebooks has."""
    known = {"scale", "data"}
    for path in paths.values():
        with contextlib.suppress(ReidkitError):  # a broken notebook is reported when it is collected
            known.update(Document(path).defaults())
    check_known("parameter", *parameters, among=known)


def describe_failures(failures: Mapping[str, str]) -> str:
    """Returns a line for each reason, with the notebooks that failed for it."""
    return "\n".join(f"FAILED {', '.join(names)}: {why}" for why, names in grouped(failures, failures.get).items())


def execute(notebook: Collected, broken_runs: Mapping[str, BaseException], environment: Mapping[str, str]) -> str:
    """Executes a notebook unless one of its runs failed, and returns why it failed, or "" if it did not."""
    for job in with_searches(chain(*notebook.jobs.values())):
        if job.key in broken_runs:
            failure = f"Run {job.key} failed. {reason(broken_runs[job.key])}"
            file_execution(replace(notebook.record, started=time.time(), failure=failure))
            return failure
    return execute_notebook(notebook, environment)


def reproduce(
    parameters: Mapping[str, Any],
    names: Sequence[str],
    dry_run: bool,
    no_wait: bool,
    reuse_other_code: bool,
    **placing: Any,
) -> dict[str, str]:
    """Plans, trains and executes the chosen notebooks. It goes on past those that fail, and returns why each did."""
    if no_wait and not placing["slurm"]:
        raise ReidkitError("--no-wait goes with --slurm.")
    placement = Placement(**placing)
    placement.hide_other_gpus()
    paths = select(names)
    refuse_unknown(parameters, paths)

    # Plan.
    notebooks = {}
    failures = {}
    for name, path in paths.items():
        try:
            notebooks[name] = collect(name, path, parameters, dry_run)
        except Exception as error:
            failures[name] = reason(error)
    if not notebooks:
        return failures
    if all(notebook.ignores_data for notebook in notebooks.values()):
        raise ReidkitError(f"None of the chosen notebooks uses the data given: {parameters.get('data')}.")
    finished = FinishedRuns(reuse_other_code or None)
    print("\n".join(describe_plan(notebooks, finished, every_run=dry_run)), flush=True)
    if dry_run:
        return failures
    if failures:
        print(f"{describe_failures(failures)}\nGoing on with the other notebooks.", flush=True)

    # Train.
    rows = {f"{name}: {label}": row for name, notebook in notebooks.items() for label, row in notebook.jobs.items()}
    missing = finished.to_train(chain(*rows.values()))
    if missing and no_wait:
        queue = placement.submit(missing)
        failures |= {f"run {key}": reason(error) for key, error in queue.failures.items()}
        print(f"Slurm has {len(queue.left)} jobs. No table is made yet: run this command again to pick up the results.")
        return failures
    broken_runs = placement.train(missing, labels_of(rows))

    # Execute.
    environment = {
        REUSE_VARIABLE: str(int(finished.reuse)),
        STORED_ONLY_VARIABLE: str(int(placement.cluster is not None)),
    }
    scale = next(iter(notebooks.values())).record.scale
    for name, why in failures.items():  # these could not even be planned
        file_execution(Record(f"executed/{scale}/unknown/{name}", name, failure=why))
    try:
        for number, (name, notebook) in enumerate(notebooks.items(), 1):
            print(f"[{number}/{len(notebooks)}] {name} ", end="", flush=True)
            started = time.monotonic()
            why = execute(notebook, broken_runs, environment)
            if why:
                failures[name] = why
            print("FAILED" if why else f"{time.monotonic() - started:.0f} s", flush=True)
    finally:
        print(f"Results: {write_index(outputs_folder())}")
    return failures


def totals(plan: pd.DataFrame) -> str:
    """Counts the runs and searches of a plan, and their steps."""
    runs = plan.steps[plan.kind == "run"]
    searches = plan.steps[plan.kind == "search"]
    return f"runs {len(runs)} ({runs.sum():,} steps), searches {len(searches)} ({searches.sum():,} step pairs)"


def describe_plan(notebooks: Mapping[str, Collected], finished: FinishedRuns, every_run: bool) -> Iterator[str]:
    """Yields the lines of the plan. A shared run is listed once, under a paper's table if one needs it."""
    jobs = {}
    groups = {}
    for name in sorted(notebooks, key=lambda n: (folder_of(n) not in PAPERS, folder_of(n) != "start", "/sec" in n)):
        for label, row in notebooks[name].jobs.items():
            jobs[f"{name}: {label}"] = row
            groups[f"{name}: {label}"] = "The papers" if folder_of(name) in PAPERS else f"Added by {folder_of(name)}/"
    plan = plan_of(jobs, finished).drop_duplicates("run")
    left = plan[plan.state != "done"]
    listed = plan if every_run else left
    if not listed.empty:
        yield listed.drop(columns="note").to_string(index=False) + "\n"
    yield from (f"{row.label}: {row.note}" for row in plan.itertuples() if row.note)
    if any(map(finished.other_code, finished.to_train(chain(*jobs.values())))):
        yield "To use the runs that other code made, add --reuse-other-code."
    parts = plan.groupby(plan.label.map(groups), sort=False)
    if len(parts) > 1:
        yield from (f"{group}: {totals(part)}" for group, part in parts)
    yield f"In all: {totals(plan)}"
    if left.empty:
        yield "All are stored: nothing to train."
        return
    if left.minutes.isna().any():
        yield "Runs with NaN minutes failed a trial step here, and are left out of the estimate."
    minutes = left.minutes.sum()
    duration = f"{minutes:.1f} minutes" if minutes < 120 else f"{minutes / 60:,.1f} hours"
    device = hardware(default_device())
    yield f"To train: {len(left)}, in about {duration} on one {device}, and {left.MB.sum() / 1000:.1f} GB of disk."
