"""Scoring finished runs, with one tidy row for each run, test set and protocol."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from torch import nn

from reidkit.errors import ReidkitError, check_known
from reidkit.experiment.recipe import converted
from reidkit.workbench.data import Dataset
from reidkit.workbench.identity.behaviour import Witness, differences
from reidkit.workbench.scoring import trials_of
from reidkit.workbench.scoring.protocols import DRAWS

from .leaks import refuse_leaks
from .rebuilding import load_network
from .rows import store_row
from .run import Run
from .score_rows import table_row, with_changed_settings
from .store import Runs, given_runs, stored_runs
from .stored_scores import Scored, checked_current, scores_on, scoring_code, stored_scores

Splits = str | int | Iterable[int] | None


def rows_of(label: Any, run: Run) -> dict[Any, Run]:
    """Finds the rows that a run stands for. One that was opened by its key stands for those that it has stored."""
    rows = {} if run.experiment or run.stored_row else run.rows
    if label is None:
        return rows or {run.row.method: run}
    # Under a new label, it is tested as its method is, if any of its rows was.
    alike = [row for row in rows.values() if row.testing == run.testing]
    return {label: rows.get(label, alike[-1] if alike else next(iter(rows.values()), run))}


def labelled_runs(runs: Runs) -> list[tuple[str, Run]]:
    """Lists each run once, under its label in `runs`, or else under its first stored label or its method's name."""
    return [next(iter(rows_of(label, run).items())) for label, run in given_runs(runs)]


def scored_set(run: Run, data: Dataset | None) -> Dataset:
    """Returns the set to score `run` on, unless the run trained on some of its test identities or images."""
    if data is None:
        if run.experiment is None:
            raise ReidkitError(f"Run {run.key} was opened by its key, so name its test set: data=rk.load_data(...).")
        data = run.experiment.data
    if not isinstance(data, Dataset):
        raise ReidkitError(f"Expected data= to be a set from rk.load_data. Found {data!r:.80}.")
    refuse_leaks(run.record, run.training_pictures, data)
    return data


@dataclass
class Scorer:
    """Finds or computes the scores that one call of `evaluate` asks for, a run at a time."""

    sets: list[Any]  # each is a data set, a set's label, or None for the run's own
    splits: Splits
    protocols: list[str]
    draw: str
    permutations: Any
    code: str  # the digest of today's scoring code

    def needs_network(self, run: Run) -> bool:
        """Tells whether images are at hand for this run. If not, only its stored scores can be given."""
        return run.experiment is not None or not all(isinstance(one, str | None) for one in self.sets)

    def chosen_splits(self, known: Sequence[int], label: str) -> Sequence[int]:
        """Checks the splits that were asked for against those that a set has."""
        if isinstance(self.splits, str) and self.splits == "all":
            return known
        numbers = sorted(converted("splits", [self.splits] if isinstance(self.splits, int) else self.splits, set[int]))
        check_known(f"split of {label}:", *numbers or ["none"], among=known)
        return numbers

    def chosen_protocols(self, known: Sequence[str]) -> Sequence[str]:
        """Chooses a set's protocols. One of several sets takes those that it has, if it has any."""
        shared = [name for name in self.protocols if name in known] if len(self.sets) > 1 else []
        return shared or self.protocols or known

    def measured(self, run: Run, network: nn.Module) -> Iterator[Scored]:
        """Scores a run on each set's images."""
        for given in self.sets:
            dataset = run.experiment.data if given is None and run.experiment else given
            if not isinstance(dataset, Dataset):
                raise ReidkitError(f"Expected data= to be a set from rk.load_data, or a list. Found {given!r:.80}.")
            numbers = [dataset.split] if self.splits is None else self.chosen_splits(dataset.splits, dataset.label)
            for split in [scored_set(run, dataset.with_split(number)) for number in numbers]:
                names = self.chosen_protocols(split.protocols)
                trials = [trials_of(split, name, self.draw, self.permutations) for name in names]
                yield from scores_on(run, network, split, trials, self.code)

    def recalled(self, run: Run) -> Iterator[Scored]:
        """Reads a run's stored scores on each set."""
        stored = stored_scores(run, self.draw)
        for given in self.sets:
            label = given or run.record.get("stand_in", run.row.trained_on)
            labelled = [note for note in stored if note["data"] == label]
            notes = [note for note in labelled if note["own"]]
            if given and not notes:
                notes = labelled
            if notes and self.splits is not None:
                numbers = self.chosen_splits(range(1, notes[0]["splits"] + 1), label)
            else:
                numbers = sorted({note["split"] for note in notes}) or [run.row.split]
            for number in numbers:
                known = {note["scores"]["protocol"]: note for note in notes if note["split"] == number}
                names = self.chosen_protocols([*known])
                if not names or set(names) - known.keys():
                    held = dict.fromkeys(f"{note['data']} ({note['scores']['protocol']})" for note in stored)
                    raise ReidkitError(
                        f"Run {run.key} has no stored scores for {', '.join([*names, f'draw={self.draw!r}'])} on "
                        f"{label}, split {number}, so name its test set: data=rk.load_data(...). "
                        f"Tested in this way, it has: {', '.join(held) or 'none'}."
                    )
                for name in names:
                    yield checked_current(run, known[name], self.code)

    def scores(self, runs: Iterable[Run]) -> dict[Run, list[Scored]]:
        """Scores each run. Rows that share a model are taken together, so that its weights are read once."""
        found = {}
        loaded = None
        for run in sorted(runs, key=lambda run: run.key):
            if self.needs_network(run):
                model = run if run.other_code else run.key
                if model != loaded:
                    network = load_network(run)  # even for stored scores, since it checks the code at test time
                    loaded = model
                found[run] = list(self.measured(run, network))
            else:
                found[run] = list(self.recalled(run))
            scored = {note["scores"]["protocol"] for note in found[run]}
            check_known("protocol of these sets:", *self.protocols, among=scored)
        return found


