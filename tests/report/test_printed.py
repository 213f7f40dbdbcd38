import math
import re
import tomllib

import pytest

from reidkit.workbench.data.facts import SETS
from reidkit.workbench.report.printed import FOLDER, ITEMS, printed_table

PAPERS_ITEMS = [item for item in ITEMS if not item.startswith("baselines/")]
NUMERALS = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]


def lines_in_paper(text, item):
    """The table's header lines and rows, split at tabs."""
    paper, position = item.split("/table")
    caption = f"Table {position}\\." if paper == "lpgat" else f"TABLE {NUMERALS[int(position) - 1]}:"
    lines = [line.split("\t") for line in re.search(rf"^{caption} .*\n\n((?:.+\n)+)", text, re.M)[1].splitlines()]
    first = next(index for index, cells in enumerate(lines) if any(re.fullmatch(r"\d+\.\d+", cell) for cell in cells))
    return lines[:first], lines[first:]


def label_and_cells(item, cells):
    if item == "cminfonet/table2":
        return " / ".join(cells[:2]), cells[2:]
    if item == "cminfonet/table3":
        ticked = [name for name, tick in zip(("ID", "WRQ", "ML", "IB"), cells[:4], strict=True) if tick == "✓"]
        return " + ".join(ticked), cells[4:]
    label = re.sub(r"[${}^]", "", cells[0].replace("^2", "²").replace(r"\star", "⋆"))
    return " ".join(label.split()), cells[1:]


@pytest.mark.parametrize("item", PAPERS_ITEMS)
def test_every_row_and_metric_is_as_the_paper_prints_it(reference_data, item):
    text = (reference_data.parent / "papers" / f"{item.split('/')[0]}.txt").read_text(encoding="utf-8")
    header, rows = lines_in_paper(text, item)
    printed = printed_table(item)
    assert [(row.label, list(row.cells.values())) for row in printed.rows] == [
        label_and_cells(item, cells) for cells in rows
    ]
    metrics = printed.metrics * len(printed.headings)
    assert [re.sub("ank|-", "", name) for name in header[-1][-len(metrics) :]] == metrics


def test_all_twelve_tables_are_there():
    assert set(PAPERS_ITEMS) == {f"lpgat/table{n}" for n in (1, 2, 3)} | {f"cminfonet/table{n}" for n in range(1, 10)}


@pytest.mark.parametrize("item", ITEMS)
def test_columns_name_real_protocols_and_rows_fit_them(item):
    printed = printed_table(item)
    assert all(protocol in SETS[dataset].protocols for dataset, protocol in printed.headings)
    fields = tomllib.loads((FOLDER / f"{item}.toml").read_text(encoding="utf-8"))
    widths = [len(line.partition("|")[2].split()) for line in fields["rows"].splitlines()]
    assert max(widths) == len(printed.headings) * len(printed.metrics)
    assert {*printed.aliases.values(), *fields.get("details", {})} <= {row.label for row in printed.rows}


def test_a_misprint_is_kept_noted_and_never_read_as_a_number():
    printed = printed_table("lpgat/table1")
    row, place = printed.named["DAPR"], (("sysu", "indoor-single"), "R10")
    assert row.cells[place] == "89.2.00"
    assert math.isnan(row.number(place))
    assert any("89.2.00" in note for note in printed.notes)


def test_the_seven_methods_scores_are_their_sources(reference_data):
    text, printed = (reference_data.parent / "later-methods.md").read_text("utf-8"), printed_table("baselines/table1")
    for label in ("AGW", "CAJ", "DEEN", "PMT", "DNS"):
        cells = re.search(rf"^\| {label}\b.*", text, re.M)[0].split("|")[4:7]
        assert list(printed.named[label].cells.values()) == [
            n for cell in cells for n in re.findall(r"[\d.]+", cell) or "--"
        ]
    for label, items in {
        "LPGAT": ("lpgat/table1", "lpgat/table2"),
        "CMInfoNet": ("cminfonet/table5", "cminfonet/table6"),
    }.items():
        for benchmark, paper in zip(printed.headings, map(printed_table, items), strict=False):
            for metric in printed.metrics:
                assert printed.named[label].cells[benchmark, metric] == paper.named[label].cells[benchmark, metric]
