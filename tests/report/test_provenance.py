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
        ({"splits": 10}, "Some of the splits only."),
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


def test_plain_things_have_no_provenance():
    plain = pd.DataFrame({"data": ["mine"], "scale": [2], "provenance": ["unknown"]})
    assert provenance_of(plain, Figure(), rk.report.Table.from_frame(plain, "Plain"), None, "sysu") is None


def test_a_figure_gathers_all_that_is_drawn_on_it(scored):
    figure = attach(Figure(), scored("A", [1, 2], trained_on="llcm"))
    found = provenance_of(attach(figure, scored("B", [1], scale="short")))
    assert found.caption == "Data: llcm, sysu. Scale: paper, short."
    assert found.values("seed") == [0, 1]
    assert found.values("run") == ["A-0-1", "A-1-1", "B-0-1"]
