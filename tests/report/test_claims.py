"""The printed variants and the claims are those of the notebooks, and the verdicts follow from the scores."""

import nbformat
import numpy as np
import pandas as pd
import pytest
from scipy.stats import t, ttest_rel

import reidkit as rk
from reidkit.workbench.notebook.library import packaged_notebooks
from reidkit.workbench.report.printed import ITEMS, Variant, printed_table
from reidkit.workbench.report.tables.verdicts import seeds_needed

B, C3L = {"graph": None, "c3l": None}, {"graph": None}


def notebook_rows(item, **parameters):
    """The rows that a table's or figure's notebook would train at smoke scale."""
    (path,) = packaged_notebooks().glob(f"{item}[_.]*ipynb")
    namespace = {}
    for cell in nbformat.read(path, 4).cells:
        if {"parameters", "setup", "runs"} & set(cell.metadata.get("tags", [])):
            exec(cell.source, namespace)
            namespace |= {"scale": "smoke", **parameters}
    return namespace["rows"]


@pytest.mark.parametrize("item", [item for item in ITEMS if item.startswith(("lpgat", "cminfonet"))])
def test_each_notebooks_rows_are_the_printed_variants(item, outputs):
    printed = printed_table(item)
    for label, row in notebook_rows(item).items():
        for experiment in row:
            assert Variant(experiment.method, experiment.changes) == printed.named[label].variant, label


@pytest.mark.parametrize("item", sorted({"/".join(claim.name.split("/")[:2]) for claim in rk.report.claims()}))
@pytest.mark.slow
def test_claims_share_the_notebooks_runs(item, outputs, key_of):
    chosen, theirs = rk.report.claims(item), notebook_rows(item)
    sets = {claim.dataset: rk.load_data(claim.dataset, scale="smoke") for claim in chosen}
    ours = rk.report.claim_rows(chosen, sets, "smoke")
    assert "fig" in item or ours.keys() == theirs.keys()
    for label, row in ours.items():
        assert list(map(key_of, row)) == list(map(key_of, theirs[label])), label
    for claim in chosen:
        assert tuple(ours[label][0].changes for label in (claim.before, claim.after)) == tuple(
            variant.changes for variant in claim.variants
        )


def test_printed_gains_come_from_the_printed_rows():
    (c3l,), (js,) = rk.report.claims("lpgat/table3/c3l"), rk.report.claims("cminfonet/table4/regdb/js")
    assert (c3l.printed_gains["R1"], c3l.printed_gains["mAP"], js.printed_gains["mAP"]) == (4.46, 3.67, 0.43)
    assert all(claim.printed_gains["mAP"] > 0 for claim in rk.report.claims() if "table" in claim.name)
    assert len(rk.report.claims(["lpgat/table3", "cminfonet/table1", "cminfonet/table3", "lpgat/table3/gat"])) == 16
    with pytest.raises(rk.ReidkitError, match="Did you mean 'lpgat/table3'"):
        rk.report.claims(["lpgat/tabel3"])


def test_the_notebook_refuses_a_wrong_metric_before_it_trains(outputs):
    with pytest.raises(rk.ReidkitError, match="Unknown metric 'map'"):
        notebook_rows("report/claims", metric="map")


def judged(scores, *chosen, **options):
    frame = rk.report.verdicts(scores, rk.report.claims(chosen), **options).frame
    return frame[frame["verdict"] != "not run"].set_index("claim")


@pytest.mark.parametrize(
    ("after", "verdict", "remarks"),
    [
        ([20, 60.1, 99.9], "supported", ""),
        ([11, 51.1, 90.9], "supported", "less than printed"),
        ([9, 49.1, 88.9], "contradicted", "less than printed"),
        ([15, 48, 93], "cannot tell", ""),
        ([11, 51, 91], "cannot tell", "the seeds tie, so the noise is unknown"),
        ([99], "cannot tell", "one seed cannot tell; unpaired seeds [1, 2] left out"),
    ],
)
def test_verdicts_follow_the_variants_and_not_the_labels(scored, after, verdict, remarks):
    scores = [scored("B + C3L", [10, 50, 90], B), scored("B", after, C3L), scored("B + GAT", [0], B | {"epochs": 1})]
    found = judged(scores, metric="R1")
    assert found[["verdict", "remarks"]].to_dict("index") == {
        "lpgat/table3/c3l": {"verdict": verdict, "remarks": remarks}
    }


