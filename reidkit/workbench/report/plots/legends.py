"""Short names for the lines and scores on a plot."""

from collections.abc import Sequence


def distinguishing(descriptions: Sequence[Sequence[str]]) -> list[list[str]]:
    """Keeps, of each line's list of facts, only the facts in which the lines differ."""
    varies = [len(set(column)) > 1 for column in zip(*descriptions, strict=True)]
    names = []
    for facts in descriptions:
        kept = [fact for fact, differs in zip(facts, varies, strict=True) if differs and fact]
        names.append(list(dict.fromkeys(kept)))
    return names


def metric_title(metric: str) -> str:
    """Writes a metric's name in full, such as "Rank-1" for "R1"."""
    return metric.replace("R", "Rank-")
