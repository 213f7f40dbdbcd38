import statistics
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import reidkit as rk
from reidkit.workbench.report import plots

PRESET = {"tau": 0.2, "beta": 2, "graph_weight": 0.4, "similarity": "cosine"}


@pytest.fixture
def at(scored):
    """The scores of a row with these settings. Its label says nothing of them."""

    def build(values, columns=(), pieces=(), **settings):
        changes = {name: value for name, value in settings.items() if value != PRESET.get(name)} | dict(pieces)
        return scored(f"row {values}", values, changes, PRESET | settings, **dict(columns))

    return build


def ticks(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def rank_1(ax):
    return ax.containers[0][0].get_xydata().tolist()


def test_a_sweep_is_sorted_and_its_bars_are_the_seeds_spread(at):
    (ax,) = plots.sweep(pd.concat([at([40, 50], beta=10), at([10, 30])]), "beta", chosen=2).axes
    assert rank_1(ax) == [[2, 20], [10, 45]]
    spread = statistics.stdev([10, 30])
    assert ax.containers[0][2][0].get_segments()[0][:, 1] == pytest.approx([20 - spread, 20 + spread])


def test_a_misleading_label_moves_no_point(at):
    scores = pd.concat([at([1], beta=1), at([2], beta=3)]).assign(label=["beta = 9", "beta = 1"])
    assert rank_1(plots.sweep(scores, "beta").axes[0]) == [[1, 1], [3, 2]]


def test_a_sweep_says_when_it_has_one_seed_or_a_collapsed_run(at):
    (ax,) = plots.sweep(pd.concat([at([4], {"collapsed": True}, tau=1), at([40], tau=0.1)]), "tau").axes
    assert ax.get_title() == "all-single; one seed, so no error bars"
    assert ticks(ax) == ["0.1", "1\ncollapsed"]


@pytest.mark.parametrize("column", ["scale", "data", "draw"])
def test_a_sweep_never_joins_unlike_points(at, column):
    with pytest.raises(rk.ReidkitError, match="'other'"):
        plots.sweep(pd.concat([at([1], beta=1), at([2], {column: "other"})]), "beta")


def test_a_sweep_never_joins_other_variants_or_picks_between_runs(at):
    with pytest.raises(rk.ReidkitError, match="no c3l"):
        plots.sweep(pd.concat([at([1], beta=1), at([2], pieces={"c3l": None})]), "beta")
    with pytest.raises(rk.ReidkitError, match="different runs with the same beta"):
        plots.sweep(pd.concat([at([1], beta=1), at([2], beta=1)]), "beta")
    with pytest.raises(rk.ReidkitError, match="Did you mean 'beta'"):
        plots.sweep(at([1]), "bta")


def test_a_weight_of_zero_is_a_point_of_its_sweep(at, scored):
    removed = scored("none", [5], {"graph": None}, PRESET | {"graph_weight": 0, "beta": 3})
    (ax,) = plots.sweep(pd.concat([removed, at([7], beta=3)]), "graph_weight").axes
    assert rank_1(ax) == [[0, 5], [0.4, 7]]
    assert "beta=3" in ax.get_title()


def test_sweeps_that_cross_are_told_apart_and_share_their_scale(at):
    scores = pd.concat([at([10], beta=1), at([20], beta=3), at([90], tau=0.5)])
    left, right = plots.sweeps(scores, {"beta": "B", "tau": "T"}, {"beta": 2}).axes
    assert (rank_1(left), rank_1(right)) == ([[1, 10], [3, 20]], [[0.5, 90]])
    assert left.get_ylim() == right.get_ylim()
    assert "1 row with other changes left out" in plots.sweep(scores, "beta").axes[0].get_title()


@pytest.mark.parametrize("values", [[0.02, 0.05, 0.1, 2], [0, 0.001, 0.002, 5], [0.05, 0.05000001, 1]])
def test_ticks_do_not_overlap(at, values):
    figure = plots.sweep(pd.concat([at([n], tau=value) for n, value in enumerate(values)]), "tau")
    figure.draw_without_rendering()
    (ax,) = figure.axes
    assert ticks(ax) == [str(value) for value in values] and "scale)" in ax.get_xlabel()
    assert all(a.x1 < b.x0 for a, b in pairwise(label.get_window_extent() for label in ax.get_xticklabels()))


def test_text_values_are_bars(at):
    figure = plots.sweep(pd.concat([at([10, 20], similarity=r"$\bad$"), at([40, 60])]), "similarity", chosen="cosine")
    figure.draw_without_rendering()
    (ax,) = figure.axes
    assert [bar.get_height() for bar in ax.containers[0]] == [15, 50]
    assert ticks(ax)[1] == "cosine"


def test_a_heat_map_puts_each_mean_in_its_cell(at):
    scores = pd.concat([at([10, 20], tau=0.5, beta=1), at([30], beta=1), at([50], {"collapsed": True})])
    ax = plots.sweep_heatmap(scores, "tau", "beta", metric="R1").axes[0]
    np.testing.assert_array_equal(ax.collections[0].get_array().filled(np.nan), [[30, 50], [15, np.nan]])
    assert [text.get_text() for text in ax.texts] == ["30.00", "50.00\ncollapsed", "15.00\n± 7.07"]


def test_the_numbers_of_a_large_heat_map_stay_in_their_cells_at_any_size(at):
    figure = plots.sweep_heatmap(
        pd.concat(at([tau + 10.5, 20.0 + beta], tau=tau, beta=beta) for tau in range(7) for beta in range(7)),
        "tau",
        "beta",
    )
    for size in [(8, 4.7), (3.4, 2.8)]:
        figure.set_size_inches(size)
        figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in figure.axes[0].texts]
        assert [box.count_overlaps(boxes) for box in boxes] == [1] * 49


