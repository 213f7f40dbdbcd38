"""Scores quoted from other papers, in the user's own CSV file or DataFrame."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from reidkit.errors import ReidkitError, unknown
from reidkit.workbench.data.facts import SETS
from reidkit.workbench.data.spreadsheet import below_header
from reidkit.workbench.report.printed import Benchmark, Printed, QuotedRow, Variant, printed_table
from reidkit.workbench.runs.score_rows import METRICS

from .result import TESTING, Result, benchmark_headings

Quoted: TypeAlias = str | os.PathLike[str] | pd.DataFrame

# For each column that has a meaning, a pattern for its heading in lower case and without punctuation.
_HEADINGS = {
    "method": "methods?|label",
    "dataset": "datasets?",
    "protocol": "protocols?",
    "trained_on": "trainedon|train(ing)?(set|data)",
    "preset": "preset",
    "cite": "cite|citation|citekey|key",
    "flip_test": "flip(test|averaging)?|mirror",
    "rerank": "rerank(ing|ed)?",
} | {metric: re.sub("^r", "(r|rank|top)", metric.lower()) for metric in METRICS}
# Cells that say where a score was measured. They must not pass for remarks under another heading.
_MODALITY = "(v|vis|visible|rgb|i|ir|infrared|t|thermal)"
_CELLS = {
    "dataset": "(sysu|regdb|llcm|market|ward|occluded|partial)(mm01|1501|ir|duke|dukemtmc|reid|ilids)?",
    "protocol": f"(all|indoor)(search)?((single|multi)(shot)?)?|(single|multi)shot|{_MODALITY}(to|2)?{_MODALITY}",
}
_GAP = r"[-–—−]*|n/?a|nan"
_YES = ("true", "yes", "1", "1.0", "✓")
_NO = ("false", "no", "0", "0.0", "×", "✗")


def quoted_table(quoted: Quoted, found: Sequence[Result]) -> Printed:
    """Returns a paper's table, or reads the user's rows. Rows that name no benchmark are on that of `found`."""
    if isinstance(quoted, str) and not Path(quoted).suffix:
        return printed_table(quoted)
    if isinstance(quoted, pd.DataFrame):
        source = "the DataFrame"
        frame = quoted.reset_index(drop=not any(quoted.index.names))
        header = list(map(str, frame.columns))
        lines = list(enumerate(frame.astype("string").fillna("").to_numpy().tolist(), 1))
    elif isinstance(quoted, str | os.PathLike):
        source = Path(quoted).name
        header, lines = below_header(Path(quoted), ("method",), aliases={"method": ("methods", "label")})
    else:
        raise ReidkitError(
            f'Expected a table\'s name such as "lpgat/table3", a CSV file or a DataFrame, but got {quoted!r:.60}.'
        )
    names = [_column_name(heading) for heading in header]
    printed = Printed(source=f"Quoted from {source}.", metrics=[name for name in names if name in METRICS])
    if "method" not in names or not printed.metrics or not lines:
        raise ReidkitError(
            f"Quoted scores need a column called method and some of {', '.join(METRICS)}, with a row for "
            f"each dataset and protocol, but {source} has {len(lines)} rows under {', '.join(header)}."
        )
    for name in filter(None, names):
        if names.count(name) > 1:
            raise ReidkitError(f"Two columns of {source} mean {name}. Keep one, and give each protocol its own row.")
    measured = list(dict.fromkeys(result.benchmark for result in found))
    for number, cells in lines:
        try:
            _add(printed, _read_line(names, cells), measured)
        except ReidkitError as error:
            raise ReidkitError(f"Line {number} of {source}: {error}") from None
    printed.headings = benchmark_headings(list(printed.trained_on))
    return printed


def _squeezed(text: str) -> str:
    """Returns text in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", text.lower())


def _column_name(heading: str) -> str:
    """Returns what a heading means: Rank-1 (%), R@1 and r1 are all R1. Any other is kept, and shown."""
    for name, pattern in _HEADINGS.items():
        if re.fullmatch(pattern, _squeezed(heading)):
            return name
    return heading.strip()


