"""How tables say what was measured."""

from collections.abc import Sequence

from reidkit.report.tables.statistics import Result


def metric_name(metric: str) -> str:
    return f"R-{metric[1:]}" if metric.startswith("R") else metric


def signed(value: float) -> str:
    return f"{value:+z.2f}".replace("-", "−")


def provenance(found: Sequence[Result]) -> str:
    """Scale, data, protocols and gallery draw of results at one scale: a sentence for each data set."""
    sets: dict[tuple[str, ...], list[Result]] = {}
    for result in found:
        sets.setdefault(result.conditions, []).append(result)
    return " ".join(map(_sentence, sets.values()))


def _sentence(found: Sequence[Result]) -> str:
    first = found[0]
    training = f", trained on {first.trained_on}" if first.trained_on != first.data else ""
    protocols = dict.fromkeys(result.protocol for result in found)
    details = f"{', '.join(protocols)} protocol{'s' if len(protocols) > 1 else ''}"
    trials = sorted({int(count) for result in found for count in result.scores["trials"]})
    if first.draw != "fixed":
        details += f"; {first.draw} draw of {' or '.join(map(str, trials))} galleries"
    return f"Measured on {first.data} at {first.scale} scale{training} ({details})."
