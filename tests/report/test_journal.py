import re

import numpy as np
import pandas as pd
import pytest

import reidkit as rk
from reidkit.workbench.report import Latex, journal_table

QUOTED = "Method,Cite,Venue,Rank-1 (%),mAP\nRéseau & co,ye_2021,ICCV 21,69.88,66.89\nOld,,,47.5,-\n"
REGDB = {"dataset": "regdb", "data": "regdb", "protocol": "visible-to-infrared", "splits": 10, "draw": "fixed"}


def lines(table):
    return [row for block in table.grids[0].blocks for row in block.rows]


def printed_part(table):
    return "\n".join(line for line in table.to_latex("Data: sysu").splitlines() if not line.startswith("%"))


@pytest.fixture
def quoted(tmp_path):
    (tmp_path / "quoted.csv").write_text(QUOTED, encoding="utf-8")
    return tmp_path / "quoted.csv"


def test_the_table_is_the_users_and_its_provenance_is_in_comments(scored, quoted):
    scores = [scored("mine_1", [70, 72], {"tau": 0.1}), scored("Base", [60, 61]), scored("Unwanted", [99])]
    rows = {"Old": "Old", "Réseau & co": "Réseau & co", "Base": Latex(r"$\mathcal{B}$"), "mine_1": "mine_1"}
    table = journal_table(scores, quoted, caption="50% of it.", label="tab:main", rows=rows, digits=1)
    assert lines(table) == [
        ["Old", "", "47.5", "–"],
        ["Réseau & co [ye_2021]", "ICCV 21", "69.9", "66.9"],
        [r"$\mathcal{B}$", "", "60.5 ± 0.7", "30.2 ± 0.4"],
        ["mine_1", "", "71.0 ± 1.4", "35.5 ± 0.7"],
    ]
    body = printed_part(table)
    for text in (r"\caption{50\% of it.}", r"\label{tab:main}", r"Réseau \& co~\cite{ye_2021}", r"$\mathcal{B}$ &"):
        assert text in body
    assert body.count(r"\textbf") == 2 and r"\textbf{71.0}" in body and r"\textbf{66.9}" in body
    for fact in ("tau=0.1", "mine_1-0-1 mine_1-1-1", "paper scale", "quoted.csv", "Data: sysu"):
        assert fact in table.to_latex("Data: sysu") and fact not in body
    assert "<strong>71.0 ± 1.4</strong>" in table.to_html()
    assert set(table.frame["label"]) == set(rows)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"scale": "demo"}, "demo scale"),
        ({"data": "generated-sysu"}, "generated-sysu"),
        ({"trained_on": "generated-regdb"}, "trained on generated-regdb"),
        ({"data": "sysu-held-out"}, "sysu-held-out"),
        (REGDB, "1 of 10 splits"),
    ],
)
def test_the_caption_owns_up_to_scores_that_are_no_benchmarks(scored, columns, words):
    caption = printed_part(journal_table(scored("Mine", [1], **columns), caption=Latex("$x$."))).splitlines()[2]
    assert caption.startswith(r"\caption{$x$. Measured") and words in caption


def test_ticks_come_from_what_each_run_had(scored):
    scores = [
        scored("a", [1], {"c3l": None}, {"tau": 0.2}, components="[]"),
        scored("b", [2], {"rerank": True}, {"tau": 0.1}, components='["attention", "c3l", "mix"]'),
    ]
    table = journal_table(scores, ticks=["c3l", "attention", "mix", "tau", "rerank"], metrics="R1")
    assert lines(table) == [["a", "×", "×", "×", "0.2", "×", "1.00"], ["b", "✓", "✓", "✓", "0.1", "✓", "2.00"]]
    assert table.frame["mix"].tolist() == ["×", "✓"]


def test_a_presets_own_components_are_ticked_even_in_scores_saved_without_them(smoke_sysu, train_one):
    caj = rk.presets.caj(smoke_sysu, "smoke").vary(epochs=0)
    rows = {"CAJ": caj, "Other": caj.without("erase").vary(triplet_weight=0)}
    scores = rk.evaluate({label: train_one(row) for label, row in rows.items()}, "all-single")
    for given in (scores, scores.drop(columns="components")):
        table = journal_table(given, ticks=["erase", "exchange", "triplet"])
        assert [line[:4] for line in lines(table)] == [["CAJ", "✓", "✓", "✓"], ["Other", "×", "✓", "×"]]


