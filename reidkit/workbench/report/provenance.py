"""Where a result came from: the one record by which tables and figures are filed, captioned and qualified."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from reidkit.experiment import Experiment
from reidkit.experiment.variant import in_words
from reidkit.workbench.data import Dataset
from reidkit.workbench.runs import Run
from reidkit.workbench.runs.set_facts import set_facts

_DOUBTS = {
    "collapsed": "Includes a collapsed run.",
    "other_code": "Includes a run that other code trained.",
    "imported": "Includes imported weights.",
    "incomplete": "Part of the test set only.",
    "partial_splits": "Some of the splits only.",
}


class Source(NamedTuple):
    """One model on one data set. The fields are named like the columns of `rk.evaluate`."""

    data: str = ""  # the label of the set that is scored or shown
    trained_on: str = ""
    scale: str = ""
    draw: str = ""
    seed: int | None = None
    run: str = ""
    switches: str = ""  # the settings and components that differ from the preset
    collapsed: bool = False
    other_code: bool = False
    imported: bool = False
    incomplete: bool = False
    partial_splits: bool = False


@dataclass(frozen=True)
class Provenance:
    """The sources behind a result. Every list holds each value once, in order of appearance."""

    sources: tuple[Source, ...] = ()

    def values(self, *fields: str) -> list[Any]:
        """Return the known values of these fields of `Source`, as in `values("seed")`."""
        found = (getattr(source, field) for field in fields for source in self.sources)
        return [value for value in dict.fromkeys(found) if value not in ("", None)]

    @property
    def labels(self) -> list[str]:
        """The labels of the data sets: first those trained on, and then those scored on."""
        return self.values("trained_on", "data")

    @property
    def scales(self) -> list[str]:
        """The scales of the runs. A data set alone has none."""
        return self.values("scale")

    @property
    def generated(self) -> bool:
        """Whether any of the data shows generated people."""
        return any(set_facts(label).generated for label in self.labels)

    @property
    def doubts(self) -> list[str]:
        """A sentence for each reason to doubt the result that its data and scale do not show."""
        return [sentence for field, sentence in _DOUBTS.items() if any(self.values(field))]

    @property
    def caption(self) -> str:
        """The line under a table or figure, such as "Data: sysu. Scale: short.", with any doubts."""
        facts = {"Data": self.labels, "Scale": self.scales}
        sentences = [f"{name}: {', '.join(values)}." for name, values in facts.items() if values]
        return " ".join(sentences + self.doubts)

    @property
    def caveat(self) -> str:
        """What even a journal's reader must be told. It is empty for a sound benchmark result."""
        sets = [set_facts(label) for label in self.labels]
        holds = {
            "Generated people.": self.generated,
            "Simulated infrared.": any(facts.simulated_infrared for facts in sets),
            "Held-out training identities.": any(facts.held_out for facts in sets),
        }
        sentences = [sentence for sentence in holds if holds[sentence]]
        sentences += [f"{scale.capitalize()} scale." for scale in self.scales if scale != "paper"]
        return " ".join(sentences + self.doubts)


def provenance_of(*things: object) -> Provenance | None:
    """Return where these results came from, or None if none of them knows.

    Args:
        *things: Scores or their summary, runs, experiments, data sets, tables and figures, alone or in
            lists and dicts. A plain DataFrame and a hand-drawn figure know nothing.
    """
    sources = dict.fromkeys(source for thing in things for source in _sources(thing))
    return Provenance(tuple(sources)) if sources else None


def attach(figure: Figure, *things: object) -> Figure:
    """Record on `figure` that `things`, which are as in `provenance_of`, were drawn on it, and return it."""
    vars(figure)["provenance"] = provenance_of(figure, *things)
    return figure


def _sources(thing: Any) -> Iterable[Source]:
    """Return the sources of one thing."""
    match thing:
        case Source():
            return [thing]
        case Provenance():
            return thing.sources
        case Dataset():
            return [Source(data=thing.label)]
        case Experiment():
            return [Source(trained_on=thing.data.label, scale=thing.scale, switches=thing.switches)]
        case Run():
            return [_source_of_run(thing)]
        case pd.DataFrame() if {"trained_on", "scale"} <= set(thing):
            return sources_of_rows(thing.astype(object).where(thing.notna(), "").to_dict("records"))
        case Mapping():
            return _sources(list(thing.values()))
        case list() | tuple():
            return [source for part in thing for source in _sources(part)]
    # Tables, results and the package's figures keep their own.
    own = getattr(thing, "provenance", None)
    return own.sources if isinstance(own, Provenance) else []


def _source_of_run(run: Run) -> Source:
    """Describe a run as the table row that it stands for."""
    row = run.row
    return Source(
        trained_on=row.trained_on,
        scale=row.scale,
        seed=run.seed,
        run=run.key,
        switches=in_words(row.changes),
        collapsed=run.record["collapsed"],
        other_code=run.other_code,
        imported=run.record["imported"],
    )


def sources_of_rows(rows: list[Any]) -> list[Source]:
    """Return a source for each row of scores, or of their summary. The rows are dicts."""
    scored = defaultdict(set)
    for row in rows:
        scored[row.get("label"), row.get("data")].add(row.get("split"))
    sources = []
    for row in rows:
        count = row.get("splits_scored") or len(scored[row.get("label"), row.get("data")])
        known = {field: row[field] for field in Source._fields if field in row}
        known["partial_splits"] = count < (row.get("splits") or 1)
        sources.append(Source(**known))
    return sources