def told_apart(runs: list[Run]) -> dict[str, str]:
    """Names each run's experiment, by its key, so that runs whose code behaved differently are never pooled.

    Their records can name the same experiment, if they were made in separate folders or at the same moment.
    """
    behaviours: dict[tuple[str, int], list[Witness]] = defaultdict(list)
    names = {}
    for run in runs:
        name = run.record["experiment"]
        witness = run.record["witness"] or {}
        seen = behaviours[name, len(run.record["training_people"])]
        agreeing = (number for number, other in enumerate(seen) if not differences(other, witness))
        number = next(agreeing, len(seen))
        if number == len(seen):
            seen.append(witness)
        names[run.key] = f"{name}-{number}" if number else name
    return names


def evaluate(
    runs: Runs,
    protocols: str | Sequence[str] | None = None,
    *,
    data: Dataset | str | Sequence[Dataset | str] | None = None,
    splits: Splits = None,
    draw: str = "community",
    permutations: str | Path | None = None,
) -> pd.DataFrame:
    """Scores each run's last epoch.

    A run that was opened by its key gives its stored scores, unless `data` is a loaded data set.

    Args:
        runs: What `rk.train` returned; or a run, a key, a list of them, or a dict from labels to any of these.
        protocols: The name of a protocol, or several. By default, all of the test set's are used.
        data: The test set, or a list of sets. By default it is each run's own. For stored scores, give a set's label.
        splits: "all", or the numbers of some of the test set's splits. By default, its present split is used.
        draw: Which samples of the gallery are used: "community", or SYSU-MM01's "official" ones.
        permutations: For the official draw, the path of rand_perm_cam.mat, or "download".

    Returns:
        A row for each run, test split and protocol. It has `label`, `protocol`, the scores in percent (`R1`, `R3`,
        `R5`, `R10`, `R20`, `mAP` and `mINP`), the key of the `run`, and the conditions of the test.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        runs = rk.train({"AGW": rk.presets.agw(data, "smoke")})
        print(rk.evaluate(runs, "all-single")[["label", "R1", "mAP"]])
    """
    check_known("draw", draw, among=DRAWS)
    sets = list(data) if isinstance(data, list | tuple) and data else [data]
    asked = [protocols] if isinstance(protocols, str) else converted("protocols", protocols, list[str] | None)
    scorer = Scorer(sets, splits, asked or [], draw, permutations, scoring_code())

    given = given_runs(runs)
    experiments = told_apart([*stored_runs(), *(run for _, run in given)])
    rows: list[tuple[Any, Run]] = []
    for label, opened in given:
        run = replace(opened, record=opened.record | {"experiment": experiments[opened.key]})
        found = {run.row.method: run} if label is None and scorer.needs_network(run) else rows_of(label, run)
        if len(found) > 1:  # a row that was never scored has nothing to give
            found = {name: row for name, row in found.items() if stored_scores(row, draw)} or found
        rows += found.items()
    scores = scorer.scores(run for _, run in rows)

    now = time.time_ns()
    for label, run in given:
        if label is not None and run.experiment and not run.other_code:
            store_row(run.files, label, run.row, {"call": now})
    table = [table_row(label, run, note) for label, run in rows for note in scores[run]]
    return with_changed_settings(pd.DataFrame(table))
