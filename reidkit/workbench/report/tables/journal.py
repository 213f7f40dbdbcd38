"""A table to put in a paper as it stands: the user's caption, columns and order, with its provenance in comments."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.report.printed import Printed, number
from reidkit.workbench.report.provenance import provenance_of
from reidkit.workbench.report.tables import formats
from reidkit.workbench.report.tables.comparison import measured_record, quoted_records, tidy
from reidkit.workbench.report.tables.escaping import latex
from reidkit.workbench.report.tables.grid import NO, YES, Block, Grid, Styled
from reidkit.workbench.report.tables.quoted import Benchmark, Quoted, quoted_table
from reidkit.workbench.report.tables.scores import INCOMPLETE, OUTSIDE, Scores
from reidkit.workbench.report.tables.statistics import Result, results, splits_in_words
from reidkit.workbench.report.tables.table import Table
from reidkit.workbench.report.tables.ticks import HEADINGS, Names, named, tick, tick_headings, tick_of
from reidkit.workbench.report.tables.wording import benchmark_headings, metric_name, precision_notes, provenance
from reidkit.workbench.runs.score_rows import METRICS

_NOTHING_QUOTED = Printed("", "Method", [], [], {})


@dataclass(frozen=True, eq=False, repr=False)
class JournalTable(Table):
    """In LaTeX its notes are comments."""

    label: str = ""
    wide: bool = False

    def to_latex(self, note: str = "") -> str:
        return formats.to_journal(self.title, self.label, self.grids[0], self._notes(note), self.wide)


@dataclass(frozen=True)
class _Line:
    quoted: bool
    name: str
    words: list[str]  # under the headings of details and ticks
    numbers: list[tuple[float, float]]  # each column's mean, and spread between seeds


def journal_table(
    scores: Scores,
    quoted: Quoted | None = None,
    *,
    caption: str = "",
    label: str = "",
    rows: Names | None = None,
    columns: Names | None = None,
    metrics: Names = ("R1", "mAP"),
    ticks: Names = (),
    digits: int = 2,
    spread: bool = True,
    bold: bool = True,
    wide: bool = False,
) -> Table:
    """Quoted and measured rows under one heading, with each column's best in bold.

    `rows` (labels), `columns` (protocols, data sets or "regdb/visible-to-infrared"), `metrics` and `ticks` each choose
    and order: a list of names, or a dict from names to the text to show. Text stays text unless it is `Latex`.
    The caption gains a sentence if any score is from generated people, a small scale or only some splits.
    """
    if not isinstance(caption, str) or not re.fullmatch(r"[\w:./+-]*", str(label)):
        raise ReidkitError(
            f'Expected text as the caption and a label such as "tab:main". Found {caption!r}, {label!r}.'
        )
    if digits not in range(7):
        raise ReidkitError(f"Expected 0 to 6 digits after the point. Found {digits!r}.")
    found = results(scores)
    measured = [result.benchmark for result in found]
    printed = _NOTHING_QUOTED if quoted is None else quoted_table(quoted, measured)
    headings = _headings(columns, list(dict.fromkeys([*measured, *(column.benchmark for column in printed.columns)])))
    metric_texts = _chosen("metric", metrics, {metric: metric_name(metric) for metric in METRICS})
    tick_texts = tick_headings(ticks, found)
    places = [(benchmark, metric) for benchmark in headings for metric in metric_texts]

    inside = [result for result in found if result.benchmark in headings]
    lines = _quoted_lines(printed, places, tick_texts)
    details = _details(printed, tick_texts)
    lines += [_measured_line(row, places, len(details), tick_texts, found) for row in _by_label(inside)]
    names = _chosen("row", rows, {line.name: line.name for line in lines})
    if rows is not None:
        lines = [line for name in names for line in lines if line.name == name]
    shown = [result for result in inside if result.label in names]
    if not shown:
        raise ReidkitError("These rows and columns leave no measured score. Choose some that have one.")
    _check_columns(shown)

    blocks: list[Block] = []
    scored = _cells(lines, int(digits), spread, bold)
    for n, (line, cells) in enumerate(zip(lines, scored, strict=True)):
        if not n or line.quoted != lines[n - 1].quoted:
            blocks.append(Block("", [], emphasised=not line.quoted))
        cite = printed.details.get(line.name, {}).get("cite") if line.quoted else None
        blocks[-1].rows.append([_cited(names[line.name], cite), *map(_ticked, line.words), *cells])
    words = [(text,) for text in ("Method", *details, *tick_texts.values())]
    numbers = [(*headings[benchmark], metric_texts[metric]) for benchmark, metric in places]
    centred = range(1 + len(details), len(words))
    # A column with spreads aligns left, so that its means stand under one another.
    right = [not any("±" in cell for cell in column) for column in zip(*scored, strict=True)]
    grid = Grid([*words, *numbers], [False] * len(words) + right, blocks, centred)

    records = [
        record
        for record in quoted_records(printed)
        if record["label"] in names and ((record["dataset"], record["protocol"]), record["metric"]) in places
    ]
    records += [measured_record(result, metric) for result in shown for metric in metric_texts]
    notes = [printed.source] * any(line.quoted for line in lines) + _provenance(shown)
    return JournalTable(_caption(caption, shown), tidy(records), [grid], notes, provenance_of(shown), label, wide)


def _chosen(kind: str, names: Names | None, usual: Mapping[str, str]) -> dict[str, str]:
    chosen = dict(usual) if names is None else named(f"{kind}s", names, usual)
    if not chosen:
        raise ReidkitError(f"Expected at least one {kind}. Choose from: {', '.join(usual)}.")
    for name in chosen.keys() - usual.keys():
        raise unknown(kind, name, usual)
    return chosen


def _headings(columns: Names | None, benchmarks: list[Benchmark]) -> dict[Benchmark, tuple[str, ...]]:
    """A name that picks several benchmarks spans them."""
    if columns is None:
        return benchmark_headings(benchmarks)
    names = {benchmark: (*benchmark, "/".join(benchmark)) for benchmark in benchmarks}
    chosen = _chosen("column", columns, {name: name for known in names.values() for name in known})
    picked = {name: [benchmark for benchmark in benchmarks if name in names[benchmark]] for name in chosen}
    if not isinstance(columns, Mapping):
        return benchmark_headings(list(dict.fromkeys(benchmark for group in picked.values() for benchmark in group)))
    return {
        benchmark: (chosen[name], *heading)
        for name, group in picked.items()
        for benchmark, heading in benchmark_headings(group).items()
    }


def _details(printed: Printed, ticks: Mapping[str, str]) -> list[str]:
    """The quoted rows' columns of the user's own, such as a venue."""
    names = dict.fromkeys(name for facts in printed.details.values() for name in facts)
    return [name for name in names if name not in ("cite", *HEADINGS, *ticks)]


def _quoted_lines(printed: Printed, places: Sequence[tuple[Benchmark, str]], ticks: Mapping[str, str]) -> list[_Line]:
    """Those that have a score in some column."""
    columns, lines = {column.benchmark: column for column in printed.columns}, []
    for label in printed.rows:
        values = [
            number(printed.cell(label, columns[at], metric)) if at in columns and metric in printed.metrics else np.nan
            for at, metric in places
        ]
        words = [tick_of(printed.details.get(label, {}).get(name, "")) for name in (*_details(printed, ticks), *ticks)]
        if np.isfinite(values).any():
            lines.append(_Line(True, label, words, [(value, np.nan) for value in values]))
    return lines


def _by_label(found: Sequence[Result]) -> list[list[Result]]:
    """A row has no marks to tell two things apart, so each label must be one thing."""
    rows: dict[str, list[Result]] = {}
    for result in found:
        for other in rows.setdefault(result.label, []):
            tuned_apart = result.trained_on != other.trained_on and result.method == other.method
            if result.benchmark == other.benchmark or not (tuned_apart or result.same_variant(other)):
                both = " and ".join(f"{r.name} ({provenance([r]).removesuffix('.')})" for r in (other, result))
                raise ReidkitError(f"One label names two results: {both}. Keep one, or give each its own label.")
        rows[result.label].append(result)
    return list(rows.values())


def _measured_line(
    row: Sequence[Result],
    places: Sequence[tuple[Benchmark, str]],
    details: int,
    ticks: Mapping[str, str],
    found: Sequence[Result],
) -> _Line:
    words = ["/".join(dict.fromkeys(tick(result, name, found) for result in row)) for name in ticks]
    statistics = [next((r.statistics(metric) for r in row if r.benchmark == at), {}) for at, metric in places]
    numbers = [(each.get("mean", np.nan), each.get("seed_sd", np.nan)) for each in statistics]
    return _Line(False, row[0].label, [*[""] * details, *words], numbers)


def _check_columns(shown: Sequence[Result]) -> None:
    """The measured rows of a column are ranked against each other, so they must have faced one test."""
    tests: dict[Benchmark, dict[str, str]] = {}
    for result in shown:
        splits = f"splits {splits_in_words([(n, n) for n in result.splits])}"
        tests.setdefault(result.benchmark, {})[f"the {result.draw} draw and {splits}"] = result.label
    for (dataset, protocol), kinds in tests.items():
        if len(kinds) > 1:
            both = ", but ".join(f"{label!r} has {test}" for test, label in kinds.items())
            raise ReidkitError(f"On {dataset}, {protocol}, {both}. Score the rows of one column in one way.")


def _cells(lines: Sequence[_Line], digits: int, spread: bool, bold: bool) -> list[list[str]]:
    """Scores that read alike tie. A lone score is not the best of anything."""
    columns = []
    for numbers in zip(*(line.numbers for line in lines), strict=True):
        means = [float(f"{mean:.{digits}f}") for mean, _ in numbers]
        rivals = [mean for mean in means if np.isfinite(mean)]
        cells: list[str] = []
        for mean, (_, deviation) in zip(means, numbers, strict=True):
            best = bold and len(rivals) > 1 and mean == max(rivals)
            text = f"{mean:.{digits}f}" if np.isfinite(mean) else "–"
            source = rf"\textbf{{{text}}}" if best else text.replace("–", "--")
            if spread and np.isfinite(deviation):
                text += f" ± {deviation:.{digits}f}"
                source += rf"{{\scriptsize$\,\pm\,${deviation:.{digits}f}}}"
            cells.append(Styled(text, source, best))
        columns.append(cells)
    return [list(cells) for cells in zip(*columns, strict=True)]


def _cited(name: str, key: str | None) -> str:
    return Styled(f"{name} [{key}]", rf"{latex(name)}~\cite{{{key}}}") if key else name


def _ticked(text: str) -> str:
    return {YES: Styled(YES, r"\checkmark"), NO: Styled(NO, r"$\times$")}.get(text, text)


def _caption(caption: str, shown: Sequence[Result]) -> str:
    """With a sentence on the scores that a reader would otherwise take for a benchmark's."""
    trials: dict[str, dict[str, None]] = {}
    for result in shown:
        made_up = any(name.startswith("generated-") for name in (result.data, result.trained_on))
        small, partial = result.scale not in ("", "paper"), len(result.splits) < result.all_splits
        if made_up or small or partial or result.data.startswith(INCOMPLETE) or result.data.endswith("-held-out"):
            words = f"on {result.data}" + f" at {result.scale} scale" * small
            words += f", trained on {result.trained_on}" * (result.trained_on not in ("", result.data))
            words += f", {len(result.splits)} of {result.all_splits} splits" * partial
            trials.setdefault(words, {})[result.label] = None
    everyone = {result.label for result in shown}
    parts = [words if set(labels) == everyone else f"{words} ({', '.join(labels)})" for words, labels in trials.items()]
    if not parts:
        return caption
    sentence = f"Measured {' and '.join(parts)}: not benchmark results."
    return Styled(f"{caption} {sentence}".strip(), f"{latex(caption)} {latex(sentence)}".strip())


def _provenance(shown: Sequence[Result]) -> list[str]:
    notes = ["Scores are percentages. A measured one is the mean over seeds, and ± their standard deviation."]
    for result in shown:
        runs = "" if result.method == OUTSIDE else f" of {result.method}: {' '.join(result.runs['run'])}"
        notes.append(f"{result.name}: {provenance([result])} {result.extent}{runs}.")
    return notes + precision_notes(shown)
