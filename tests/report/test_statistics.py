import statistics
from collections import defaultdict
from io import StringIO
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reidkit as rk
from reidkit.workbench.report.tables.statistics import results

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


@pytest.mark.parametrize("column", ["data", "trained_on", "scale", "draw", "experiment", "method", "protocol"])
def test_unlike_rows_are_never_averaged(scored, column):
    scores = pd.concat([scored("B", [10]), scored("B", [30], first_seed=1, **{column: "other"})])
    assert rk.summarise(scores)["R1"].tolist() == [10, 30]


def test_a_missing_score_is_not_skipped(scored):
    assert np.isnan(rk.summarise(scored("B", [10, np.nan]))["R1"].item())


def test_scores_survive_a_csv_file(scored, tmp_path):
    scores = scored("B", [10, 20])
    scores.to_csv(tmp_path / "scores.csv")
    saved = pd.read_csv(tmp_path / "scores.csv")
    pd.testing.assert_frame_equal(rk.summarise(saved), rk.summarise(scores))
    assert [row.cmc for row in results(saved)[0].rows] == scores["cmc"].tolist()
    assert rk.summarise([saved, scores])["runs"].item() == 2


@pytest.mark.parametrize("label", ["None", "NA", "null"])
def test_a_label_that_pandas_reads_as_empty_is_refused_with_the_way_to_keep_it(scored, label):
    text = pd.concat([scored(label, [1]), scored("B", [2])]).to_csv()
    with pytest.raises(rk.ReidkitError, match=r"column label .* keep_default_na=False"):
        rk.summarise(pd.read_csv(StringIO(text)))
    assert rk.summarise(pd.read_csv(StringIO(text), keep_default_na=False))["label"].tolist() == [label, "B"]


def test_runs_fine_tuned_from_different_seeds_are_repeats_and_are_paired_by_parent(scored):
    def tuned(label, values):
        pairs = zip("pq", values, strict=True)
        return pd.concat([scored(label, [value], parent=parent, run=label + parent) for parent, value in pairs])

    (row,) = rk.summarise(tuned("B", [10, 30])).to_dict("records")
    assert (row["R1"], row["R1_seed_sd"], row["runs"]) == (20, statistics.stdev([10, 30]), 2)
    gain = rk.report.gains([tuned("B", [10, 30]), tuned("C", [11, 33])[::-1]], [("B", "C")]).frame.iloc[0]
    assert (gain["gain"], gain["gain_sd"]) == (2, pytest.approx(statistics.stdev([1, 3])))


def test_two_runs_of_one_seed_and_split_are_not_repeats(scored):
    with pytest.raises(rk.ReidkitError, match="own label"):
        rk.summarise(pd.concat([scored("B", [10]), scored("B", [30], run="another")]))


def test_seeds_with_different_splits_are_refused(scored):
    with pytest.raises(rk.ReidkitError, match=r"seed 0 has \[1, 2\]; seed 1 has \[1\]"):
        rk.summarise(scored("B", [[10, 20], [30]], splits=10))


def test_bad_input_is_named(scored):
    scores = scored("B", [10])
    for bad, message in (({}, "got a dict"), (scores[:0], "no rows"), (scores.drop(columns="scale"), "column scale")):
        with pytest.raises(rk.ReidkitError, match=message):
            rk.summarise(bad)
    released = scores.drop(columns=["experiment", "changes"])
    for old in (released, pd.concat([scores, released])):
        with pytest.raises(rk.ReidkitError, match="column experiment"):
            rk.summarise(old)
    for column in ("seed", "changes", "rerank", "mAP"):
        with pytest.raises(rk.ReidkitError, match=f"column {column} is not"):
            rk.summarise(scores.assign(**{column: "edited"}))
    with pytest.raises(rk.ReidkitError, match="mAP of 'B' is missing"):
        rk.summarise(scores.drop(columns="mAP"))
    with pytest.raises(rk.ReidkitError, match="two different scores"):
        rk.summarise([scores, scores.assign(mAP=1.0)])
    with pytest.raises(rk.ReidkitError, match="Did you mean 'mAP'"):
        rk.summarise(scores, ["MAP"])


SETS = {"sysu": 1, "regdb": 10, "generated-regdb": 10}
VARIANTS = [
    {"experiment": "a"},
    {"experiment": "b"},  # the same settings after an edit to a loss
    {"experiment": "a", "changes": {"rerank": True}},
    {"experiment": "c", "changes": {"graph": None}},
    {"experiment": "d", "method": "agw"},
]