def test_a_collapsed_run_is_marked_and_never_bold(scored):
    scores = [scored("Fallen", [90, 80]).assign(collapsed=[False, True]), scored("Sound", [50]), scored("Low", [1])]
    table = journal_table(scores, metrics="R1")
    assert lines(table)[0][0] == "Fallen [collapsed in 1 of 2 runs]"
    assert re.findall(r"textbf\{(.*?)\}", table.to_latex()) == ["50.00"]


def test_a_papers_rows_have_the_names_that_another_paper_would_give_them(scored):
    scores = [scored("Ours", [1]), scored("AGW", [2], method="agw")]
    names = [line[0] for line in lines(journal_table(scores, "lpgat/table1"))]
    assert names[-3:] == ["LPGAT", "Ours", "AGW"]
    assert len(set(names)) == len(names) and "AGW (quoted)" in names and "[" not in "".join(names)
    table = journal_table(scores, "lpgat/table1", rows=["DDAG [16]", "HAT", "LPGAT", "Ours"], metrics="R1")
    assert [line[:2] for line in lines(table)] == [
        ["DDAG", "54.75"],
        ["HAT", "55.29"],
        ["LPGAT", "61.89"],
        ["Ours", "1.00"],
    ]


def test_every_column_of_a_quoted_file_is_shown_as_written(scored, quoted):
    quoted.write_text("Method,FLOPs,Re-ranking,R1,mAP\nTheirs∗,5.2G,yes,50,--\n", encoding="utf-8")
    table = journal_table(scored("Mine", [1]), quoted)
    assert table.grids[0].lowest_row == ["Method", "FLOPs", "Re-rank", "R-1", "mAP"]
    assert lines(table) == [["Theirs∗", "5.2G", "✓", "50.00", "–"], ["Mine", "", "×", "1.00", "0.50"]]
    assert r"Theirs$\ast$ & 5.2G" in table.to_latex()
    assert "5.2G" in table.to_csv() and "5.2G" in rk.compare(scored("Mine", [1]), quoted).to_html()


def test_columns_are_chosen_ordered_and_named(scored):
    scores = [scored("a", [1]), scored("a", [2], protocol="indoor-single"), scored("a", [3], **REGDB, experiment="r")]
    table = journal_table(scores, columns={"regdb": "RegDB", "sysu": "SYSU"}, metrics={"R1": "Top 1"})
    assert lines(table) == [["a", "3.00", "1.00", "2.00"]]
    assert table.grids[0].columns[1:3] == [("RegDB", "Top 1"), ("SYSU", "All search, single-shot", "Top 1")]
    assert lines(journal_table(scores, columns=["sysu/indoor-single"], metrics="R1")) == [["a", "2.00"]]


def test_scores_that_read_alike_are_both_best(scored):
    table = journal_table([scored("a", [9.999]), scored("b", [10.001]), scored("c", [9])], metrics="R1")
    assert printed_part(table).count(r"\textbf{10.00}") == 2


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ({"label": "a", "experiment": "edited"}, {}, "One label names two"),
        ({"label": "a", "experiment": "edited", "protocol": "all-multi"}, {}, "One label names two"),
        ({"draw": "official"}, {}, "in one way"),
        ({"split": 2}, {}, "in one way"),
        ({}, {"rows": ["aa"]}, "Did you mean 'a'"),
        ({}, {"columns": ["all-singel"]}, "Did you mean 'all-single'"),
        ({}, {"metrics": []}, "at least one metric"),
        ({}, {"ticks": ["gpa"]}, "Unknown component"),
        ({}, {"ticks": True}, "Expected a list of names"),
        ({}, {"label": "a}b"}, "a label such as"),
        ({}, {"quoted": [1]}, "a CSV file or a DataFrame"),
        ({}, {"quoted": "nowhere.csv"}, "nowhere.csv"),
    ],
)
def test_what_would_mislead_or_cannot_be_done_is_refused(scored, other, options, message):
    with pytest.raises(rk.ReidkitError, match=message):
        journal_table([scored("a", [1]), scored(**{"label": "b", "values": [2]} | other)], **options)


