"""Whether a measured row is the very thing that a quoted one reports, and if not, why."""

from reidkit.experiment.variant import in_words
from reidkit.workbench.report.printed import Column, Printed, Variant
from reidkit.workbench.report.tables.scores import OUTSIDE
from reidkit.workbench.report.tables.statistics import Result


def other_conditions(result: Result, column: Column) -> list[str]:
    """How its data, scale, splits and code depart from those behind a quoted column."""
    training = column.trained_on or column.dataset
    own_splits = result.trained_on != result.data or all(train == test for train, test in result.split_pairs)
    departures = {
        f"scored on {result.data}, not {column.dataset}": result.data != column.dataset,
        f"trained on {result.trained_on}, not {training}": result.trained_on not in ("", training)
        and (result.trained_on != result.data or result.data == column.dataset),
        f"{result.protocol} protocol": result.protocol != column.protocol and result.data == column.dataset,
        f"{result.scale} scale": result.scale not in ("", "paper"),
        f"{len(result.splits)} of {result.all_splits} splits": len(result.splits) < result.all_splits,
        "scored on splits that it was not trained for": not own_splits,
        "trained elsewhere, by an unknown recipe": result.imported or result.method == OUTSIDE,
        "trained by other code": result.other_code,
    }
    return [words for words, departs in departures.items() if departs]


def other_variant(result: Result, printed: Printed) -> list[str]:
    """How it departs from the quoted row that its label names."""
    label = printed.counterpart(result.label)
    if label is None:
        return ["named like no quoted row"]
    if label not in printed.variants:
        return [f"the quoted {label} is no variant of a preset"]
    variant, details = printed.variants[label], printed.details.get(label, {})
    for name in ("flip_test", "rerank"):
        if details.get(name, getattr(result, name)) != getattr(result, name):
            return [f"the quoted row has {in_words({name: details[name]})}"]
    if result.method == OUTSIDE or Variant(result.method, result.changes) == variant:
        return []
    return [f"it is {_described(result.method, result.changes)}, and the quoted row is {_described(**vars(variant))}"]


def is_misnamed(result: Result, printed: Printed) -> bool:
    """Whether its label names a quoted variant, and it lacks part of what makes that variant."""
    variant = printed.variants.get(printed.counterpart(result.label) or "")
    if variant is None or result.method == OUTSIDE:
        return False
    return variant.method != result.method or not variant.changes.items() <= result.changes.items()


def _described(method: str, changes: dict[str, object]) -> str:
    return f"{method} with {in_words(changes)}" if changes else f"plain {method}"