def _read_line(names: Sequence[str], cells: Sequence[str]) -> dict[str, Any]:
    """Checks one line, and returns its filled cells by column."""
    # The first column may lack a heading, since pandas writes its row numbers there.
    unnamed = [cell for name, cell in zip(names[1:], cells[1:], strict=False) if not name]
    if any(cells[len(names) :]) or any(unnamed):
        raise ReidkitError(
            f"there are {len(cells)} cells under {len(list(filter(None, names)))} headings. "
            "Name every column, and put quotes around any cell with a separator in it."
        )
    line: dict[str, Any] = {}
    for name, cell in zip(names, cells, strict=False):
        text = " ".join(unicodedata.normalize("NFC", cell).split())
        if name and not re.fullmatch(_GAP, text.lower()):
            line[name] = _read_cell(name, text)
    if "method" not in line:
        raise ReidkitError("there is no method. Fill it in, or delete the row.")
    if max((float(line[name]) for name in METRICS if name in line), default=100) <= 1:
        raise ReidkitError("the scores look like fractions. Expected percentages, such as 69.88.")
    for name in line.keys() - _HEADINGS.keys():
        for meaning, pattern in _CELLS.items():
            if meaning not in line and re.fullmatch(pattern, _squeezed(line[name])):
                raise ReidkitError(
                    f"the column {name!r} holds {line[name]!r}, which looks like a {meaning}. "
                    f"Call that column {meaning}, or add a column of that name."
                )
    return line


def _read_cell(name: str, text: str) -> str | bool:
    """Checks and tidies a cell of the column `name`."""
    if name in METRICS:
        text = text.removesuffix("%").strip().replace(",", ".")
        if not re.fullmatch(r"\d+(\.\d+)?", text) or float(text) > 100:
            raise ReidkitError(f"{name} is {text!r}. Expected a percentage such as 69.88, or a dash.")
    if name == "cite":
        text = re.sub(r"\s*,\s*", ",", text)
        if not re.fullmatch(r"[\w:./+,-]+", text):
            raise ReidkitError(f"cite is {text!r}. Expected a BibTeX key alone, such as ye2021channel.")
    if name in TESTING:
        if text.lower() not in _YES + _NO:
            raise ReidkitError(f"{name} is {text!r}. Expected yes or no.")
        return text.lower() in _YES
    return text.lower() if name in ("dataset", "protocol", "trained_on", "preset") else text


def _benchmark(dataset: str, protocol: str, measured: Sequence[Benchmark]) -> Benchmark:
    """Returns the one benchmark that fits these names, which may be empty. A measured one comes first."""
    known = [(name, way) for name in SETS for way in SETS[name].protocols]
    for among in (measured, known):
        fitting = [(name, way) for name, way in among if dataset in ("", name) and protocol in ("", way)]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            choices = " or ".join(map(" ".join, fitting))
            raise ReidkitError(f"this could be {choices}. Say which in columns called dataset and protocol.")
    protocols = {way for name, way in (*measured, *known) if dataset in ("", name)}
    if not protocols:
        raise unknown("dataset", dataset, dict([*measured, *known]))
    raise unknown("protocol", protocol, protocols)


def _add(printed: Printed, line: dict[str, Any], measured: Sequence[Benchmark]) -> None:
    """Adds one line's scores to its method's row."""
    label = line.pop("method")
    benchmark = _benchmark(line.pop("dataset", ""), line.pop("protocol", ""), measured)
    trained_on = line.pop("trained_on", "")
    if printed.trained_on.setdefault(benchmark, trained_on) != trained_on:
        raise ReidkitError(f"the rows on {' '.join(benchmark)} differ in trained_on. Quote one kind.")
    row = next((row for row in printed.rows if row.label == label), None)
    if row is None:
        row = QuotedRow(label=label, name=label)
        printed.rows.append(row)
    if benchmark in dict(list(row.cells)):
        raise ReidkitError(f"{label} is there twice. Give each row its own name, dataset or protocol.")
    row.cells |= {(benchmark, metric): line.pop(metric, "-") for metric in printed.metrics}
    for name, value in line.items():
        if row.details.setdefault(name, value) != value:
            raise ReidkitError(f"the rows of {label} differ in {name}. Give each its own name.")
    if "preset" in line:
        row.variant = Variant(line["preset"], {})
