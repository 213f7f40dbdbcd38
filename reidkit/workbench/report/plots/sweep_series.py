"""Sorts scores into the series of a sweep, by the settings that each row was trained with and not by its label.

A *series* holds results that differ in the swept settings alone. Only the points of one series are ever joined.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pandas as pd

from reidkit.errors import ReidkitError, check_known
from reidkit.experiment.variant import in_words
from reidkit.workbench.report.style import distinguishing
from reidkit.workbench.report.sweeps import in_order, setting_label, shown
from reidkit.workbench.report.tables.result import Result, counted
from reidkit.workbench.report.tables.statistics import results

Series = list[Result]


class Sweep:
    """A series for each protocol, method and variant in which the scores vary `settings`."""

    def __init__(self, scores: pd.DataFrame, *settings: str, one_of_several: bool = False) -> None:
        """Sorts the scores. `one_of_several` says that they are meant to hold sweeps of other settings too."""
        self.settings = settings
        found = results(scores)
        known = {name for result in found for name in result.settings}
        check_known("setting", *settings, among=known)
        kinds = defaultdict(list)
        # A row whose swept weight is 0 lacks that loss, so it comes last and joins a series that has the loss.
        for result in sorted(found, key=lambda result: len(self._ignored(result))):
            if result.settings.keys() >= set(settings):
                kinds[result.method, result.protocol].append(result)
        if not kinds:
            raise ReidkitError(f"No row has all of the settings {', '.join(settings)}.")
        self.series = [series for kind in kinds.values() for series in self._series_in(kind, one_of_several)]
        for series in self.series:
            self._check(series)
        self.results = [result for series in self.series for result in series]
        self.left_out = 0 if one_of_several else len(found) - len(self.results)

    def point(self, result: Result) -> tuple[str, ...]:
        """Returns a result's values of the swept settings, as text."""
        return tuple(shown(result.settings[name]) for name in self.settings)

    def values(self, setting: str) -> list[Any]:
        """Returns the values that one setting takes, in order."""
        return in_order(result.settings[setting] for result in self.results)

    def _ignored(self, result: Result) -> set[str]:
        """Returns the changes that the sweep itself makes: its settings, and any loss whose swept weight is 0."""
        removed = {name.removesuffix("_weight") for name in self.settings if result.settings.get(name) == 0}
        return {*self.settings, *removed}

    def _other_changes(self, result: Result) -> dict[str, Any]:
        """Returns what else differs from the preset."""
        return {name: value for name, value in result.changes.items() if name not in self._ignored(result)}

    def _alike(self, first: Result, second: Result) -> bool:
        """Tells whether two results agree in every component and setting that is not swept."""
        changed = {*first.changes, *second.changes} - self._ignored(first) - self._ignored(second)
        ours = first.settings | first.changes
        theirs = second.settings | second.changes
        return all(ours.get(name, ...) == theirs.get(name, ...) for name in changed)

    def _series_in(self, kind: list[Result], one_of_several: bool) -> list[Series]:
        """Groups the results of one method and protocol. A variant with one point belongs to another sweep."""
        variants: list[Series] = []
        for result in kind:
            for variant in variants:
                if self._alike(variant[0], result):
                    variant.append(result)
                    break
            else:
                variants.append([result])
        swept = [variant for variant in variants if len(set(map(self.point, variant))) > 1]
        if swept:
            return swept
        if len(set(map(self.point, kind))) > 1 and not one_of_several:
            _refuse_mixture(in_words(self._other_changes(result)) or "no other change" for result in kind)
        return [min(variants, key=lambda variant: len(self._other_changes(variant[0])))]

    def _check(self, series: Series) -> None:
        """Refuses a series that was measured under several conditions, or that has two results at one point."""
        facts = [(*result.conditions, f"splits {result.splits} from {result.train_splits}") for result in series]
        for values in zip(*facts, strict=True):
            _refuse_mixture(values)
        by_point = {self.point(result): result for result in series}
        for result in series:
            twin = by_point[self.point(result)]
            if result.distinct("run") != twin.distinct("run"):
                raise ReidkitError(
                    f"{result.label!r} and {twin.label!r} are different runs with the same "
                    f"{' and '.join(self.settings)}. Select one of them, or give true repeats the same label."
                )
        series[:] = by_point.values()  # the same runs under two labels count once

    def names(self) -> list[str]:
        """Names each series by what sets it apart from the others. A lone series has an empty name."""
        facts = [[self._label(series), series[0].protocol, *series[0].conditions] for series in self.series]
        if len(set(map(tuple, facts))) < len(facts):  # the labels do not tell the variants apart
            for own, series in zip(facts, self.series, strict=True):
                own.append(in_words(self._other_changes(series[0])) or "no other change")
        return [", ".join(parts) for parts in distinguishing(facts)]

    def _label(self, series: Series) -> str:
        """Returns what all the labels of a series say besides their swept values, or else its method."""
        names = set()
        for result in series:
            name = f", {result.label}"
            for setting in self.settings:
                name = name.replace(f", {setting_label(setting, result.settings[setting])}", "")
            names.add(name.removeprefix(", "))
        name, *others = names
        return name if name and not others else series[0].method

    def caption(self, with_changes: bool = True) -> str:
        """Writes what all the series have in common, and what the error bars mean."""
        facts = []
        for result, *_ in self.series:
            splits = f"{len(result.splits)} of {result.all_splits} splits" if result.all_splits > 1 else ""
            changes = in_words(self._other_changes(result)) if with_changes else ""
            facts.append((result.protocol, splits, changes))
        parts = [column[0] for column in zip(*facts, strict=True) if len(set(column)) == 1]
        seeds = sorted({len(result.seeds) for result in self.results})
        if seeds == [1]:
            parts.append("one seed, so no error bars")
        else:
            parts.append(f"mean ± s.d. of {' or '.join(map(str, seeds))} seeds")
        if self.left_out:
            parts.append(f"{counted(self.left_out, 'row')} with other changes left out")
        if any(result.other_code for result in self.results):
            parts.append("some runs by other code")
        return "; ".join(filter(None, parts))


def _refuse_mixture(values: Iterable[str]) -> None:
    """Raises if the points of one series differ in a fact that is not swept."""
    distinct = sorted(set(values))
    if len(distinct) > 1:
        raise ReidkitError(
            f"The points of a sweep may differ only in the swept setting, but these mix "
            f"{' and '.join(map(repr, distinct))}. Select one kind, as in scores[scores.scale == 'demo']."
        )
