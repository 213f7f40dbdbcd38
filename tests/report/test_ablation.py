import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

import reidkit as rk

STEP = [("B", "C")]


def gain(*frames):
    return rk.report.gains(pd.concat(frames), STEP).frame.iloc[0]


@given(seeds=st.integers(2, 6), splits=st.integers(1, 3), seed=st.integers(0, 99))
def test_the_interval_is_scipys_paired_one_on_the_seeds_means(scored, seeds, splits, seed):
    before, after = np.random.default_rng(seed).uniform(0, 100, (2, seeds, splits))
    found = gain(scored("B", before.tolist(), splits=10), scored("C", after.tolist(), splits=10)[::-1])
    expected = ttest_rel(after.mean(axis=1), before.mean(axis=1)).confidence_interval(0.95)
    assert [found["gain"], found["low"], found["high"]] == pytest.approx([(after - before).mean(), *expected])
    assert found["seeds"] == seeds


@pytest.mark.parametrize(
    ("after", "reading"),
    [
        ([11, 51.1, 90.9], "a gain beyond the noise"),  # small beside the seeds' spread: only pairing finds it
        ([9, 49.1, 88.9], "a loss beyond the noise"),
        ([15, 48, 93], "inside the noise"),
        ([11, 51, 91], "the seeds tie, so the noise is unknown"),
    ],
)
def test_readings(scored, after, reading):
    table = rk.report.gains(pd.concat([scored("B", [10, 50, 90]), scored("C", after)]), STEP)
    assert table.frame["reading"].tolist() == [reading] * 2
    assert reading in table.to_markdown()


def test_one_seed_cannot_tell_even_with_ten_splits(scored):
    found = gain(scored("B", [[10] * 10], splits=10), scored("C", [list(range(50, 60))], splits=10))
    assert found["reading"] == "one seed cannot tell"
    assert np.isnan(found["low"])


def test_unpaired_seeds_are_left_out_and_named(scored):
    found = gain(scored("B", [0, 10, 20]), scored("C", [11, 23], first_seed=1))
    assert (found["gain"], found["from_runs"]) == (2, "B-1-1 B-2-1")
    assert "unpaired seeds [0] left out" in found["reading"]


def test_collapse_switches_and_shared_runs_are_said(scored):
    table = rk.report.gains(pd.concat([scored("B", [9]), scored("C", [1], {"rerank": True}, collapsed=True)]), STEP)
    assert "includes a collapsed run" in table.to_html()
    assert "C [re-ranking]" in table.to_html()
    assert gain(scored("B", [1, 2]), scored("B", [1, 2]).assign(label="C"))["reading"] == "the same runs"
    rescored = scored("B", [11, 12.1], {"rerank": True}).assign(label="C")
    assert gain(scored("B", [1, 2]), rescored)["reading"] == "a gain beyond the noise"


def test_each_protocol_has_its_own_interval(scored):
    indoor = {"protocol": "indoor-single"}
    scores = pd.concat([scored("B", [1]), scored("C", [2]), scored("B", [10], **indoor), scored("C", [30], **indoor)])
    frame = rk.report.gains(scores, STEP, ["R1"]).frame
    assert dict(zip(frame["protocol"], frame["gain"], strict=True)) == {"all-single": 1, "indoor-single": 20}


@pytest.mark.parametrize(
    ("values", "changes", "steps", "message"),
    [
        ([2], {"scale": "demo"}, STEP, "never scored on the same"),
        ([2], {"first_seed": 5}, STEP, "same seeds"),
        ([[2, 3]], {}, STEP, "has splits"),
        ([2], {"train_split": 2}, STEP, r"has splits \[1\] but 'C' has \[2→1\]"),
        ([2], {}, [("B", "D")], "Unknown row 'D'"),
        ([2], {}, ("B", "C"), "Expected steps"),
        ([np.nan], {}, STEP, "is missing"),
    ],
)
def test_steps_that_cannot_be_paired_are_refused(scored, values, changes, steps, message):
    with pytest.raises(rk.ReidkitError, match=message):
        rk.report.gains(pd.concat([scored("B", [1]), scored("C", values, **changes)]), steps)
