"""Where a result came from: the one record by which tables and figures are filed and captioned."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from reidkit.experiment import Experiment
from reidkit.workbench.data import Dataset
from reidkit.workbench.data.facts import set_facts
from reidkit.workbench.runs import Run

_KINDS_OF_DATA = {
    "generated": "Generated people.",
    "simulated_infrared": "Simulated infrared.",
    "held_out": "Held-out training identities.",
}
_DOUBTS = {
    "collapsed": "Includes a collapsed run.",
    "other_code": "Includes a run that other code trained.",
    "imported": "Includes imported weights.",
    "incomplete": "Not the benchmark's whole test set.",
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
    collapsed: bool = False
    other_code: bool = False
    imported: bool = False
    incomplete: bool = False
    partial_splits: bool = False  # true only of a mean


@dataclass(frozen=True)
class Provenance:
    """The sources behind a result. Every list holds each value once, in order of appearance."""

    sources: tuple[Source, ...] = ()

    def values(self, *fields: str) -> list[Any]:
        """Returns the known values of these fields of `Source`, as in `values("seed")`."""
        found = (getattr(source, field) for field in fields for source in self.sources)
        return [value for value in dict.fromkeys(found) if value not in ("", None)]

    def has_data(self, kind: str) -> bool:
        """Returns whether any data set is "generated" or "held_out", or has "simulated_infrared"."""
        return any(getattr(set_facts(label), kind) for label in self.labels)

    @property
    def labels(self) -> list[str]:
        """The labels of the data sets: first those trained on, and then those scored on."""
        return self.values("trained_on", "data")

    @property
    def scales(self) -> list[str]:
        """The scales of the runs. A data set alone has none."""
        return self.values("scale")

    @property
    def departures(self) -> list[str]:
        """A sentence for each way in which the data or the scale is not a benchmark's."""
        data = [sentence for kind, sentence in _KINDS_OF_DATA.items() if self.has_data(kind)]
        return data + [f"{scale.capitalize()} scale." for scale in self.scales if scale != "paper"]

    @property
    def doubts(self) -> list[str]:
        """A sentence for each reason to doubt the result that its data and scale do not show."""
        return [sentence for field, sentence in _DOUBTS.items() if any(self.values(field))]

    @property
    def is_benchmark(self) -> bool:
        """Whether it was measured at paper scale, on real images, and on the whole test set."""
        return not self.departures and not any(self.values("incomplete", "partial_splits"))

    @property
    def caption(self) -> str:
        """The line under a table or figure, such as "Data: sysu. Scale: short.", with any doubts."""
        facts = {"Data": self.labels, "Scale": self.scales}
        sentences = [f"{name}: {', '.join(values)}." for name, values in facts.items() if values]
        return " ".join(sentences + self.doubts)

    @property
    def caveat(self) -> str:
        """What even a journal's reader must be told. It is empty for a sound benchmark result."""
        return " ".join(self.departures + self.doubts)


def provenance_of(*things: object) -> Provenance | None:
    """Returns where these results came from, or None if none of them knows.

    Args:
        *things: Scores or their summary, runs, experiments, data sets, tables and figures, alone or
            in lists and dicts. A plain DataFrame and a hand-drawn figure know nothing.
    """
    sources = tuple(dict.fromkeys(_sources(things)))
    return Provenance(sources) if sources else None


def attach(figure: Figure, *things: object) -> Figure:
    """Records on `figure` that `things`, as in `provenance_of`, were drawn on it, and returns it."""
    vars(figure)["provenance"] = provenance_of(figure, things)
    return figure


def _sources(thing: Any) -> Iterable[Source]:
    """Returns the sources of one thing, or of all in a list or dict."""
    match thing:
        case Source():
            return [thing]
        case Provenance():
            return thing.sources
        case Dataset():
            return [Source(data=thing.label)]
        case Experiment():
            return [Source(trained_on=thing.data.label, scale=thing.scale)]
        case Run():
            doubts = {name: thing.record[name] for name in ("collapsed", "imported")}
            row = thing.row
            return [
                Source(
                    "", row.trained_on, row.scale, seed=thing.seed, run=thing.key, other_code=thing.other_code, **doubts
                )
            ]
        case pd.DataFrame():
            return map(source_of_row, filled_rows(thing)) if {"trained_on", "scale"} <= set(thing) else []
        case Mapping():
            return _sources(list(thing.values()))
        case list() | tuple():
            return [source for part in thing for source in _sources(part)]
    # Tables, results and the package's figures keep their own.
    return _sources(thing.provenance) if hasattr(thing, "provenance") else []


def filled_rows(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """Returns each row as a dict, without its empty cells."""
    rows = frame.astype(object).where(frame.notna(), "").to_dict("records")
    return [{name: value for name, value in row.items() if not isinstance(value, str) or value} for row in rows]


def source_of_row(row: Mapping[str, Any]) -> Source:
    """Describes a row of scores, or of their summary."""
    return Source(**{field: row[field] for field in Source._fields if field in row})
