"""Where scores enter: from `rk.evaluate`, back from a CSV file, or from `rk.score`."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Annotated, Any, TypeAlias

import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Json, TypeAdapter, ValidationError

from reidkit import presets
from reidkit.errors import ReidkitError
from reidkit.workbench.data.readers import REGDB_SPLITS
from reidkit.workbench.report.provenance import filled_rows
from reidkit.workbench.runs.formats import Record, preset
from reidkit.workbench.runs.score_rows import METRICS, gallery_deviations

Scores: TypeAlias = pd.DataFrame | Mapping[str, Any] | Sequence[pd.DataFrame | Mapping[str, Any]]
Text = Annotated[str, BeforeValidator(str)]  # pandas reads a label such as 0.5 as a number

OUTSIDE = "rk.score"  # the `method` of features that were made elsewhere
_OUTSIDE_KEYS = {"data", "dataset", "protocol", "draw", "complete", *METRICS}
_EXPECTED = "Expected the DataFrame that rk.evaluate returns, a dict of results of rk.score, or a list of both"


def _removed_first(changes: Record) -> Record:
    """Puts equal dicts in one order."""
    return dict(sorted(changes.items(), key=lambda item: (item[1] is not None, item[0])))


@dataclass(eq=False)
class Measured:
    """What was measured, and how. Two scores are averaged only if all of these fields agree."""

    label: Text
    protocol: str
    dataset: str
    data: Text
    trained_on: Text
    scale: str
    draw: str
    method: str
    experiment: Text
    changes: Annotated[Json[Record], AfterValidator(_removed_first)]  # from the preset
    flip_test: bool
    rerank: bool
    imported: bool
    other_code: bool


@dataclass(eq=False)
class Score(Measured):
    """One model's scores on one test split and protocol: a row of `rk.evaluate`."""

    run: Text
    seed: int
    train_split: int
    split: int
    splits: int
    trials: int
    precision: str
    collapsed: bool
    settings: Json[Record]
    components: Json[list[str]] = None  # type: ignore[assignment]
    switches: str = ""
    parent: Text = ""  # the run that it was fine-tuned from
    repeat: Any = field(init=False, default=None)  # (seed, number of its parent), set by `pooled`
    incomplete: bool = False  # the images given to rk.score lack the benchmark's counts
    R1: float = nan
    R3: float = nan
    R5: float = nan
    R10: float = nan
    R20: float = nan
    mAP: float = nan
    mINP: float = nan
    R1_gallery_sd: float = nan
    mAP_gallery_sd: float = nan
    cmc: list[float] | Json[list[float]] | None = None

    def __post_init__(self) -> None:
        """Works out the components of scores that were saved without that column."""
        if self.components is None:
            usual = preset(self.method, "paper").parts if self.method in presets.__all__ else {}
            named = [*usual, *(self.changes.keys() - self.settings.keys())]
            self.components = [name for name in named if self.changes.get(name, True) is not None]

    @property
    def measurement(self) -> tuple[object, ...]:
        """Equal for two scores that are one measurement, whatever their labels are."""
        testing = self.flip_test, self.rerank, self.settings.get("rank_by")
        return self.run or self.label, self.data, self.scale, self.split, self.protocol, self.draw, testing


def read_scores(scores: Scores) -> list[Score]:
    """Checks the user's scores, and returns them row by row."""
    parts = scores if isinstance(scores, list | tuple) else [scores]
    rows = [row for part in parts for row in _rows(part)]
    if not rows:
        raise ReidkitError("The scores have no rows. Check any filter that you applied to them.")
    try:
        return TypeAdapter(list[Score]).validate_python(rows)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ReidkitError(
            f"The scores' column {fault['loc'][1]} is not as rk.evaluate wrote it: {fault['msg'].lower()}. "
            "Keep every column, and leave no cell empty. pandas reads a label such as None or NA as "
            "empty, unless you call pd.read_csv(path, keep_default_na=False)."
        ) from None


def _rows(part: object) -> list[Record]:
    """Returns the rows of one DataFrame or dict, all in the form that `rk.evaluate` gives."""
    if isinstance(part, pd.DataFrame):
        return filled_rows(part)
    if not isinstance(part, Mapping) or not part:
        raise ReidkitError(f"{_EXPECTED}, but got a {type(part).__name__}.")
    repeats: Counter[Any] = Counter()
    return [_outside_row(label, result, repeats) for label in part for result in listed(part[label])]


def _outside_row(label: object, result: Any, repeats: Counter[Any]) -> Record:
    """Converts a result of `rk.score`. Results of one label and protocol are counted off as seeds."""
    if not isinstance(result, Mapping) or not result.keys() >= _OUTSIDE_KEYS:
        raise ReidkitError(f"{_EXPECTED}, but {label!r} names {result!r:.60}.")
    data = result["data"]
    split = result.get("split", 1)
    splits = len(REGDB_SPLITS) if result["dataset"] == "regdb" else 1
    testing = {name: result[name] for name in ("flip_test", "rerank", "rank_by") if name in result}
    changes = {name: value for name, value in testing.items() if value not in (False, "cosine")}
    way = label, data, result["protocol"], result["draw"], split, *testing.values()
    if repeats[way] and splits > 1 and "split" not in result:
        raise ReidkitError(
            f"The results of {label!r} on {data} could be splits or seeds. Say which split each is, "
            "as in result | {'split': 2}."
        )
    repeats[way] += 1
    return {
        **dict.fromkeys(("trained_on", "scale", "run", "precision"), ""),
        **dict.fromkeys(("flip_test", "rerank", "imported", "other_code", "collapsed"), False),
        "seed": repeats[way] - 1,
        **result,
        **gallery_deviations(result.get("per_trial", [])),
        "label": label,
        "method": OUTSIDE,
        "experiment": OUTSIDE,
        "data": data if result["complete"] else f"incomplete-{data}",
        "incomplete": not result["complete"],
        "split": split,
        "train_split": split,
        "splits": splits,
        "changes": json.dumps(changes),
        "settings": json.dumps(testing),
    }


def listed(given: Any) -> list[Any]:
    """Returns a list or tuple as a list, and anything else as a list of one."""
    return list(given) if isinstance(given, list | tuple) and given else [given]
