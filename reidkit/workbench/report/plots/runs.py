"""What the plots need from trained runs."""

from collections.abc import Iterable

import numpy as np

from reidkit.workbench.data import Dataset
from reidkit.workbench.report.saving import Source
from reidkit.workbench.report.tables.statistics import Result
from reidkit.workbench.runs import Run
from reidkit.workbench.runs.embedding import embed
from reidkit.workbench.runs.evaluation import Runs, labelled_runs, scored_set


def by_label(runs: Runs) -> dict[str, list[Run]]:
    """Each label's distinct runs."""
    rows: dict[str, dict[str, Run]] = {}
    for label, run in labelled_runs(runs):
        rows.setdefault(str(label), {})[run.key] = run
    return {label: list(row.values()) for label, row in rows.items()}


def by_name(runs: Runs) -> dict[str, Run]:
    """Each run under its label, with its seed and key where the label has several."""
    return {
        label if len(row) == 1 else f"{label} (seed {run.seed}, run {run.key[:6]})": run
        for label, row in by_label(runs).items()
        for run in row
    }


def embedded_test_set(run: Run, data: Dataset | None) -> tuple[Dataset, np.ndarray]:
    """`data` or else the run's own set, and the features (N, D) by which its test images are scored."""
    data = scored_set(run, data)
    return data, embed(run, data.test)


def source_of(run: Run, shown_on: Dataset | None = None) -> Source:
    trained_on = run.record["data"]
    return Source(shown_on.label if shown_on else trained_on, trained_on, run.record["scale"], run=run.key)


def sources_of(found: Iterable[Result]) -> list[Source]:
    return [Source(r.data, r.trained_on, r.scale, run=run) for r in found for run in r.scores["run"]]
