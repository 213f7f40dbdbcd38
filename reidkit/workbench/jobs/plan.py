"""What `train` would do, before it does it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from reidkit.experiment import Rows
from reidkit.workbench.identity.behaviour import differences
from reidkit.workbench.jobs.estimates import needs
from reidkit.workbench.jobs.job import Job
from reidkit.workbench.jobs.matching import FinishedRuns, jobs_of, with_searches

COLUMNS = ["label", "kind", "data", "split", "seed", "state", "steps", "minutes", "peak GB", "MB", "run", "note"]
DIGITS = {"minutes": 2, "peak GB": 2, "MB": 1}


def note(job: Job, finished: FinishedRuns) -> str:
    if job.folder.state == "done":
        return str(finished.damage(job) or "")
    if job.folder.failure.exists():
        return f"failed last time: {job.folder.failure.read_text(encoding='utf-8'):.200}"
    if others := finished.other_code(job):
        changed = [name for name, code in job.code_digests.items() if others[-1].record["code"].get(name) != code]
        if not changed and others[-1].record["generation"] != job.generation:
            changed = differences(others[-1].record["witness"] or {}, job.behaviour.witness)
        return f"{others[-1].key} has these settings but other code ({', '.join(changed) or 'search'})"
    return ""


def plan_of(jobs: Mapping[str, list[Job]], finished: FinishedRuns) -> pd.DataFrame:
    """A run that several rows share is costed once, so the columns `minutes` and `MB` can be added up."""
    uncosted = {job.key for job in finished.to_train(job for row in jobs.values() for job in row)}
    rows: list[dict[str, Any]] = []
    for label, row in jobs.items():
        for job in with_searches(row):
            damaged = bool(finished.damage(job))
            costed, run = job.key in uncosted, None if damaged else finished.run_for(job)
            if job.kind == "search" and (any(other["run"] == job.key for other in rows) or not (costed or run)):
                continue
            uncosted.discard(job.key)
            experiment, cost = job.experiment, needs(job) if costed else {}
            rows.append(
                {
                    "label": label,
                    "kind": job.kind,
                    "data": experiment.data.label,
                    "split": experiment.data.split,
                    "seed": experiment.recipe.seed,
                    "state": "damaged" if damaged else "done" if run else job.folder.state,
                    "steps": job.steps,
                    **{name: round(cost.get(name, 0.0), digits) for name, digits in DIGITS.items()},
                    "run": run.key if run else job.key,
                    "note": note(job, finished),
                }
            )
    return pd.DataFrame(rows, columns=COLUMNS)


def plan(rows: Rows, *, reuse_other_code: bool | None = None) -> pd.DataFrame:
    """One row for each run and search: done, resumable, missing or damaged, with the time, memory and disk needed."""
    return plan_of(jobs_of(rows), FinishedRuns(reuse_other_code))
