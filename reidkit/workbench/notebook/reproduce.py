"""`reidkit reproduce`: plan the chosen notebooks, train all their missing runs together, then execute them."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reidkit.errors import ReidkitError, reason, unknown
from reidkit.workbench.config import outputs_folder
from reidkit.workbench.jobs.dispatch import STORED_ONLY_VARIABLE, Placement, labels_of
from reidkit.workbench.jobs.matching import REUSE_VARIABLE, FinishedRuns
from reidkit.workbench.notebook.book.index import write_index
from reidkit.workbench.notebook.book.pages import link_pages
from reidkit.workbench.notebook.collecting import Collected, collect, defaults
from reidkit.workbench.notebook.executing import execute_notebook, file_execution
from reidkit.workbench.notebook.filing import Record
from reidkit.workbench.notebook.library import select
from reidkit.workbench.notebook.summary import describe_plan


def refuse_unknown(parameters: Mapping[str, Any], paths: Mapping[str, Path]) -> None:
    """A parameter goes to the notebooks that have it. One that none of them has is a mistake."""
    known = {"scale", "data"}
    for path in paths.values():
        with contextlib.suppress(ValueError):  # a broken notebook is reported when it is collected
            known |= defaults(path).keys()
    for name in parameters.keys() - known:
        raise unknown("parameter", name, known)


def collect_all(
    paths: Mapping[str, Path], parameters: Mapping[str, Any], dry_run: bool
) -> tuple[dict[str, Collected], dict[str, str]]:
    notebooks, failures = {}, {}
    for name, path in paths.items():
        try:
            notebooks[name] = collect(name, path, parameters, dry_run)
        except Exception as error:
            failures[name] = reason(error)
    return notebooks, failures


def describe_failures(failures: Mapping[str, str]) -> str:
    names = {why: [name for name in failures if failures[name] == why] for why in failures.values()}
    return "\n".join(f"FAILED {', '.join(group)}: {why}" for why, group in names.items())


def execute_all(
    notebooks: Mapping[str, Collected], broken_runs: Mapping[str, BaseException], environment: Mapping[str, str]
) -> dict[str, str]:
    failures = {}
    for number, (name, notebook) in enumerate(notebooks.items(), 1):
        print(f"[{number}/{len(notebooks)}] {name} ", end="", flush=True)
        started, needed = (
            time.monotonic(),
            [j for row in notebook.jobs.values() for job in row for j in (job.search, job)],
        )
        if broken := next((job.key for job in needed if job and job.key in broken_runs), None):
            failures[name] = f"Run {broken} failed. {reason(broken_runs[broken])}"
            file_execution(replace(notebook.record, started=time.time(), failure=failures[name]))
        elif why := execute_notebook(notebook, environment):
            failures[name] = why
        print("FAILED" if name in failures else f"{time.monotonic() - started:.0f} s", flush=True)
    return failures


def reproduce(
    names: Sequence[str],
    parameters: Mapping[str, Any],
    placement: Placement,
    dry_run: bool = False,
    wait: bool = True,
    reuse_other_code: bool = False,
) -> dict[str, str]:
    """Goes on past a notebook that fails, and returns why each one did."""
    paths = select(names)
    refuse_unknown(parameters, paths)
    notebooks, failures = collect_all(paths, parameters, dry_run)
    if not notebooks:
        return failures
    if all(notebook.ignores_data for notebook in notebooks.values()):
        raise ReidkitError(f"None of the chosen notebooks uses the data given: {parameters.get('data')}.")
    finished = FinishedRuns(reuse_other_code or None)
    print(describe_plan(notebooks, finished, every_run=dry_run), flush=True)
    if dry_run:
        return failures
    if failures:
        print(f"{describe_failures(failures)}\nGoing on with the other notebooks.", flush=True)
    rows = {f"{name}: {label}": row for name, notebook in notebooks.items() for label, row in notebook.jobs.items()}
    missing = finished.to_train(job for row in rows.values() for job in row)
    if missing and not wait:
        placement.submit(missing)
        print(f"Slurm has {len(missing)} jobs. No table is made yet: run this command again to pick up the results.")
        return failures
    broken_runs = placement.train(missing, labels_of(rows))
    for_kernels = {
        REUSE_VARIABLE: str(int(finished.reuse)),
        STORED_ONLY_VARIABLE: str(int(placement.cluster is not None)),
    }
    scale = next(iter(notebooks.values())).record.scale
    for name, why in failures.items():  # these could not even be planned
        file_execution(Record(f"executed/{scale}/unknown/{name}", name, failure=why))
    try:
        failures |= execute_all(notebooks, broken_runs, for_kernels)
    finally:
        link_pages(outputs_folder())
        print(f"Results: {write_index(outputs_folder())}")
    return failures
