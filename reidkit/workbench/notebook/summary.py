"""The plan of many notebooks, in words."""

from collections.abc import Mapping

import pandas as pd

from reidkit.workbench.hardware.device import default_device, hardware
from reidkit.workbench.jobs.matching import FinishedRuns
from reidkit.workbench.jobs.plan import plan_of
from reidkit.workbench.notebook.collecting import Collected
from reidkit.workbench.notebook.library import PAPERS, folder_of


def duration(minutes: float) -> str:
    return f"{minutes:.1f} minutes" if minutes < 120 else f"{minutes / 60:,.1f} hours"


def totals(plan: pd.DataFrame) -> str:
    runs, searches = plan[plan.kind == "run"], plan[plan.kind == "search"]
    return (
        f"runs {len(runs)} ({runs.steps.sum():,} steps), searches {len(searches)} ({searches.steps.sum():,} step pairs)"
    )


def describe_plan(notebooks: Mapping[str, Collected], finished: FinishedRuns, every_run: bool) -> str:
    """A run that notebooks share is listed once, under a table or figure of the papers where one needs it."""
    order = sorted(
        notebooks, key=lambda name: (folder_of(name) not in PAPERS, folder_of(name) != "start", "/sec" in name)
    )
    jobs = {f"{name}: {label}": row for name in order for label, row in notebooks[name].jobs.items()}
    plan = plan_of(jobs, finished).drop_duplicates("run")
    if plan.empty:
        return "Nothing to train."
    listed, left = plan if every_run else plan[plan.state != "done"], plan[plan.state != "done"]
    lines = [] if listed.empty else [listed.drop(columns="note").to_string(index=False), ""]
    lines += [f"{row.label}: {row.note}" for row in plan.itertuples() if row.note]
    if plan.note.str.contains("other code").any() and not finished.reuse:
        lines.append("To use the runs that other code made, add --reuse-other-code.")
    folders = [folder_of(label.partition(": ")[0]) for label in plan.label]
    groups = pd.Series(["The papers" if f in PAPERS else f"Added by {f}/" for f in folders], plan.index)
    if groups.nunique() > 1:
        lines += [f"{group}: {totals(part)}" for group, part in plan.groupby(groups, sort=False)]
    lines.append(f"In all: {totals(plan)}")
    cost = (
        f"about {duration(left.minutes.sum())} on one {hardware(default_device())}, and {left.MB.sum() / 1000:.1f} GB"
    )
    if left.minutes.isna().any():
        lines.append("Runs with NaN minutes failed a trial step here, and are left out of the estimate.")
    lines.append("All are stored: nothing to train." if left.empty else f"To train: {len(left)}, in {cost} of disk.")
    return "\n".join(lines)
