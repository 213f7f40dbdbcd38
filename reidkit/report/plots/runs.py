"""What the plots need from trained runs."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from reidkit.errors import ReidkitError

if TYPE_CHECKING:
    from reidkit.data import Dataset
    from reidkit.store import Run

Runs: TypeAlias = "Run | Sequence[Run] | Mapping[str, Run | Sequence[Run]]"


def labelled(runs: Runs) -> dict[str, list["Run"]]:
    """Label -> distinct runs, from what `rk.train` returns, one of its lists, or one run."""
    rows = runs if isinstance(runs, Mapping) else {"": runs}
    lists = {str(label): row if isinstance(row, Sequence) else [row] for label, row in rows.items()}
    if not lists or not all(row and all(hasattr(run, "history") for run in row) for row in lists.values()):
        raise ReidkitError("Expected trained runs for every label. Pass what rk.train(rows) returns.")
    return {label: list({run.key: run for run in row}.values()) for label, row in lists.items()}


def embedded_test_set(run: "Run") -> tuple["Dataset", np.ndarray]:
    """The run's data set, and the unit-length embeddings (N, D) of its test images."""
    from reidkit.embedding import embed  # brings in torch, which tables and curves do not need

    if run.experiment is None:
        raise ReidkitError(f"Run {run.key} was opened by key, so its data are unknown. Get it from rk.train(rows).")
    features = embed(run, run.experiment.data.test)
    return run.experiment.data, features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-12)