def test_the_intervals_allow_for_the_number_of_comparisons(scored):
    before, after = [10, 20, 30], [13, 24, 35]
    scores = [
        scored("B", before, B),
        scored("C", after, C3L),
        scored("full", [1, 5, 2]),
        scored("t", [3, 1, 4], {"tau": 0.1}),
    ]
    alone, among = judged(scores, "lpgat/table3/c3l", metric="R1"), judged(scores, metric="R1")
    assert (len(alone), len(among)) == (1, 3)
    for frame, verdict in ((alone, "supported"), (among, "cannot tell")):
        row = frame.loc["lpgat/table3/c3l"]
        expected = ttest_rel(after, before).confidence_interval(1 - 0.05 / len(frame))
        assert (row["low"], row["high"], row["verdict"]) == (*map(pytest.approx, expected), verdict)
        assert row["seeds_needed"] == seeds_needed(4.46, 1.0, 0.05 / len(frame))


@pytest.mark.parametrize(
    ("columns", "subject"),
    [
        ({}, "the paper"),
        ({"scale": "demo"}, "sysu at demo scale"),
        ({"scale": "short"}, "sysu at short scale"),
        ({"data": "generated-sysu", "scale": "smoke"}, "generated-sysu at smoke scale"),
        ({"data": "ward-ir", "dataset": "ward-ir", "protocol": "standard"}, "ward-ir at paper scale"),
        ({"other_code": True}, "sysu at paper scale, by other code"),
    ],
)
def test_a_verdict_says_what_it_is_on(scored, columns, subject):
    table = rk.report.verdicts([scored("B", [1, 2], B, **columns), scored("C", [3, 5], C3L, **columns)])
    assert set(table.frame["verdict_on"]) == {subject, ""}
    assert len(table.frame) == len(rk.report.claims())
    assert table.title.endswith(f"verdicts on {subject}")
    assert ("is not a verdict on the paper" in table.to_markdown()) == (subject != "the paper")
    assert subject in rk.report.plots.forest(table).axes[0].get_title()


def test_one_stand_in_for_two_sets_is_one_comparison_and_one_set_does_not_judge_another(scored):
    def pair(**columns):
        js = scored("JS", [1, 2], {"similarity": "js"}, method="cminfonet", **columns)
        return [js, scored("Cosine", [3, 5], method="cminfonet", **columns)]

    assert judged(pair(data="ward-ir", dataset="ward-ir", protocol="standard"))["comparisons"].tolist() == [1, 1]
    assert judged(pair()).index.tolist() == ["cminfonet/table4/sysu/js"]
    assert judged(pair(protocol="indoor-single")).empty


@pytest.mark.parametrize(("gain", "spread", "risk"), [(3, 1, 0.05), (1, 1, 0.05), (3, 2, 0.003), (1, 2, 0.003)])
def test_the_seeds_needed_are_the_fewest_that_succeed_four_times_in_five(gain, spread, risk):
    def success(seeds):
        trials = np.random.default_rng(0).normal(gain, spread, (40_000, seeds))
        return np.mean(trials.mean(1) > t.ppf(1 - risk / 2, seeds - 1) * trials.std(1, ddof=1) / seeds**0.5)

    seeds = seeds_needed(gain, spread, risk)
    assert success(seeds - 1) < 0.804 and success(seeds) > 0.796


def test_the_forest_draws_the_tables_numbers_from_its_csv_too(scored, tmp_path):
    table = rk.report.verdicts([scored("B", [10, 20, 30], B), scored("C", [14, 25, 36], C3L)])
    saved = pd.read_csv(table.save(tmp_path / "claims")[0])
    row = saved.set_index("claim").loc["lpgat/table3/c3l"]
    interval, gain, printed, _ = (list(line.get_xdata()) for line in rk.report.plots.forest(saved).axes[0].lines)
    assert (interval, gain, printed) == ([row["low"], row["high"]], [2.5], [3.67])
    with pytest.raises(rk.ReidkitError, match="No claim was run"):
        rk.report.plots.forest(rk.report.verdicts(scored("B", [1])))
