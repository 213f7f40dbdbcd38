import csv
import shutil
import subprocess
from contextlib import redirect_stdout
from io import BytesIO, StringIO, TextIOWrapper

import mistune
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

import reidkit as rk
from reidkit.workbench.report import Table
from reidkit.workbench.report.printed import ITEMS

AWKWARD = r"[a]_b & 50% $x^2$ #1 {c} ~ \relax <b>|*d*| `e` -- β λ₁ ⋆ ∗✗（x）ą 方法 Ж"
texts = st.text("ab1 \\`*_[]()|$~#&<>!;\"'=+-", min_size=1).map(lambda text: " ".join(text.split())).filter(bool)


@given(text=texts)
def test_text_stays_text_in_html_and_markdown(text):
    table = Table.from_frame(pd.DataFrame({text: [text], "R1 ": [1.0]}), text, [f"Note {text}"])
    for page in (table.to_html(), mistune.html(table.to_markdown())):
        soup = BeautifulSoup(page, "html.parser")
        assert [cell.text for cell in soup.find_all("td")] == [text, "1.00"]
        assert soup.find("th").text == soup.find(["strong", "h3"]).text == text
        assert f"Note {text}" in soup.text


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1"])
def test_a_formula_stays_text_in_csv_and_a_negative_number_stays_a_number(text):
    table = Table.from_frame(pd.DataFrame({text: [text], "gain": [-1.5]}), "Title")
    safe = f"'{text}"
    assert list(csv.reader(StringIO(table.to_csv(text)))) == [[safe, "gain", "made_with"], [safe, "-1.5", safe]]


def test_latex_commands_are_escaped():
    latex = Table.from_frame(pd.DataFrame({"a": [r"[1] \input{x} 5% β"]}), "R&D").to_latex()
    assert r"{[}1] \textbackslash{}input\{x\} 5\% $\beta$ \\" in latex
    assert r"\caption{R\&D}" in latex


def test_mathematics_is_typeset_only_where_it_is_marked_as_latex(scored):
    marked = rk.report.Latex(r"<b>Loss</b> $L_{\text{<i>}}$")
    table = rk.report.journal_table(scored("$x$", [1], scale="short"), caption=marked, metrics={"R1": marked})
    page = BeautifulSoup(table.to_html(), "html.parser")
    assert len(page.find_all("msub")) == 2
    assert not page.find_all(["b", "i"])
    assert page.find("td").text == "$x$"
    assert r"Loss&lt;/b&gt; $L_{" in table.to_markdown()


def test_a_table_prints_to_a_file_in_a_windows_code_page(scored):
    table = rk.report.gains([scored("β", [2]), scored("C", [1])], [("β", "C")])
    with redirect_stdout(TextIOWrapper(BytesIO(), "cp1252", write_through=True)) as file:
        print(table)
    assert b"-1.00" in file.buffer.getvalue()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_kind_of_table_compiles(scored, tmp_path):
    scores = pd.concat([scored("B", [1, 2]), scored(AWKWARD, [2, 5], changes={"note": AWKWARD}), scored("*", [3])])
    tables = [rk.compare(scores, item) for item in (None, *ITEMS)] + [rk.report.gains(scores, [("B", AWKWARD)])]
    steps = [scored("B", [1, 2], {"graph": None}), scored("C", [3, 5])]
    quoted = pd.DataFrame({"Method": [AWKWARD], AWKWARD: [AWKWARD], "cite": ["a_b:2021"], "R1": [4]})
    marked = {"B": rk.report.Latex(r"$\mathcal{L}_{id}$"), AWKWARD: AWKWARD, "*": "*"}
    options = {"caption": AWKWARD, "label": "tab:a_b", "rows": marked, "ticks": ["note", "rerank"]}
    tables += [rk.report.journal_table(scores.assign(scale="demo"), quoted, **options), rk.report.verdicts(steps)]
    tables += [
        rk.compare(scores, quoted, ticks="rerank"),
        rk.report.journal_table(scores, "cminfonet/table5", wide=True),
    ]
    body = "\\clearpage\n".join(table.to_latex(AWKWARD) for table in tables)
    document = rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "all.tex").write_text(document, encoding="utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "all.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout[-2000:]
    assert b"Overfull \\hbox" not in done.stdout


def test_all_three_files_carry_the_note(tmp_path):
    table = Table.from_frame(pd.DataFrame({"a": [1]}), "Title")
    paths = table.save(tmp_path / "new" / "tau0.2", "ward-ir, demo scale")
    assert [path.name for path in paths] == ["tau0.2.csv", "tau0.2.md", "tau0.2.tex"]
    assert all("ward-ir, demo scale" in path.read_text(encoding="utf-8") for path in paths)


def test_a_frames_index_gaps_and_small_numbers_are_kept():
    frame = pd.DataFrame({"weight": [0.0005, np.nan], "steps": [300, 2]}, index=pd.Index(["ib", "ml"], name="loss"))
    table = Table.from_frame(frame, "Title")
    assert table.grids[0].blocks[0].rows == [["ib", "0.0005", "300"], ["ml", "", "2"]]
    assert table.to_csv().splitlines() == ["loss,weight,steps", "ib,0.0005,300", "ml,,2"]


def test_grouped_columns_span_their_headings():
    frame = pd.DataFrame({"row": ["a", "a"], "R1": [1.0, 3.0]}).groupby("row").agg(["min", "max"])
    table = Table.from_frame(frame, "Title")
    assert list(table.grids[0].spanning_rows()) == [[("", 1), ("R1", 2)]]
    assert table.grids[0].lowest_row == ["row", "min", "max"]
    assert r"\cmidrule(lr){2-3}" in table.to_latex()
    assert table.frame.columns.tolist() == ["row", "R1, min", "R1, max"]


def test_only_a_frame_makes_a_table():
    with pytest.raises(rk.ReidkitError, match="Expected a DataFrame"):
        Table.from_frame({"a": [1]}, "Title")
