"""The lessons' pictures show the numbers that they are given."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch

import reidkit as rk
from reidkit.workbench import lessons


@pytest.fixture(autouse=True)
def in_the_kits_style():
    with matplotlib.rc_context():
        rk.report.use_style()
        yield


def words(ax):
    return [text.get_text() for text in ax.texts if text.get_text()]


def test_bars_are_means_over_repeated_rows_in_the_order_given():
    table = pd.DataFrame({"mAP": [10, 40, 20, 60], "cosine": [-1, 1, 0, 1]}, index=["z", "a", "z", "a"])
    first, second = lessons.bars(table).axes
    assert [[bar.get_width() for bar in ax.patches] for ax in (first, second)] == [[15, 50], [-0.5, 1]]
    assert [tick.get_text() for tick in first.get_yticklabels()] == ["z", "a"]
    assert words(first) == ["15", "50"]


def test_curves_average_repeats_and_the_last_level_is_dotted():
    lines = {"runs": pd.Series([1, 2, 3, 6], index=[0, 5, 0, 5]), "list": [7, 8], "dict": {2: 9, 4: 1}}
    *drawn, low, high = lessons.curves(lines, "x", "y", {"high": 0.7, "low": 0.5}).axes[0].lines
    assert [line.get_xydata().tolist() for line in drawn] == [[[0, 2], [5, 4]], [[0, 7], [1, 8]], [[2, 9], [4, 1]]]
    assert (low.get_label(), low.get_linestyle(), low.get_ydata()[0], high.get_ydata()[0]) == ("low", ":", 0.5, 0.7)


def test_a_heat_map_has_row_n_in_row_n_and_its_scale_starts_at_zero():
    (ax,) = lessons.heat_maps({"a": torch.tensor([[1.0, 2], [3, 4]], requires_grad=True)}).axes
    (mesh,) = ax.collections
    assert mesh.get_array().tolist() == [[1, 2], [3, 4]] and mesh.get_clim() == (0, 4) and ax.yaxis_inverted()


def test_a_histogram_counts_far_values_at_its_ends():
    (ax,) = lessons.histograms({"a": {"in": torch.tensor([0.51]), "out": torch.tensor([9.0])}}, "x", (0, 1)).axes
    peaks = [{x for x, y in area.get_paths()[0].vertices.round(3).tolist() if y > 0} for area in ax.collections]
    assert peaks == [{0.5, 0.525}, {0.975, 1}]


def test_clouds_keep_their_groups_apart():
    (ax,) = lessons.clouds({"a": {"near": torch.tensor([[1.0, 2]]), "far": torch.tensor([[3.0, 4]])}}, "x", "y").axes
    assert {c.get_label(): c.get_offsets().tolist() for c in ax.collections} == {"near": [[1, 2]], "far": [[3, 4]]}


def test_tiles_show_maps_pictures_and_two_values():
    grey, colour = torch.rand(4, 2), torch.rand(3, 4, 2)
    first, second, last = lessons.tiles({"a": grey, "b": colour}, {"x": 0.25, "y": 0.5}, "").axes
    np.testing.assert_array_equal(first.images[0].get_array(), grey)
    np.testing.assert_array_equal(second.images[0].get_array(), colour.permute(1, 2, 0))
    assert words(last) == ["0.25", "0.50"]


def test_stripe_matching_heads_each_person_with_the_mean_cosine():
    figure = lessons.stripe_matching(lessons.striped_people(), torch.tensor([[1, 0.5], [0.2, 0]]))
    assert {"Same person, lower: 0.75", "Stranger: 0.10"} <= set(words(figure.axes[0]))


def test_a_heavier_pair_has_a_thicker_line():
    points, weights = torch.tensor([[0.0, 0], [1, 2], [3, 4]]), {(0, 1): 0.1, (1, 2): 0.9}
    ax = lessons.pair_weights(points, [0, 1, 2], dict.fromkeys("PNQ", weights), {"a": 1, "b": 2}).axes[0]
    assert [line.tolist() for line in ax.collections[0].get_segments()] == [[[0, 0], [1, 2]], [[1, 2], [3, 4]]]
    thin, thick = ax.collections[0].get_linewidths()
    assert thick > 3 * thin


def test_the_visible_gates_and_crops_are_on_top(smoke_sysu):
    gates = [torch.rand(2, 6, 3), torch.rand(2, 4, 2)]
    axs = np.reshape(lessons.learnt_gates(gates, smoke_sysu.train).axes, (2, 5))
    for column, both in zip(axs.T[3:], gates, strict=True):
        np.testing.assert_array_equal([ax.images[0].get_array() for ax in column], both)
    assert [np.ptp(ax.images[0].get_array(), axis=2).max() > 10 for ax in axs[:, 0]] == [True, False]  # in colour


def test_the_people_picture_needs_both_modalities(smoke_sysu):
    train = smoke_sysu.train
    shown = [ax.images[0].get_array() for ax in lessons.two_modalities(train, people=3, each=2).axes]
    assert [image.shape for image in shown] == [(192, 192, 3)] * 6
    assert [np.ptp(image, axis=2).max() > 10 for image in shown] == [True] * 3 + [False] * 3  # in colour
    with pytest.raises(rk.ReidkitError, match="both modalities"):
        lessons.two_modalities(train[~train.infrared])
