"""The plan of many notebooks, in words."""

from collections.abc import Iterator, Mapping
from itertools import chain

import pandas as pd

from reidkit.workbench.hardware.device import default_device, hardware
from reidkit.workbench.jobs.matching import FinishedRuns
from reidkit.workbench.jobs.plan import plan_of
from reidkit.workbench.notebook.collecting import Collected
from reidkit.workbench.notebook.library import PAPERS, folder_of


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
