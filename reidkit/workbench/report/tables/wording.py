"""How tables say what was measured."""

from collections.abc import Sequence

from reidkit.workbench.data.facts import SETS
from reidkit.workbench.report.tables.scores import OUTSIDE
from reidkit.workbench.report.tables.statistics import Result

_PROTOCOLS = {
    f"{search}-{shot}": f"{search.capitalize()} search, {shot}-shot"
    for search in ("all", "indoor")
    for shot in ("single", "multi")
}


def metric_name(metric: str) -> str:
    return f"R-{metric[1:]}" if metric.startswith("R") else metric


def signed(value: float) -> str:
    return f"{value:+z.2f}".replace("-", "−")


def benchmark_headings(benchmarks: Sequence[tuple[str, str]]) -> dict[tuple[str, str], tuple[str, ...]]:
    """The set's title over the protocol's name, each only where it tells the columns apart."""
    several = len({dataset for dataset, _ in benchmarks}) > 1
    headings = {}
    for dataset, protocol in benchmarks:
        title = [SETS[dataset].title if dataset in SETS else dataset] * several
        way = _PROTOCOLS.get(protocol, protocol.replace("-", " ").capitalize())
        headings[dataset, protocol] = (*title, way) if len(benchmarks) > 1 else ()
    return headings


def precision_notes(found: Sequence[Result]) -> list[str]:
    mixed = {f"{result.label} ({' and '.join(result.precisions)})": 0 for result in found if result.precisions[1:]}
    return [f"Seeds that ran in different precisions are pooled: {', '.join(mixed)}."] if mixed else []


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
    if first.method == OUTSIDE:
        return f"Features made elsewhere, scored on {first.data} ({details})."
    return f"Measured on {first.data} at {first.scale} scale{training} ({details})."