@pytest.mark.parametrize("seed", range(6))
def test_every_score_of_a_random_mix_counts_once_in_its_own_row(scored, seed):
    random = np.random.default_rng(seed)

    def some(count):
        return random.choice(count, random.integers(1, min(count, 2) + 1), replace=False).tolist()

    kinds = list(product("AB", range(len(VARIANTS)), SETS, SETS))
    frames, expected = [], defaultdict(list)
    for number in random.choice(len(kinds), 12, replace=False):
        label, variant, trained_on, data = kinds[number]
        splits = [(train + 1, test + 1) for train in some(SETS[trained_on]) for test in some(SETS[data])]
        for repeat, (train, test) in product(some(5), [(n, n) for n in dict(splits)] if data == trained_on else splits):
            run = f"{VARIANTS[variant]['experiment']}/{trained_on}/{repeat}/{train}"
            where = {"dataset": data.removeprefix("generated-"), "data": data, "trained_on": trained_on, "run": run}
            where |= {"train_split": train, "split": test, "splits": SETS[data], "seed": repeat}
            value = random.uniform(0, 100)
            frames.append(scored(label, [value], **VARIANTS[variant], **where, precision=f"float{16 << repeat % 2}"))
            expected[number].append((value, run))
    scores = pd.concat([*frames, *frames[::3]]).sample(frac=1, random_state=seed)
    scores = pd.read_csv(StringIO(scores.to_csv())) if seed % 2 else scores

    rows = sorted((statistics.fmean(v for v, _ in row), {run for _, run in row}) for row in expected.values())
    summary = rk.summarise(scores).sort_values("R1")
    assert summary["R1"].tolist() == pytest.approx([mean for mean, _ in rows])
    assert [sorted(keys.split()) for keys in summary["run_keys"]] == [sorted(runs) for _, runs in rows]
    assert sum(len(result.rows) for result in results(scores)) == len(frames)
    for item in (None, "cminfonet/table4"):
        lines = [row for grid in rk.compare(scores, item).grids for block in grid.blocks for row in block.rows]
        means = [row[2].split()[0] for row in lines if row[1].startswith("measured")]
        assert sorted(means) == sorted(f"{mean:.2f}" for mean, _ in rows)


@pytest.mark.parametrize(
    ("columns", "extent"),
    [
        (
            {"data": "regdb", "trained_on": "sysu", "splits": 10, "train_split": 1, "run": "r"},
            "1 run (2 of 10 test splits)",
        ),
        ({"trained_on": "regdb", "split": 1}, "2 runs (2 training splits)"),
        ({"data": "regdb", "splits": 10}, "2 runs (2 of 10 splits)"),
    ],
)
def test_training_and_test_splits_are_counted_apart(scored, columns, extent):
    (result,) = results(scored("B", [[10, 30]], **columns))
    assert (result.statistics("R1")["mean"], result.extent) == (20, extent)


@pytest.mark.parametrize(
    ("label", "changes", "columns", "name"),
    [
        ("B", {"graph": None, "c3l": None}, {}, "B"),
        ("B", {"graph": None, "c3l": None, "epochs": 2}, {}, "B [epochs=2]"),
        ("B", {"graph": None}, {}, "B [no graph]"),
        ("CMInfoNet", {"saliency": False}, {"method": "cminfonet"}, "CMInfoNet [saliency=False]"),
        ("tau = 0.05", {"tau": 0.05, "epochs": 2}, {}, "tau = 0.05 [epochs=2]"),
        ("tau = 0.1, beta = 1", {"tau": 0.1, "beta": 1.0}, {}, "tau = 0.1, beta = 1"),
        ("tau = 0.15", {"tau": 0.1}, {}, "tau = 0.15 [tau=0.1]"),
        ("CAJ", {}, {"method": "caj", "flip_test": True}, "CAJ"),
        ("Mine", {}, {"method": "caj", "flip_test": True}, "Mine [flip averaging]"),
        ("AGW", {}, {"imported": True, "other_code": True}, "AGW [imported] [other code]"),
    ],
)
def test_a_mark_says_what_the_label_does_not(scored, label, changes, columns, name):
    assert results(scored(label, [1], changes, **columns))[0].name == name


def test_rows_that_would_read_alike_are_told_apart_and_one_run_is_owned_up_to(scored):
    def names(*frames):
        return [result.name for result in results(list(frames))]

    first, edited = scored("A", [1], experiment="x1"), scored("A", [2], first_seed=1, experiment="y2")
    assert names(first, edited) == ["A [lpgat experiment x1]", "A [lpgat experiment y2]"]
    assert names(first, first.assign(run="other", precision="bfloat16")) == ["A [float32]", "A [bfloat16]"]
    assert names(first, first.assign(label="C")) == ["A", "C [the same runs as A]"]
    assert names(scored("A", [1, 2]), first.assign(label="C")) == ["A", "C [shares runs with A]"]
    assert names(first, scored("A", [9], {"rerank": True}).assign(label="C")) == ["A", "C [re-ranking]"]


@pytest.mark.slow
def test_real_runs_keep_their_identity_and_splits_through_a_csv_file(lpgat, train_one):
    def mine(seed, strength):
        return lpgat.with_loss("c3l", lambda features: strength * features.stripes.pow(2).mean()).vary(seed=seed)

    regdb = rk.load_data("regdb", scale="smoke")
    runs = {"LPGAT": [train_one(each) for each in (mine(0, 0.1), mine(1, 0.1), mine(2, 50))]}
    scores = pd.concat(rk.evaluate(runs, "visible-to-infrared", data=regdb.with_split(n)) for n in (1, 2))
    repeats, edited = results(pd.read_csv(StringIO(scores.to_csv())))
    assert (repeats.extent, edited.extent) == ("2 runs (2 seeds, 2 of 10 test splits)", "1 run (2 of 10 test splits)")
    assert repeats.statistics("mAP")["mean"] == pytest.approx(scores.query("seed < 2")["mAP"].mean())
    assert repeats.name != edited.name and "c3l" in repeats.name
