"""Scores in one shape, whether they come from `rk.evaluate`, back from a CSV file, or from `rk.score`."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from reidkit.errors import ReidkitError
from reidkit.workbench.data.readers import REGDB_SPLITS
from reidkit.workbench.runs.score_rows import METRICS

Scores: TypeAlias = pd.DataFrame | Mapping[str, Any] | Sequence[pd.DataFrame | Mapping[str, Any]]

OUTSIDE = "rk.score"  # the `method` of features that were made elsewhere
INCOMPLETE = "incomplete-"  # starts their `data`, if their images lack the set's counts
CONDITIONS = ["dataset", "data", "trained_on", "scale", "draw"]
FLAGS = ["flip_test", "rerank", "imported", "other_code"]
_TEXTS = ["label", "protocol", *CONDITIONS, "method", "experiment", "run", "precision"]
_COUNTS = ["seed", "train_split", "split", "splits", "trials"]
_JSON = ["changes", "settings"]
_EXPECTED = "Expected the DataFrame that rk.evaluate(runs) returns, a dict from labels to results of rk.score"


def score_frame(scores: Scores) -> pd.DataFrame:
    """A row for each run, test split and protocol, with every column in its own type."""
    parts = [_frame(part) for part in (scores if isinstance(scores, list | tuple) else [scores])]
    if all(part.empty for part in parts):
        raise ReidkitError("The scores have no rows. Check any filter that you applied to them.")
    frame = pd.concat([part for part in parts if not part.empty], ignore_index=True)
    if "switches" in frame and ("experiment" not in frame or frame["experiment"].isna().any()):
        raise ReidkitError(
            "Some scores lack `experiment`, as those saved by reidkit 0.1 do, so repeats cannot be told from different "
            "experiments. Their runs are still valid: evaluate them again, and keep every column."
        )
    if missing := [name for name in (*_TEXTS, *_COUNTS, *_JSON, *FLAGS, "collapsed") if name not in frame]:
        raise ReidkitError(
            f"The scores lack the columns {', '.join(missing)}. Pass all that rk.evaluate(runs) returns."
        )
    readers: dict[str, Any] = dict.fromkeys(_COUNTS, int) | dict.fromkeys(_JSON, _sorted_json)
    readers |= dict.fromkeys([*FLAGS, "collapsed"], _flag) | dict.fromkeys(METRICS, float) | {"cmc": _curve}
    for name in readers.keys() & set(frame):
        try:
            frame[name] = frame[name].map(readers[name])
        except (TypeError, ValueError) as error:
            raise ReidkitError(f"The scores' column {name} is not as rk.evaluate wrote it: {error}.") from None
    # A CSV file gives back "" as NaN, which grouping would drop.
    return frame.assign(**{name: frame[name].astype("string").fillna("").astype(str) for name in _TEXTS})


def _sorted_json(text: str) -> str:
    """One text for equal dicts, with removed pieces first."""
    items = sorted(dict(json.loads(text)).items(), key=lambda item: (item[1] is not None, item[0]))
    return json.dumps(dict(items), ensure_ascii=False)


def _flag(value: object) -> bool:
    if value not in (True, False):
        raise ValueError(f"{value!r} is neither True nor False")
    return bool(value)


def _curve(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value


def _frame(part: object) -> pd.DataFrame:
    if isinstance(part, pd.DataFrame):
        if not {"complete", "label"} <= set(part):
            return part
        # Results of rk.score that the user has made into rows.
        outside = part["complete"].notna() & part.reindex(columns=["experiment"])["experiment"].isna()
        scored: dict[str, list[dict[str, Any]]] = {}
        for _, row in part[outside].iterrows():
            scored.setdefault(row["label"], []).append(row.dropna().to_dict())
        return pd.concat([part[~outside], _frame(scored)] if scored else [part])
    if not isinstance(part, Mapping) or not part:
        raise ReidkitError(f"{_EXPECTED}, or a list of both, but got a {type(part).__name__}.")
    return pd.DataFrame([row for label, scored in part.items() for row in _outside_rows(label, scored)])


def _outside_rows(label: str, scored: object) -> Iterator[dict[str, Any]]:
    """Several results under one label and protocol are repeats. Each may also give its `seed` and `split`."""
    repeats: Counter[tuple[object, ...]] = Counter()
    for result in scored if isinstance(scored, list | tuple) and scored else [scored]:
        if not isinstance(result, Mapping) or not {"dataset", "protocol", "complete", *METRICS} <= result.keys():
            raise ReidkitError(f"{_EXPECTED}, or a list of both, but {label!r} names {result!r:.60}.")
        dataset, split = result["dataset"], result.get("split", 1)
        data = result.get("data", dataset)
        splits = len(REGDB_SPLITS) if dataset == "regdb" else 1
        testing = {name: result[name] for name in ("flip_test", "rerank", "rank_by") if name in result}
        way = data, result["protocol"], result["draw"], split, *testing.values()
        if repeats[way] and splits > 1 and "split" not in result:
            raise ReidkitError(
                f"The results of {label!r} on {dataset} could be splits or seeds. Say which split each is, "
                "as in result | {'split': 2}."
            )
        seed = result.get("seed", repeats[way])
        repeats[way] += 1
        changes = {name: value for name, value in testing.items() if value not in (False, "cosine")}
        galleries = pd.DataFrame(result.get("per_trial", []), columns=["R1", "mAP"]).std().add_suffix("_gallery_sd")
        yield (
            {"trained_on": "", "scale": ""}
            | dict.fromkeys([*FLAGS, "collapsed"], False)
            | {name: value for name, value in result.items() if name not in ("per_trial", "complete")}
            | {"label": label, "method": OUTSIDE, "experiment": OUTSIDE, "run": "", "precision": ""}
            | {"data": data if result["complete"] else INCOMPLETE + data}
            | {"seed": seed, "split": split, "train_split": split, "splits": splits}
            | {"changes": json.dumps(changes), "settings": json.dumps(testing), **galleries}
        )
