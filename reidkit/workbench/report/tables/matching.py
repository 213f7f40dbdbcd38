"""Whether a measured row is the very thing that a quoted one reports, and if not, why."""

from reidkit.experiment.variant import in_words
from reidkit.workbench.report.printed import Printed, QuotedRow, Variant
from reidkit.workbench.report.tables.result import TESTING, Result
from reidkit.workbench.report.tables.scores import OUTSIDE


def why_not_comparable(result: Result, printed: Printed) -> list[str]:
    """Return the reasons why no quoted score may be subtracted from a result.

    Under other conditions the variant does not matter, so it is not discussed row by row.
    """
    dataset, protocol = result.benchmark
    if dataset not in dict(list(printed.headings)):
        return [f"no quoted column is for {result.data}"]
    if result.benchmark not in printed.headings:
        return [f"no quoted column is for {result.data}, {protocol}"]
    conditions = other_conditions(result, dataset, printed.trained_on[result.benchmark])
    return conditions or _other_variant(result, printed.named.get(result.label))


def other_conditions(result: Result, dataset: str, trained_on: str = "") -> list[str]:
    """Return how a result's data, scale, splits and code depart from those of a score on `dataset`."""
    training = trained_on or dataset
    is_own_set = result.trained_on == result.data
    is_crossed = is_own_set and any(row.train_split != row.split for row in result.rows)
    if result.data != dataset:
        return [f"scored on {result.data}, not {dataset}"]
    holds = {
        f"trained on {result.trained_on}, not {training}": result.trained_on not in ("", training),
        f"{result.scale} scale": result.scale not in ("", "paper"),
        f"{len(result.splits)} of {result.all_splits} splits": result.partial_splits,
        "scored on splits that it was not trained for": is_crossed,
        "trained elsewhere, by an unknown recipe": result.imported or result.method == OUTSIDE,
        "trained by other code": result.other_code,
    }
    return [words for words in holds if holds[words]]


def _other_variant(result: Result, row: QuotedRow | None) -> list[str]:
    """Return how a result departs from the quoted row that its label names."""
    if row is None:
        return ["named like no quoted row"]
    if row.variant is None:
        return [f"the quoted {row.label} is no variant of a preset"]
    for name in TESTING:
        if name in row.details and row.details[name] != getattr(result, name):
            return [f"the quoted row has {in_words({name: row.details[name]})}"]
    if result.variant != row.variant:
        return [f"it is {_described(result.variant)}, and the quoted row is {_described(row.variant)}"]
    return []


def mark_misnamed(found: list[Result], printed: Printed) -> None:
    """Add a remark to each result that is named like a quoted variant and lacks part of it."""
    for result in found:
        row = printed.named.get(result.label)
        if row and row.variant and result.method != OUTSIDE and not row.variant.is_part_of(result.variant):
            result.remarks.insert(0, "not the quoted variant")


def _described(variant: Variant) -> str:
    """Put a variant into words."""
    return f"{variant.method} with {in_words(variant.changes)}" if variant.changes else f"plain {variant.method}"
