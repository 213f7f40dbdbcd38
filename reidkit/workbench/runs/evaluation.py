"""Scoring finished runs, one tidy row for each run, test set and protocol."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from reidkit.errors import ReidkitError, unknown
from reidkit.experiment.recipe import converted
from reidkit.workbench.data import Dataset
from reidkit.workbench.runs.leaks import refuse_leaks
from reidkit.workbench.runs.rows import store_row
from reidkit.workbench.runs.run import Run
from reidkit.workbench.runs.score_rows import table_row, with_changed_settings
from reidkit.workbench.runs.stored_scores import Scored, checked_current, scores_on, scoring_code, stored_scores
from reidkit.workbench.scoring import trials_of
from reidkit.workbench.scoring.protocols import DRAWS

Runs = Run | Sequence[Run] | Mapping[str, Run | Sequence[Run]]
Splits = str | int | Iterable[int] | None


def given_labels(runs: Runs) -> list[tuple[Any, Run]]:
    """Each run under its label in `runs`, or None."""
    groups = runs.items() if isinstance(runs, Mapping) else [(None, runs)]
    pairs: list[tuple[Any, Any]] = [
        (label, run) for label, group in groups for run in (group if isinstance(group, list | tuple) else [group])
    ]
    if not pairs or not all(isinstance(run, Run) for _, run in pairs):
        raise ReidkitError(f"Expected the runs that rk.train or rk.open_run returns. Found {runs!r:.120}.")
    return pairs


def rows_of(label: Any, run: Run) -> dict[Any, Run]:
    """A run that was opened by its key stands for the stored row `label`, or without a label for each of them."""
    rows = {} if run.experiment or run.stored_row else run.rows
    if label is None:
        return rows or {run.row.method: run}
    ways = [row for row in rows.values() if row.testing == run.testing] or [*rows.values(), run][:1]
    return {label: rows.get(label, ways[-1])}


def labelled_runs(runs: Runs) -> list[tuple[str, Run]]:
    """Each run once, under its label in `runs` or else its first."""
    return [next(iter(rows_of(label, run).items())) for label, run in given_labels(runs)]


def scored_set(run: Run, data: Dataset | None) -> Dataset:
    """The set to score `run` on, unless the run trained on some of its test people or pictures."""
    if data is None:
        if run.experiment is None:
            raise ReidkitError(f"Run {run.key} was opened by its key, so name its test set: data=rk.load_data(...).")
        data = run.experiment.data
    if not isinstance(data, Dataset):
        raise ReidkitError(f"Expected data= to be one set from rk.load_data. Found {data!r:.80}.")
    refuse_leaks(run.record, run.training_pictures, data)
    return data


def chosen_splits(splits: Splits, known: Sequence[int], label: str) -> Sequence[int]:
    if isinstance(splits, str) and splits == "all":
        return known
    numbers = sorted(converted("splits", [splits] if isinstance(splits, int) else splits, set[int]))
    for number in set(numbers or ["none"]) - set(known):
        raise unknown(f"split of {label}:", number, map(str, known))
    return numbers


def chosen_protocols(asked: Sequence[str], known: Sequence[str]) -> Sequence[str]:
    """A set takes those that it has. If it has none, all are tried, and the first that it cannot take is refused."""
    return [name for name in asked if name in known] or asked or known


def measured(
    run: Run, sets: list[Any], splits: Splits, asked: Sequence[str], code: str, **draw: Any
) -> Iterator[Scored]:
    for given in sets:
        dataset = run.experiment.data if given is None and run.experiment else given
        if not isinstance(dataset, Dataset):
            raise ReidkitError(f"Expected data= to be a set from rk.load_data, or a list of them. Found {given!r:.80}.")
        numbers = [dataset.split] if splits is None else chosen_splits(splits, dataset.splits, dataset.label)
        for split in [scored_set(run, dataset.with_split(number)) for number in numbers]:
            names = chosen_protocols(asked, split.protocols) if len(sets) > 1 else asked or split.protocols
            yield from scores_on(run, split, [trials_of(split, name, **draw) for name in names], code)


def recalled(run: Run, sets: list[Any], splits: Splits, asked: Sequence[str], code: str, draw: str) -> Iterator[Scored]:
    """`sets` holds labels, or None for the run's own set."""
    stored, own_label = stored_scores(run, draw), run.record.get("stand_in", run.row.trained_on)
    for label in sets:
        own = [note for note in stored if note["own"] and note["data"] == (label or own_label)]
        notes = own if label is None else own or [note for note in stored if note["data"] == label]
        if notes and splits is not None:
            numbers = chosen_splits(splits, range(1, notes[0]["splits"] + 1), notes[0]["data"])
        else:
            numbers = sorted({note["split"] for note in notes}) or [run.row.split]
        for number in numbers:
            known = {note["scores"]["protocol"]: note for note in notes if note["split"] == number}
            names = chosen_protocols(asked, [*known]) if len(sets) > 1 else asked or [*known]
            if not names or set(names) - known.keys():
                held = dict.fromkeys(f"{note['data']} ({note['scores']['protocol']})" for note in stored)
                raise ReidkitError(
                    f"Run {run.key} has no stored scores for {', '.join([*names, f'the {draw} draw'])} on "
                    f"{label or own_label}, split {number}, so name its test set: data=rk.load_data(...). "
                    f"Tested in this way, it has: {', '.join(held) or 'none'}."
                )
            yield from (checked_current(run, known[name], code) for name in names)


def evaluate(
    runs: Runs,
    protocols: str | Sequence[str] | None = None,
    *,
    data: Dataset | str | Sequence[Dataset | str] | None = None,
    splits: Splits = None,
    draw: str = "community",
    permutations: str | Path | None = None,
) -> pd.DataFrame:
    """Scores in percent, from each run's last epoch, on `protocols` (default: all) of `data` (default: its own set).

    `data` may list several sets, and `splits` is "all" or some of theirs. A run that was opened by its key gives its
    stored scores unless `data` is loaded: those on its own set, or on the sets whose labels `data` gives.
    """
    if draw not in DRAWS:
        raise unknown("draw", draw, DRAWS)
    sets = list(data) if isinstance(data, list | tuple) and data else [data]
    asked = [protocols] if isinstance(protocols, str) else converted("protocols", protocols, list[str] | None) or []
    rows, code = [], scoring_code()
    for given, opened in given_labels(runs):
        from_store = opened.experiment is None and all(isinstance(one, str | None) for one in sets)
        stood_for = rows_of(given, opened) if from_store or given is not None else {opened.row.method: opened}
        if len(stood_for) > 1:  # a row that was never scored has nothing to give
            stood_for = {label: run for label, run in stood_for.items() if stored_scores(run, draw)} or stood_for
        for label, run in stood_for.items():
            if from_store:
                notes = list(recalled(run, sets, splits, asked, code, draw))
            else:
                notes = list(measured(run, sets, splits, asked, code, draw=draw, permutations=permutations))
            for name in set(asked) - (scored := {note["scores"]["protocol"] for note in notes}):
                raise unknown("protocol of these sets:", name, scored)
            if given is not None and run.experiment and not run.other_code:
                store_row(run.files, label, run.row)
            rows += [table_row(label, run, note) for note in notes]
    return with_changed_settings(pd.DataFrame(rows))
