import pandas as pd
import pytest

import reidkit as rk

REGDB = {"dataset": "regdb", "data": "regdb", "protocol": "visible-to-infrared", "splits": 10, "draw": "fixed"}
B = {"graph": None, "c3l": None}
JS = {"changes": {"similarity": "js"}, "method": "cminfonet"}


def rows(table, source, grid=0):
    """The shown rows from one source, each as heading -> text."""
    shown = table.grids[grid]
    lines = [row for block in shown.blocks for row in block.rows if row[1].startswith(source)]
    return [dict(zip(map(", ".join, shown.columns), line, strict=True)) for line in lines]


def test_printed_rows_are_quoted_and_ours_stand_under_their_protocol(scored):
    scores = pd.concat([scored("LPGAT", [70, 72], protocol="indoor-single"), scored("LPGAT", [60, 61])])
    table = rk.compare(scores, "lpgat/table1")
    (ours,), (difference,) = rows(table, "measured"), rows(table, "difference")
    assert len(rows(table, "quoted")) == 25
    assert ours["Source"] == "measured, 2 runs (2 seeds)"
    assert (ours["All search, R-1"], ours["Indoor search, R-1"]) == ("60.50 ± 0.71", "71.00 ± 1.41")
    assert (difference["All search, R-1"], difference["Indoor search, R-1"]) == ("−1.39", "+6.76")


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"scale": "demo"}, "demo scale"),
        ({"data": "generated-sysu"}, "scored on generated-sysu, not sysu"),
        ({"trained_on": "llcm"}, "trained on llcm, not sysu"),
        ({"label": "my idea"}, "named like no quoted row"),
        ({"data": "sysu-held-out", "protocol": "standard"}, "no quoted column is for sysu-held-out"),
        ({"dataset": "ward-ir", "data": "ward-ir", "protocol": "standard"}, "no quoted column is for ward-ir"),
        ({"changes": B | {"epochs": 2}}, "epochs=2"),
        ({"changes": B | {"hc": "other"}}, "hc=other"),
        ({"changes": B | {"rerank": True}}, "re-ranking"),
        ({"changes": {"graph": None}}, "it is lpgat with no graph, and the quoted row is"),
        ({"method": "agw"}, "it is agw"),
        ({"imported": True}, "trained elsewhere"),
        ({"other_code": True}, "other code"),
    ],
)
def test_a_row_that_is_not_the_printed_one_has_no_difference_and_the_table_says_why(scored, changes, why):
    table = rk.compare(scored(**{"label": "B", "values": [60], "changes": B} | changes), "lpgat/table3")
    assert table.frame["difference"].isna().all()
    assert not rows(table, "difference")
    assert "60.00" in table.to_markdown()
    assert why in " ".join(table.notes)
    assert why in table.frame["why_not"].iloc[-1]


def test_each_row_has_its_own_reason_and_precision_is_none(scored):
    mixed = scored("B", [60, 62], B).assign(precision=["float32", "bfloat16"])
    table = rk.compare([mixed, scored("B + C3L", [70]), scored("lpgat", [61.89])], "lpgat/table3")
    assert [(row["Method"], row["R-1"]) for row in rows(table, "difference")] == [("B", "+4.74"), ("lpgat", "+0.00")]
    assert [row["Method"] for row in rows(table, "measured")] == ["B", "B + C3L [not the quoted variant]", "lpgat"]
    assert "Seeds that ran in different precisions are pooled: B (bfloat16 and float32)." in table.notes
    assert any("B + C3L" in note and "it is plain lpgat" in note for note in table.notes)


def test_mirroring_and_reranking_can_have_columns(scored):
    quoted = pd.DataFrame({"method": ["CAJ"], "preset": ["caj"], "mirror": ["yes"], "R1": [69.88]})
    plain = scored("CAJ", [70], method="caj", flip_test=True)
    table = rk.compare(
        [plain, scored("CAJ", [80], {"rerank": True}, method="caj")], quoted, ticks=["flip_test", "rerank"]
    )
    shown = [(row["Method"], row["Mirror"], row["Re-rank"], row["R-1"]) for row in rows(table, "")]
    assert shown == [
        ("CAJ", "✓", "", "69.88"),
        ("CAJ", "✓", "×", "70.00"),
        ("CAJ", "×", "✓", "80.00"),
        ("CAJ", "", "", "+0.12"),
    ]


def test_two_experiments_never_share_a_line(scored):
    edited = scored("Mine", [30], protocol="indoor-single", experiment="edited")
    assert [row["all-single, R-1"] for row in rows(rk.compare([scored("Mine", [10]), edited]), "measured")] == [
        "10.00",
        "",
    ]


@pytest.mark.parametrize("splits", [2, 10])
def test_regdb_says_how_many_splits_and_needs_all_for_a_difference(scored, splits):
    table = rk.compare(scored("Ours", [[80] * splits], **REGDB), "lpgat/table2")
    assert rows(table, "measured")[0]["Source"] == f"measured, {splits} runs ({splits} of 10 splits)"
    assert len(rows(table, "difference")) == (splits == 10)


