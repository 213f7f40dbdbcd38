"""How tables say what was measured."""

from collections.abc import Collection, Iterable, Sequence
from math import isnan

from reidkit.workbench.data.facts import SETS
from reidkit.workbench.report.printed import Benchmark
from reidkit.workbench.report.tables.result import Result, grouped
from reidkit.workbench.report.tables.scores import OUTSIDE

_PROTOCOLS = {
    "all-single": "All search, single-shot",
    "all-multi": "All search, multi-shot",
    "indoor-single": "Indoor search, single-shot",
    "indoor-multi": "Indoor search, multi-shot",
}


def metric_name(metric: str) -> str:
    """Return a metric's heading, such as "R-1" for "R1"."""
    return metric.replace("R", "R-")


def signed(value: float) -> str:
    """Write a difference with its sign and two decimals, or nothing for NaN."""
    return "" if isnan(value) else f"{value:+z.2f}".replace("-", "−")


def benchmark_headings(benchmarks: Collection[Benchmark]) -> dict[Benchmark, tuple[str, ...]]:
    """Return the set's title over the protocol's name, each only where it tells the columns apart."""
    if len(benchmarks) == 1:
        return dict.fromkeys(benchmarks, ())
    has_several_sets = len(dict(benchmarks)) > 1
    headings: dict[Benchmark, tuple[str, ...]] = {}
    for dataset, protocol in benchmarks:
        title = SETS[dataset].title if dataset in SETS else dataset
        name = _PROTOCOLS.get(protocol, protocol.replace("-", " ").capitalize())
        headings[dataset, protocol] = (title, name) if has_several_sets else (name,)
    return headings


def precision_notes(found: Iterable[Result]) -> list[str]:
    """Return a note that names the rows whose seeds ran in different precisions, if there are any."""
    mixed = dict.fromkeys(
        f"{result.label} ({' and '.join(result.distinct('precision'))})"
        for result in found
        if len(result.distinct("precision")) > 1
    )
    return [f"Seeds that ran in different precisions are pooled: {', '.join(mixed)}."] if mixed else []


def subject(result: Result, with_splits: bool = True) -> str:
    """Say what a result was measured on, as in "regdb at short scale, 2 of 10 splits"."""
    words = f"{result.data} at {result.scale} scale" if result.scale else result.data
    if result.trained_on not in ("", result.data):
        words += f", trained on {result.trained_on}"
    if with_splits and result.partial_splits:
        words += f", {len(result.splits)} of {result.all_splits} splits"
    return words


def conditions_in_words(found: Sequence[Result]) -> str:
    """Give the data, scale, protocols and gallery samples of results, in a sentence for each set."""
    sentences = []
    for alike in grouped(found, "conditions"):
        first = alike[0]
        protocols = dict.fromkeys(result.protocol for result in alike)
        details = ", ".join(protocols) + (" protocols" if len(protocols) > 1 else " protocol")
        if first.draw != "fixed":
            trials = dict.fromkeys(str(row.trials) for result in alike for row in result.rows)
            details += f"; {first.draw} draw of {' or '.join(trials)} galleries"
        verb = "Features made elsewhere, scored" if first.method == OUTSIDE else "Measured"
        sentences.append(f"{verb} on {subject(first, with_splits=False)} ({details}).")
    return " ".join(sentences)
