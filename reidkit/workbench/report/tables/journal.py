"""A table to put in a paper as it stands: the user's caption, columns and order."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, groupby
from math import isfinite
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.workbench.report.printed import Benchmark, Printed, QuotedRow
from reidkit.workbench.report.provenance import provenance_of
from reidkit.workbench.runs.score_rows import METRICS

from .escaping import Styled, extended
from .grid import Block
from .layout import Cell, Layout, Names, Row, chosen, cited, is_one_row, word_columns
from .quoted import Quoted, quoted_table
from .result import (
    Result,
    benchmark_headings,
    conditions_in_words,
    grouped,
    marked,
    metric_name,
    precision_notes,
    subject,
)
from .scores import Scores
from .statistics import results
from .table import Table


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
    """Makes a table to submit: quoted and measured rows under one header, with the best scores in bold.

    `rows`, `columns`, `metrics` and `ticks` each choose and order: give a list of names, or a dict from
    names to the text to show. All text is escaped, unless it is `rk.report.Latex`. The caption gains a
    sentence for scores that are not benchmark results. Anything that makes a row doubtful, such as a
    collapsed run, follows its name in square brackets.

    Args:
        scores: What `rk.evaluate` returns, a dict from labels to results of `rk.score`, or a list of both.
        quoted: The rows to quote: a paper's table such as "lpgat/table1", a CSV file or a DataFrame.
        caption: The table's caption.
        label: Its LaTeX label, such as "tab:main".
        rows: The labels of quoted and measured rows. By default, all of them.
        columns: Protocols, data sets, or both as in "regdb/visible-to-infrared". By default, all of them.
        metrics: The metrics under each of those columns.
        ticks: Components and switches, ticked for the rows that had them. Any other setting shows its value.
        digits: The number of decimals.
        spread: Whether to add the standard deviation between seeds.
        bold: Whether to set each column's best score in bold. A row with a collapsed run never is.
        wide: Whether to make a `table*`, across both columns of a page.

    Returns:
        A table that shows itself in a notebook. It has `.to_latex()` and `.save(stem)`.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        full = rk.presets.lpgat(data, "smoke")
        scores = rk.evaluate(rk.train({"Baseline": full.without("c3l"), "Ours": full}), "all-single")
        print(rk.report.journal_table(scores, caption="Ablation.", ticks=["c3l"]).to_latex())
    """
    if not isinstance(caption, str) or not re.fullmatch(r"[\w:./+-]*", str(label), re.ASCII):
        raise ReidkitError(
            f'Expected text as the caption and a label such as "tab:main". Found {caption!r}, {label!r}.'
        )
    if digits not in range(7):
        raise ReidkitError(f"Expected 0 to 6 digits after the point. Found {digits!r}.")
    found = results(scores)
    printed = Printed() if quoted is None else quoted_table(quoted, found)
    benchmarks = list(dict.fromkeys([*(result.benchmark for result in found), *printed.headings]))
    layout = Layout(
        _headings(columns, benchmarks),
        chosen("metric", metrics, {metric: metric_name(metric) for metric in METRICS}),
        *word_columns(ticks, found, printed),
    )
    measured_rows = grouped([result for result in found if result.benchmark in layout.headings], "label")
    quoted_rows = printed.rows
    if columns:  # leave out the quoted rows that have no score in them
        quoted_rows = [row for row in quoted_rows if any(isfinite(row.number(place)) for place in layout.places)]
    named = _named_rows(rows, quoted_rows, measured_rows)
    quoted_rows = [row for _, row in named if isinstance(row, QuotedRow)]
    shown = [result for _, row in named if isinstance(row, list) for result in row]
    if not shown or not layout.metrics:
        raise ReidkitError("No measured score is left. Choose at least one metric, and rows and columns that have it.")
    _check(shown)

    lines = []
    cells = []
    blocks = []
    for is_quoted, alike in groupby(named, key=lambda pair: isinstance(pair[1], QuotedRow)):
        blocks.append(Block("", [], emphasised=not is_quoted))
        for name, row in alike:
            if is_quoted:
                lines.append([name, *layout.quoted_words(row)])
                cells.append([Cell(row.number(place)) for place in layout.places])
            else:
                doubts = marked("", (doubt for result in row for doubt in result.doubts))
                lines.append([extended(name, doubts), *layout.measured_words(row)])
                cells.append(layout.measured_cells(row))
            blocks[-1].rows.append(lines[-1])
    grid = layout.grid(["Method"], blocks)
    for column in zip(*cells, strict=True):
        for line, text in zip(lines, _column_texts(column, int(digits), spread, bold), strict=True):
            if "±" in text:  # so that the means stand under one another
                grid.sides[len(line)] = "l"
            line.append(text)

    notes = [printed.source] if quoted_rows else []
    notes.append("Scores are percentages. A measured one is the mean over seeds, and ± their standard deviation.")
    for result in shown:
        runs = f"{result.extent} of {result.method}: {result.record['run_keys']}"
        notes.append(f"{result.name}: {conditions_in_words([result])} {runs.rstrip(': ')}.")
    frame = layout.frame(quoted_rows, shown)
    return Table(_caption(caption, shown), frame, [grid], notes, provenance_of(shown), label, wide, for_journal=True)


def _headings(columns: Names | None, benchmarks: list[Benchmark]) -> dict[Benchmark, tuple[str, ...]]:
    """Returns the headings of the chosen benchmarks. A text that is given for several spans them."""
    if columns is None:
        return benchmark_headings(benchmarks)
    picks = defaultdict(list)
    for benchmark in benchmarks:
        for name in (*benchmark, "/".join(benchmark)):
            picks[name].append(benchmark)
    texts = chosen("column", columns, {name: name for name in picks})
    if not isinstance(columns, Mapping):
        return benchmark_headings(list(dict.fromkeys(benchmark for name in texts for benchmark in picks[name])))
    return {
        benchmark: (text, *heading)
        for name, text in texts.items()
        for benchmark, heading in benchmark_headings(picks[name]).items()
    }


def _named_rows(rows: Names | None, quoted: Sequence[QuotedRow], measured: Sequence[Row]) -> list[tuple[str, Any]]:
    """Returns the chosen rows in order, each after the text to show for it."""
    ours = {row[0].label: row for row in measured}
    # A quoted row also answers to its printed label, unless that is a measured row's, as "Ours" may be.
    theirs = {row.label: row for row in quoted if row.label not in ours} | {row.name: row for row in quoted}
    usual = {name: row.name for name, row in theirs.items()} | {name: name for name in ours}

    def quoted_name(text: str, row: QuotedRow) -> str:
        """Cites a quoted row, and tells it from a measured row of the same name."""
        return cited(extended(text, " (quoted)") if row.name in ours else text, row)

    if rows is None:
        return [*((quoted_name(row.name, row), row) for row in quoted), *ours.items()]
    named: list[Any] = []
    for name, text in chosen("row", rows, usual).items():
        if name in theirs:
            named.append((quoted_name(text, theirs[name]), theirs[name]))
        if name in ours:
            named.append((text, ours[name]))
    return named


def _check(shown: Sequence[Result]) -> None:
    """Refuses a row that holds two experiments, and a column whose rows faced different tests."""
    for row in grouped(shown, "label"):
        for first, second in combinations(row, 2):
            # Fine-tuning on each set starts from another run, so `changes` may differ between training sets.
            differs = first.changes != second.changes and first.trained_on == second.trained_on
            if differs or first.method != second.method or not is_one_row(first, second):
                both = " and ".join(f"{one.name} (on {subject(one)}, {one.protocol})" for one in (first, second))
                raise ReidkitError(f"One label names two results: {both}. Keep one, or give each its own label.")
    for column in grouped(shown, "benchmark"):
        tests = [alike[0] for alike in grouped(column, "draw", "splits")]
        if len(tests) > 1:
            both = ", but ".join(f"{one.label!r} has the {one.draw} draw and splits {one.splits}" for one in tests)
            raise ReidkitError(f"On {', '.join(tests[0].benchmark)}, {both}. Score the rows of one column in one way.")


def _column_texts(cells: Sequence[Cell], digits: int, spread: bool, bold: bool) -> list[str]:
    """Writes one column's scores. Those that read alike tie, and a lone score is not the best of anything."""
    scored = [cell for cell in cells if isfinite(cell.mean)]
    sound = [cell.mean for cell in scored if not cell.collapsed]
    best = f"{max(sound):.{digits}f}" if bold and sound and len(scored) > 1 else None
    texts: list[str] = []
    for cell in cells:
        text = f"{cell.mean:.{digits}f}" if isfinite(cell.mean) else "–"
        is_best = text == best and not cell.collapsed
        source = rf"\textbf{{{text}}}" if is_best else text.replace("–", "--")
        if spread and isfinite(cell.seed_sd):
            text += f" ± {cell.seed_sd:.{digits}f}"
            source += rf"{{\scriptsize$\,\pm\,${cell.seed_sd:.{digits}f}}}"
        texts.append(Styled(text, source, is_best))
    return texts


def _caption(caption: str, shown: Sequence[Result]) -> str:
    """Adds to the user's caption what a reader must know of the data, the scale and the precision."""
    subjects: dict[str, dict[str, None]] = defaultdict(dict)
    for result in shown:
        if not result.provenance.is_benchmark:
            subjects[subject(result)][result.label] = None
    everyone = len(grouped(shown, "label"))
    parts = [
        words if len(labels) == everyone else f"{words} ({', '.join(labels)})" for words, labels in subjects.items()
    ]
    sentences = [f"Measured on {' and on '.join(parts)}: not benchmark results."] if parts else []
    if any(result.provenance.has_data("simulated_infrared") for result in shown):
        sentences.append("The infrared images are simulated.")
    return extended(caption, " ", " ".join(sentences + precision_notes(shown)))