@pytest.mark.parametrize(
    "saved",
    [
        QUOTED.encode("utf-8-sig"),
        QUOTED.replace("é", "e\u0301").replace(" 21", "\u00a021").encode(),
        QUOTED.replace(",", "\t").encode("utf-16"),
        QUOTED.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("cp1252"),
        f"From the survey\n\n{QUOTED.replace('69.88', '69.88%').replace('Method', 'label')},,,,\n".encode(),
    ],
)
def test_a_file_as_people_save_it_is_the_same_as_a_dataframe(scored, quoted, saved):
    clean = journal_table(scored("Mine", [70]), pd.read_csv(quoted))
    quoted.write_bytes(saved)
    assert printed_part(journal_table(scored("Mine", [70]), quoted)) == printed_part(clean)


def test_quoted_rows_stand_under_their_own_protocols(scored):
    scores = [scored("Mine", [1]), scored("Mine", [2], protocol="indoor-single")]
    frame = pd.DataFrame({"method": "X", "protocol": ["indoor-single", "all-single"], "R1": [20, 10]})
    assert lines(journal_table(scores, frame, metrics="R1"))[0] == ["X", "10.00", "20.00"]
    with pytest.raises(rk.ReidkitError, match="could be sysu all-single or sysu indoor-single"):
        rk.compare(scores, frame[:1].drop(columns="protocol"))
    stand_in = scored("Mine", [1], dataset="ward-ir", data="ward-ir", protocol="standard")
    assert lines(journal_table(stand_in, frame[:1], metrics="R1")) == [["X", "–", "20.00"], ["Mine", "1.00", "–"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method,R1\nA,6 9", "Line 2 of quoted.csv: R1 is '6 9'"),
        ("method,R1\nA,698.8", "a percentage"),
        ("method,R1,mAP\nA,0.69,0.66", "fractions"),
        ("method,R1\nA,69,88", "3 cells under 2"),
        ("method,R1\nA,60\nA,70", "twice"),
        ("method,R1,Rank-1\nA,60,70", "Two columns"),
        ("method,R1\n,60", "no method"),
        ("method,score\nA,60", "some of R1"),
        ("name,R1\nA,60", "method"),
        ("method,R1,cite\nA,60,\\cite{a}", "BibTeX key"),
        ("method,R1,protocol\nA,60,all-singel", "Did you mean 'all-single'"),
        ("method,R1,Search mode\nA,60,Indoor", "'Search mode' holds 'Indoor'"),
        ("method,R1,Direction\nA,60,Thermal to Visible", "looks like a protocol"),
        ("method,R1,Benchmark\nA,60,RegDB", "looks like a dataset"),
        ("method,,R1\nA,indoor,60", "Name every column"),
        ("method,R1,rerank\nA,60,maybe", "yes or no"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(scored, quoted, text, message):
    quoted.write_text(text, encoding="utf-8")
    with pytest.raises(rk.ReidkitError, match=message):
        rk.compare(scored("Mine", [1]), quoted)


def test_results_of_score_are_rows(scored, smoke_sysu):
    features = np.random.default_rng(0).normal(size=(2, len(smoke_sysu.test), 8))
    first, second = (rk.score(each, smoke_sysu.test.paths, "sysu", "all-single") for each in features)
    ours = scored("Mine", [50], data="generated-sysu", scale="smoke")
    table = journal_table([ours, {"Theirs": [first, second]}], metrics="mAP", spread=False)
    assert lines(table) == [["Mine", "25.00"], ["Theirs", f"{(first['mAP'] + second['mAP']) / 2:.2f}"]]
    assert "on incomplete-sysu (Theirs)" in table.title
    assert rk.compare({"AGW": first | {"complete": True}}, "lpgat/table1").frame["difference"].isna().all()
    regdb = {"dataset": "regdb", "protocol": "visible-to-infrared"}
    with pytest.raises(rk.ReidkitError, match="splits or seeds"):
        rk.summarise({"Theirs": [first | regdb, second | regdb]})
    summary = rk.summarise({"Theirs": [first | regdb | {"split": 1}, second | regdb | {"split": 2}]})
    assert summary[["runs", "seeds", "splits_scored", "splits"]].to_numpy().tolist() == [[2, 1, 2, 10]]
