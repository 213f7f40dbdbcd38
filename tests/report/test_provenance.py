import io

import pandas as pd
import pytest
from matplotlib.figure import Figure

import reidkit as rk
from reidkit.workbench.report.provenance import attach, provenance_of


@pytest.mark.parametrize(
    ("columns", "caveat"),
    [
        ({}, ""),
        ({"data": "generated-people-1a2b3c"}, ""),  # an own set, whatever its file is called
        ({"scale": "short"}, "Short scale."),
        ({"data": "ward-ir"}, "Simulated infrared."),
        ({"trained_on": "generated-sysu"}, "Generated people."),
        ({"data": "generated-sysu-held-out"}, "Generated people. Held-out training identities."),
        ({"collapsed": True}, "Includes a collapsed run."),
    ],
)
def test_scores_and_all_that_is_made_of_them_have_one_caveat(scored, columns, caveat):
    scores = pd.concat([scored("A", [1, 2], **columns), scored("B", [2, 5], **columns)])
    made = [
        scores,
        pd.read_csv(io.StringIO(scores.to_csv())),
        rk.summarise(scores),
        rk.compare(scores, "lpgat/table3"),
        rk.report.gains(scores, [("A", "B")]),
        rk.report.journal_table(scores),
        rk.report.Table.from_frame(scores, "Scores"),
        attach(Figure(), scores),
    ]
    assert [provenance_of(thing).caveat for thing in made] == [caveat] * len(made)


def test_a_mean_over_some_of_the_splits_says_so(scored):
    scores = scored("A", [[1, 2]], splits=10)
    for thing in (rk.summarise(scores), rk.compare(scores)):
        assert provenance_of(thing).caveat == "Some of the splits only."


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"collapsed": True}, "collapsed"),
        ({"other_code": True}, "other code"),
        ({"scale": "short"}, "short scale"),
        ({"splits": 10}, "splits"),
        ({"dataset": "ward-ir", "data": "ward-ir"}, "simulated"),
    ],
)
def test_every_table_shows_a_caveat_in_every_format(scored, columns, words):
    scores = [
        scored("B", [1, 2], {"graph": None, "c3l": None}, **columns),
        scored("C", [2, 5], {"graph": None}, **columns),
    ]
    tables = [
        rk.compare(scores),
        rk.compare(scores, "lpgat/table3"),
        rk.report.journal_table(scores),
        rk.report.gains(scores, [("B", "C")]),
        rk.report.verdicts(scores),
    ]
    for table in tables:
        typeset = "\n".join(line for line in table.to_latex().splitlines() if not line.startswith("%"))
        caveats = " ".join(pd.read_csv(io.StringIO(table.to_csv()))["caveat"].dropna())
        for text in (typeset, table.to_markdown(), table.to_html(), caveats):
            assert words in text.lower()


def test_plain_things_have_no_provenance():
    plain = pd.DataFrame({"data": ["mine"], "scale": [2], "provenance": ["unknown"]})
    assert provenance_of(plain, Figure(), rk.report.Table.from_frame(plain, "Plain"), None, "sysu") is None


def test_a_figure_gathers_all_that_is_drawn_on_it(scored):
    figure = attach(Figure(), scored("A", [1, 2], trained_on="llcm"))
    found = provenance_of(attach(figure, scored("B", [1], scale="short")))
    assert found.caption == "Data: llcm, sysu. Scale: paper, short."
    assert found.values("seed") == [0, 1]
    assert found.values("run") == ["A-0-1", "A-1-1", "B-0-1"]
