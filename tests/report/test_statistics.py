import statistics

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reidkit as rk

grids = st.integers(2, 4).flatmap(
    lambda splits: st.lists(st.lists(st.floats(0, 100), min_size=splits, max_size=splits), min_size=2, max_size=4)
)


@given(grid=grids)
def test_mean_and_spreads_match_loops_in_any_row_order(scored, grid):
    scores = scored("B", grid, splits=10).sample(frac=1, random_state=0)
    (row,) = rk.summarise(scores).to_dict("records")
    seeds = [statistics.fmean(splits) for splits in grid]
    expected = {
        "R1": statistics.fmean(seeds),
        "R1_seed_sd": statistics.stdev(seeds),
        "R1_split_sd": statistics.fmean(statistics.variance(splits) for splits in grid) ** 0.5,
        "R1_gallery_sd": statistics.fmean((1 + seed) ** 2 for seed in range(len(grid))) ** 0.5,
        "seeds": len(grid),
        "splits_scored": len(grid[0]),
        "runs": len(scores),
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert set(row["run_keys"].split()) == set(scores["run"])


def test_splits_that_differ_are_not_seed_noise(scored):
    row = rk.summarise(scored("B", [[10, 90], [10, 90]], splits=10)).iloc[0]
    assert (row["R1"], row["R1_seed_sd"]) == (50, 0)
    assert row["R1_split_sd"] > 50


def test_one_run_has_no_spread_and_counts_once_however_often_it_is_listed(scored):
    (row,) = rk.summarise(pd.concat([scored("B", [40])] * 3)).to_dict("records")
    assert (row["R1"], row["runs"], row["seeds"]) == (40, 1, 1)
    assert np.isnan([row["R1_seed_sd"], row["R1_split_sd"]]).all()


@pytest.mark.parametrize("column", ["data", "trained_on", "scale", "draw", "switches", "protocol"])
def test_unlike_rows_are_never_averaged(scored, column):
    scores = pd.concat([scored("B", [10]), scored("B", [30], first_seed=1, **{column: "other"})])
    assert rk.summarise(scores)["R1"].tolist() == [10, 30]


def test_a_missing_score_is_not_skipped(scored):
    assert np.isnan(rk.summarise(scored("B", [10, np.nan]))["R1"].item())


def test_scores_survive_a_csv_file(scored, tmp_path):
    scores = scored("B", [10, 20])
    scores.to_csv(tmp_path / "scores.csv")
    pd.testing.assert_frame_equal(rk.summarise(pd.read_csv(tmp_path / "scores.csv")), rk.summarise(scores))


def test_two_experiments_under_one_label_are_refused(scored):
    with pytest.raises(rk.ReidkitError, match="own label"):
        rk.summarise(pd.concat([scored("B", [10]), scored("B", [30], run="another")]))


def test_seeds_with_different_splits_are_refused(scored):
    with pytest.raises(rk.ReidkitError, match=r"seed 0 has \[1, 2\]; seed 1 has \[1\]"):
        rk.summarise(scored("B", [[10, 20], [30]], splits=10))


def test_bad_input_is_named(scored):
    scores = scored("B", [10])
    for bad, message in (({}, "got a dict"), (scores[:0], "no rows"), (scores.drop(columns="scale"), "columns scale")):
        with pytest.raises(rk.ReidkitError, match=message):
            rk.summarise(bad)
    with pytest.raises(rk.ReidkitError, match="Did you mean 'mAP'"):
        rk.summarise(scores, ["MAP"])
