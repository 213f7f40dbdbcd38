"""What `train` would do, before it does it."""

from collections.abc import Mapping
from itertools import chain

import pandas as pd

from reidkit.experiment import Rows
from reidkit.workbench.identity.behaviour import differences

from .estimates import needs
from .job import Job
from .matching import FinishedRuns, jobs_of, with_searches

COLUMNS = ["label", "kind", "data", "split", "seed", "state", "steps", "minutes", "peak GB", "MB", "run", "note"]
DIGITS = {"minutes": 2, "peak GB": 2, "MB": 1}


def note(job: Job, finished: FinishedRuns) -> str:
    """Says why a job's run is damaged, why it failed last time, or which stored run has only other code."""
    if job.folder.state == "done":
        return str(finished.damage(job) or "")
    if job.folder.failure.exists():
        return f"failed last time: {job.folder.failure.read_text(encoding='utf-8'):.200}"
    others = finished.other_code(job)
    if not others:
        return ""
    record = others[-1].record
    changed = [name for name, digest in job.keyed_code.items() if record["code"].get(name) != digest]
    changed = changed or differences(record["witness"] or {}, job.behaviour.witness) or ["search"]
    return f"{record['key']} has these settings but other code ({', '.join(changed)})"


def plan_of(jobs: Mapping[str, list[Job]], finished: FinishedRuns) -> pd.DataFrame:
    """Makes the plan of some jobs. A run that several rows share is costed once, so the costs can be added up."""
    uncosted = {job.key for job in finished.to_train(chain(*jobs.values()))}
    listed = set()
    rows = []
    for label, row in jobs.items():
        for job in with_searches(row):
            damage = finished.damage(job)
            run = None if damage else finished.run_for(job)
            if job.kind == "search" and (job.key in listed or not (run or job.key in uncosted)):
                continue
            cost = needs(job) if job.key in uncosted else {}
            uncosted.discard(job.key)
            listed.add(job.key)
            state = "done" if run else job.folder.state
            rows.append(
                [
                    label,
                    job.kind,
                    job.experiment.data.label,
                    job.experiment.data.split,
                    job.experiment.recipe.seed,
                    "damaged" if damage else state,
                    job.steps,
                    *(round(cost.get(name, 0.0), digits) for name, digits in DIGITS.items()),
                    (run or job).key,
                    note(job, finished),
                ]
            )
    return pd.DataFrame(rows, columns=COLUMNS)


def plan(rows: Rows, *, reuse_other_code: bool | None = None) -> pd.DataFrame:
    """Shows what `rk.train` would do, and what that would cost on this machine.

    Args:
        rows: An experiment, or a dict from labels to an experiment or a list of them.
        reuse_other_code: Counts a stored run as done if its settings match, although the code has changed.

    Returns:
        A row for each run and search. Its `state` is "done", "resumable", "missing" or "damaged". It also has the
        `steps`, the `minutes` still to train, the memory (`peak GB`), the disk space (`MB`), the key (`run`) and a
        `note`.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        print(rk.plan({"LPGAT": rk.presets.lpgat(data, "smoke")}))
    """
    return plan_of(jobs_of(rows), FinishedRuns(reuse_other_code))
