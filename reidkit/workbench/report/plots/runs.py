"""What the plots need from trained runs."""

import numpy as np

from reidkit.workbench.data import Dataset
from reidkit.workbench.runs import Run
from reidkit.workbench.runs.embedding import embed
from reidkit.workbench.runs.evaluation import labelled_runs, scored_set
from reidkit.workbench.runs.store import Runs


def by_label(runs: Runs) -> dict[str, list[Run]]:
    """Returns each label's distinct runs."""
    rows: dict[str, dict[str, Run]] = {}
    for label, run in labelled_runs(runs):
        rows.setdefault(str(label), {})[run.key] = run
    return {label: list(row.values()) for label, row in rows.items()}


def by_name(runs: Runs) -> dict[str, Run]:
    """Returns each run under its label, to which its seed and key are added if the label has several runs."""
    named = {}
    for label, row in by_label(runs).items():
        for run in row:
            name = label if len(row) == 1 else f"{label} (seed {run.seed}, run {run.key[:6]})"
            named[name] = run
    return named


def embedded_test_set(run: Run, data: Dataset | None) -> tuple[Dataset, np.ndarray]:
    """Returns `data`, or else the run's own set, and the features (N, D) by which its test images are scored."""
    data = scored_set(run, data)
    return data, embed(run, data.test)
