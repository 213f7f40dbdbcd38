"""Scores quoted from other papers, in the user's own CSV file or DataFrame."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.data.facts import PROTOCOLS
from reidkit.workbench.data.spreadsheet import below_header
from reidkit.workbench.report.printed import Column, Printed, Variant, printed_table
from reidkit.workbench.report.tables.ticks import HEADINGS
from reidkit.workbench.report.tables.wording import benchmark_headings
from reidkit.workbench.runs.score_rows import METRICS

Quoted: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Benchmark = tuple[str, str]  # data set and protocol

_METRICS = {name.lower(): name for name in METRICS}
_ALIASES = {"label": "method", "citation": "cite", "citekey": "cite", "key": "cite"}
_ALIASES |= {"fliptest": "flip_test", "mirror": "flip_test", "trainedon": "trained_on"}
_OWN = ("method", "dataset", "protocol", "trained_on", "preset", "cite", "rerank")
_GAPS = ("", "-", "–", "—", "n/a", "na", "nan")
_FLAGS = dict.fromkeys(("true", "yes", "1", "1.0", "✓"), True) | dict.fromkeys(("false", "no", "0", "0.0"), False)


def quoted_table(quoted: Quoted, measured: Sequence[Benchmark]) -> Printed:
    """A paper's table by its name, or the user's own rows. Those that name no benchmark are on the measured one."""
    if isinstance(quoted, str) and not Path(quoted).suffix:
        return printed_table(quoted)
    if isinstance(quoted, pd.DataFrame):
        source, frame = "the DataFrame", quoted.reset_index(drop=not any(quoted.index.names))
        header = list(map(str, frame.columns))
        lines = [
            (f"Row {n}", cells) for n, cells in enumerate(frame.astype("string").fillna("").to_numpy().tolist(), 1)
        ]
    elif isinstance(quoted, str | os.PathLike):
        source, (header, lines) = Path(quoted).name, _read(Path(quoted))
    else:
        raise ReidkitError(
            f'Expected a table\'s name such as "lpgat/table3", a CSV file or a DataFrame, but got {quoted!r:.60}.'
        )
    names = [_column_name(heading) for heading in header]
    if "method" not in names or not set(names) & set(METRICS) or not lines:
        raise ReidkitError(
            f"Quoted scores need rows under a column called method and some of {', '.join(METRICS)}, with a row for "
            f"each dataset and protocol, but {source} has {len(lines)} under {', '.join(header)}."
        )
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise ReidkitError(f"Two columns of {source} mean {repeated[0]}. Keep one, and give each protocol its own row.")
    rows: dict[tuple[str, Benchmark], dict[str, Any]] = {}
    for where, cells in lines:
        try:
            row = _row(names, cells)
            if rows.setdefault((row["method"], _benchmark(row, measured)), row) is not row:
                raise ReidkitError(f"{row['method']} is there twice. Give each row its own name, dataset or protocol.")
        except ReidkitError as error:
            raise ReidkitError(f"{where} of {source}: {error}") from None
    return _printed(rows, [name for name in names if name in METRICS], source)


def _read(file: Path) -> tuple[list[str], list[tuple[str, list[str]]]]:
    def under(name: str) -> tuple[list[str], list[tuple[str, list[str]]]]:
        header, records = below_header(file, (name,))
        return [heading.capitalize() for heading in header], [(f"Line {line}", cells) for line, cells in records]

    with suppress(ReidkitError):
        return under("label")
    return under("method")


def _column_name(heading: str) -> str:
    """Rank-1 (%), R@1 and r1 are all R1. A heading that means nothing here is kept, and shown."""
    plain = re.sub(r"[\W_]", "", heading.lower())
    metric = _METRICS.get(re.sub("^(rank|top)", "r", plain))
    return metric or _ALIASES.get(plain) or (plain if plain in _OWN else heading.strip())


def _row(names: Sequence[str], cells: Sequence[str]) -> dict[str, Any]:
    if any(cells[len(names) :]):
        raise ReidkitError(f"{len(cells)} cells under {len(names)} headings. Quote any cell with a separator in it.")
    pairs = zip(names, map(str.strip, cells), strict=False)
    row: dict[str, Any] = {name: text for name, text in pairs if name and text.lower() not in _GAPS}
    if "method" not in row:
        raise ReidkitError("no method. Fill it in, or delete the row.")
    for name in row.keys() & METRICS:
        row[name] = row[name].removesuffix("%").strip().replace(",", ".")
        if not re.fullmatch(r"\d+(\.\d+)?", row[name]) or float(row[name]) > 100:
            raise ReidkitError(f"{name} is {row[name]!r}. Expected a percentage such as 69.88, or a dash.")
    if max((float(row[name]) for name in row.keys() & METRICS), default=100) <= 1:
        raise ReidkitError("the scores look like fractions. Expected percentages, such as 69.88.")
    for name in row.keys() & HEADINGS:
        if row[name].lower() not in _FLAGS:
            raise ReidkitError(f"{name} is {row[name]!r}. Expected yes or no.")
        row[name] = _FLAGS[row[name].lower()]
    if "cite" in row:
        row["cite"] = re.sub(r"\s*,\s*", ",", row["cite"])
        if not re.fullmatch(r"[\w:./+,-]+", row["cite"]):
            raise ReidkitError(f"cite is {row['cite']!r}. Expected a BibTeX key alone, such as ye2021channel.")
    return row


def _benchmark(row: dict[str, Any], measured: Sequence[Benchmark]) -> Benchmark:
    dataset, protocol = row.pop("dataset", "").lower(), row.pop("protocol", "").lower()
    known = [(name, way) for name, ways in PROTOCOLS.items() for way in ways]
    if dataset and dataset not in (sets := {name for name, _ in (*measured, *known)}):
        raise unknown("dataset", dataset, sets)
    for among in (dict.fromkeys(measured), known):
        fitting = [(name, way) for name, way in among if dataset in ("", name) and protocol in ("", way)]
        if len(fitting) > 1:
            choices = " or ".join(map(" ".join, fitting))
            raise ReidkitError(f"this could be {choices}. Say which in columns called dataset and protocol.")
        if fitting:
            return fitting[0]
    raise unknown("protocol", protocol, {way for name, way in (*measured, *known) if dataset in ("", name)})


def _printed(rows: dict[tuple[str, Benchmark], dict[str, Any]], metrics: list[str], source: str) -> Printed:
    details: dict[str, dict[str, Any]] = {label: {} for label, _ in rows}
    training: dict[Benchmark, str] = {}
    for (label, benchmark), row in rows.items():
        trained_on = row.pop("trained_on", "").lower()
        if training.setdefault(benchmark, trained_on) != trained_on:
            raise ReidkitError(f"The rows of {source} on {' '.join(benchmark)} differ in trained_on. Quote one kind.")
        for name, value in row.items():
            if name not in (*METRICS, "method") and details[label].setdefault(name, value) != value:
                raise ReidkitError(f"The rows of {label} in {source} differ in {name}. Give each its own name.")
    headings = benchmark_headings(list(training))
    columns = [Column(list(headings[benchmark]), *benchmark, training[benchmark]) for benchmark in training]
    cells = {
        label: [rows.get((label, benchmark), {}).get(metric, "-") for benchmark in training for metric in metrics]
        for label in details
    }
    variants = {label: Variant(facts.pop("preset")) for label, facts in details.items() if "preset" in facts}
    title, heading = "Quoted and measured scores", f"Quoted from {source}."
    return Printed(title, "Method", metrics, columns, cells, variants=variants, details=details, source=heading)