@pytest.mark.parametrize("trained_on", ["market", "occluded-duke"])
def test_a_transfer_table_needs_the_papers_training_set(scored, trained_on):
    where = {"dataset": "partial-ilids", "data": "partial-ilids", "protocol": "standard", "trained_on": trained_on}
    table = rk.compare(scored("CMInfoNet", [60], method="cminfonet", **where), "cminfonet/table8")
    (ours,) = rows(table, "measured")
    assert (ours["Partial-REID, R-1"], ours["Partial-iLIDS, R-1"]) == ("", "60.00")
    assert f"trained on {trained_on}" in table.to_markdown()
    assert len(rows(table, "difference")) == (trained_on == "market")


@pytest.mark.parametrize("item", ["lpgat/table1", "cminfonet/table8"])
def test_a_stand_in_never_appears_under_the_papers_headings(scored, item):
    table = rk.compare(scored("Ours", [60], dataset="ward-ir", data="ward-ir", protocol="standard"), item)
    assert not rows(table, "measured")
    assert rows(table, "measured", grid=1)[0]["R-1"] == "60.00"
    assert table.grids[1].blocks[0].heading.startswith("Measured on ward-ir at paper scale (standard protocol")


@pytest.mark.parametrize("where", [{"data": "generated-sysu"}, {"data": "ward-ir", "dataset": "ward-ir"}])
def test_another_sets_scores_get_one_sentence(scored, where):
    scores = [scored(label, [1], {"epochs": 12}, **where) for label in ("B", "B + C3L", "Mine")]
    (note,) = [note for note in rk.compare(scores, "lpgat/table3").notes if where["data"] in note]
    assert note.startswith("No measured row is compared")


def test_a_wide_table_puts_spreads_under_their_means(scored):
    means, spreads = (
        rk.compare(scored("Mine", [60, 62], protocol="all-multi"), "cminfonet/table5").grids[0].blocks[1].rows
    )
    assert (means[5:7], spreads[5:7]) == (["", "61.00"], ["", "± 1.41"])


def test_our_own_table_keeps_protocols_apart(scored):
    (ours,) = rows(rk.compare(pd.concat([scored("B", [10]), scored("B", [30], protocol="all-multi")])), "measured")
    assert (ours["all-single, R-1"], ours["all-multi, R-1"]) == ("10.00", "30.00")


def test_two_data_sets_share_a_row_and_keep_their_own_counts(scored):
    table = rk.compare(
        pd.concat([scored("JS", [60], **JS), scored("JS", [[70, 80]], **JS, **REGDB, experiment="on RegDB")]),
        "cminfonet/table4",
    )
    (ours,), (difference,) = rows(table, "measured"), rows(table, "difference")
    assert ours["Source"] == "measured, 1 run / 2 runs (2 of 10 splits)"
    assert (ours["SYSU-MM01, all search, R-1"], ours["RegDB, visible to infrared, R-1"]) == ("60.00", "75.00")
    assert (difference["SYSU-MM01, all search, R-1"], difference["RegDB, visible to infrared, R-1"]) == ("−5.35", "")


@pytest.mark.parametrize("item", [None, "lpgat/table3"])
@pytest.mark.parametrize(
    "changes", [{"scale": "demo"}, {"data": "generated-sysu"}, {"draw": "official"}, {"method": "agw"}]
)
def test_unlike_scores_keep_their_own_rows_and_say_why(scored, item, changes):
    table = rk.compare(pd.concat([scored("B", [10]), scored("B", [30], first_seed=1, **changes)]), item)
    assert [list(row.values())[2] for row in rows(table, "measured")] == ["10.00", "30.00"]
    for text in (table.to_csv(), table.to_markdown(), table.to_latex(), table.to_html()):
        assert next(iter(changes.values())) in text


def test_a_collapsed_run_is_flagged(scored):
    scores = scored("B", [60, 5]).assign(collapsed=[False, True])
    assert rows(rk.compare(scores), "measured")[0]["Method"] == "B [collapsed in 1 of 2 runs]"


def test_the_csv_has_full_precision_and_leads_back_to_the_runs(scored, tmp_path):
    rk.compare(scored("B", [100 / 3, 100 / 7], B), "lpgat/table3").save(tmp_path / "table")
    saved = pd.read_csv(tmp_path / "table.csv", dtype={"runs": str})
    quoted, ours = saved.query("label == 'B' and metric == 'R1'").to_dict("records")
    assert (quoted["source"], quoted["value"]) == ("quoted", 56.26)
    assert ours["value"] == pytest.approx((100 / 3 + 100 / 7) / 2, abs=1e-12)
    assert ours["difference"] == pytest.approx(ours["value"] - 56.26, abs=1e-12)
    assert (ours["run_keys"], ours["runs"], ours["data"], ours["scale"]) == ("B-0-1 B-1-1", "2", "sysu", "paper")


def test_a_mistyped_table_is_refused(scored):
    with pytest.raises(rk.ReidkitError, match="Did you mean 'lpgat/table3'"):
        rk.compare(scored("B", [1]), "lpgat/tabel3")