def lines_by_name(ax):
    name_of = {key.get_color(): name for key, name in zip(*ax.get_legend_handles_labels(), strict=True)}
    return {name_of[bars[0].get_color()]: bars[0].get_xydata().tolist() for bars in ax.containers}


@pytest.mark.parametrize(("column", "usual"), [("protocol", "all-single"), ("method", "lpgat")])
def test_each_protocol_and_method_has_its_own_line(at, scored, column, usual):
    def row(score, beta, **columns):
        return at([score], columns, beta=beta)

    other = {column: "other"}
    scores = pd.concat([row(10, 1), row(20, 3), row(30, 1, **other), row(40, 3, **other)])
    (ax,) = plots.sweep(scores, "beta", metrics="mAP").axes
    assert lines_by_name(ax) == {f"{usual}: mAP": [[1, 5], [3, 10]], "other: mAP": [[1, 15], [3, 20]]}
    assert len(plots.sweep_heatmap(scores, "beta", "tau").axes) == 4  # two maps, each with its colour bar


def test_each_variant_has_its_own_line_named_by_its_label_or_its_changes(at):
    scores = pd.concat(at([10 * beta + tau], tau=tau, beta=beta) for beta in (1, 2) for tau in (1, 3))
    expected = [[[1, 11], [3, 13]], [[1, 21], [3, 23]]]
    by_changes = lines_by_name(plots.sweep(scores, "tau", metrics="R1").axes[0])
    assert by_changes == dict(zip(["beta=1: Rank-1", "no other change: Rank-1"], expected, strict=True))
    named = scores.assign(label=["Base, tau = 1", "Base, tau = 3", "Ours, tau = 1", "Ours, tau = 3"])
    by_label = lines_by_name(plots.sweep(named, "tau", metrics="R1").axes[0])
    assert by_label == dict(zip(["Base: Rank-1", "Ours: Rank-1"], expected, strict=True))


@pytest.mark.parametrize("metrics", ["map", []])
def test_a_wrong_metric_is_explained(at, metrics):
    with pytest.raises(rk.ReidkitError, match="mAP"):
        plots.sweep(at([1]), "beta", metrics=metrics)


def test_sweep_rows_set_the_values_that_their_labels_name(lpgat, cminfonet):
    rows = rk.report.sweep_rows(lpgat, "tau", np.array([0.05, 0.05000001, 1]))
    assert {label: row.settings["tau"] for label, row in rows.items()} == {
        "tau = 0.05": 0.05,
        "tau = 0.05000001": 0.05000001,
        "tau = 1": 1,
    }
    rows = rk.report.sweep_rows(cminfonet, {"main": ["global", "single"], "saliency": [False]})
    assert {label: row.changes for label, row in rows.items()} == {
        "main = global, saliency = False": {"saliency": False},
        "main = single, saliency = False": {"saliency": False, "main": "single"},
    }
    rows = rk.report.sweep_rows({"A": lpgat, "B": cminfonet}, "rate", [0.5])
    assert {label: row.method for label, row in rows.items()} == {
        "A, rate = 0.5": "lpgat",
        "B, rate = 0.5": "cminfonet",
    }


@pytest.mark.parametrize("sweep", [("tau", []), ("tau", 0.1), ("backbone", "tiny"), (["tau", "beta"], [1, 2]), ({},)])
def test_a_malformed_sweep_is_explained(lpgat, sweep):
    with pytest.raises(rk.ReidkitError, match="value"):
        rk.report.sweep_rows(lpgat, *sweep)
