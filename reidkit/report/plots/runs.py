"""What the plots need from trained runs."""

import numpy as np

from reidkit.data import Dataset
from reidkit.errors import ReidkitError
from reidkit.metrics import unit_rows
from reidkit.runs import Run
from reidkit.runs.embedding import embed
from reidkit.runs.evaluation import Runs, labelled_runs


def by_label(runs: Runs) -> dict[str, list[Run]]:
    """Each label's distinct runs."""
    rows: dict[str, dict[str, Run]] = {}
    for label, run in labelled_runs(runs):
        rows.setdefault(str(label), {})[run.key] = run
    return {label: list(row.values()) for label, row in rows.items()}


def embedded_test_set(run: Run) -> tuple[Dataset, np.ndarray]:
    """The run's data set, and the features (N, D) by which its test images are scored, at unit length."""
    if not isinstance(run, Run) or run.experiment is None:
        raise ReidkitError(f"Expected one run from rk.train, such as runs[label][0], but got {run!r:.80}.")
    data = run.experiment.data
    return data, unit_rows(embed(run, data.test, run.experiment.testing.flip_test), np.arange(len(data.test)))
