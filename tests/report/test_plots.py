import statistics
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import reidkit as rk
from reidkit.data import Images
from reidkit.report import plots
from reidkit.report.plots.embeddings import d_prime, pair_counts, sample_people

BAD_MATHEMATICS = r"$\nosuchcommand$"


@pytest.fixture(scope="module")
def full():
    return rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")


@pytest.fixture(scope="module")
def runs(full):
    return rk.train({BAD_MATHEMATICS: full.without("graph", "c3l"), "_full": full}, progress=lambda done, total: None)


def texts(artists):
    return [artist.get_text() for artist in artists]


def random_images(random, count, two_modalities):
    person, camera = np.arange(count) % 3, np.arange(count) // 3 % 4
    order = random.permutation(count)
    return Images(order.astype(str), person, camera, (camera > 1) & two_modalities, np.zeros(count, bool))[order]


def test_loss_curves_draw_each_runs_own_terms(runs):
    figure = plots.loss_curves(runs)
    figure.draw_without_rendering()
    panels = {ax.get_title(): ax for ax in figure.axes}
    assert (len(panels["hc"].lines), len(panels["graph"].lines)) == (2, 1)
    assert panels["graph"].lines[0].get_ydata() == pytest.approx(runs["_full"][0].history["graph"].tolist())
    assert texts(figure.legends[0].texts)[1] == "_full"


def test_cmc_averages_seeds_but_not_scales(scored):
    scores = pd.concat([scored("B", [10, 30]), scored("B", [70], scale="demo", collapsed=True)])
    (ax,) = plots.cmc(scores).axes
    assert [line.get_ydata()[0] for line in ax.lines] == [20, 70]
    assert texts(ax.get_legend().texts) == [
        "B, all-single, paper, 2 runs (2 seeds)",
        "B [collapsed in 1 of 1 run], all-single, demo",
    ]


def test_a_sweep_is_sorted_and_its_bars_are_the_seeds_spread(scored):
    scores = pd.concat([scored("beta = 10", [40, 50]), scored("beta = 2", [10, 30]), scored("tau = 1", [99])])
    (ax,) = plots.sweep(scores, "beta", chosen=2).axes
    line, _, (bars,) = ax.containers[0]
    assert line.get_xydata().tolist() == [[2, 20], [10, 45]]
    spread = statistics.stdev([10, 30])
    assert bars.get_segments()[0][:, 1] == pytest.approx([20 - spread, 20 + spread])


def test_a_sweep_says_when_it_has_one_seed_or_a_collapsed_run(scored):
    scores = pd.concat([scored("rate = 1", [4], collapsed=True, switches="rate=1"), scored("rate = 0.1", [40])])
    (ax,) = plots.sweep(scores, "rate").axes
    assert ax.get_title() == "all-single; one seed, so no error bars"
    assert texts(ax.get_xticklabels()) == ["0.1", "1\ncollapsed"]


@pytest.mark.parametrize("column", ["protocol", "scale", "data", "draw"])
def test_a_sweep_never_joins_unlike_points(scored, column):
    with pytest.raises(rk.ReidkitError, match="'other'"):
        plots.sweep(pd.concat([scored("beta = 1", [1]), scored("beta = 2", [2], **{column: "other"})]), "beta")


def test_sweep_panels_share_their_scale(scored):
    figure = plots.sweeps(pd.concat([scored("a = 1", [10]), scored("b = 1", [90])]), {"a": "A", "b": "B"}, {"a": 1})
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim()


def test_sweep_rows_set_the_value_that_their_label_names(full):
    rows = rk.report.sweep_rows(full, "tau", [0.05, 0.05000001, 1])
    assert {label: row.settings["tau"] for label, row in rows.items()} == {
        "tau = 0.05": 0.05,
        "tau = 0.05000001": 0.05000001,
        "tau = 1": 1,
    }
    with pytest.raises(rk.ReidkitError, match="at least one value"):
        rk.report.sweep_rows(full, "tau", [])


def test_a_match_sheet_marks_by_sign_and_line_as_well_as_colour():
    pictures, heat = np.zeros((1, 3, 8, 4, 3), np.uint8), np.ones((1, 3, 2, 1))
    figure = plots.match_sheet(pictures, [["q", BAD_MATHEMATICS, "b"]], [[None, True, False]], heat)
    figure.draw_without_rendering()
    (ax,) = figure.axes
    assert [text for text in texts(ax.texts) if text in "✓✗"] == ["✓", "✗"]
    assert [frame.get_linestyle() for frame in ax.patches[1:]] == ["-", "--"]
    assert len(ax.images) == 6
    with pytest.raises(rk.ReidkitError, match="one entry per picture"):
        plots.match_sheet(pictures, [["q"]])


def test_ranked_matches_tick_the_querys_person_in_falling_similarity(runs):
    shown = texts(plots.ranked_matches(runs["_full"][0], queries=1, top=1000).axes[0].texts)
    query, *matches = [text.split("\n") for text in shown if text.startswith("no.")]
    similarities = [float(similarity) for _, similarity in matches]
    assert query[1] == "infrared"
    assert similarities == sorted(similarities, reverse=True)
    assert [text == "✓" for text in shown if text in "✓✗"] == [person == query[0] for person, _ in matches]
    assert "✓" in shown


@given(seed=st.integers(0, 99), two_modalities=st.booleans())
def test_pair_histograms_match_a_loop(seed, two_modalities):
    random = np.random.default_rng(seed)
    images, features = random_images(random, 20, two_modalities), random.normal(size=(20, 4))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    side = images.infrared if two_modalities else images.camera
    same, different = [], []
    for i, j in combinations(range(20), 2):
        if side[i] != side[j]:
            (same if images.person[i] == images.person[j] else different).append(features[i] @ features[j])
    counts = pair_counts(features, images)
    assert counts.sum(axis=1).tolist() == [len(same), len(different)]
    expected = (np.mean(same) - np.mean(different)) / np.sqrt((np.var(same) + np.var(different)) / 2)
    assert d_prime(counts) == pytest.approx(expected, abs=1e-3)


def test_each_similarity_histogram_has_area_one(runs):
    figure = plots.similarity_histograms(runs)
    figure.draw_without_rendering()
    steps = [patch.get_data() for ax in figure.axes for patch in ax.patches]
    assert [step.values @ np.diff(step.edges) for step in steps] == pytest.approx([1] * 4)


def test_tsne_samples_both_modalities_of_each_person():
    images = random_images(np.random.default_rng(0), 48, two_modalities=True)
    chosen = images[sample_people(images, people=2, each=3, seed=0)]
    assert pd.crosstab(chosen.person, chosen.infrared).to_numpy().tolist() == [[3, 3], [3, 3]]


def test_tsne_shows_the_same_people_for_every_row(runs):
    figure = plots.tsne(runs, people=3, each=2)
    figure.draw_without_rendering()
    left, right = (texts(ax.texts) for ax in figure.axes)
    assert left == right
    assert len(set(left)) == 3


def test_plots_draw_on_the_callers_axes_and_open_no_figure_of_their_own(scored, runs):
    figure, ax = plt.subplots()
    assert plots.cmc(scored("B", [1]), ax) is figure
    with pytest.raises(rk.ReidkitError, match="needs 2 axes"):
        plots.similarity_histograms(runs, ax)
    plt.close("all")
    assert plots.cmc(scored("B", [1]))._repr_png_().startswith(b"\x89PNG")
    assert not plt.get_fignums()


def test_a_saved_figure_carries_its_latest_note(scored, tmp_path):
    figure = plots.cmc(scored(BAD_MATHEMATICS, [1]))
    short, _ = rk.report.save_figure(figure, tmp_path / "short", BAD_MATHEMATICS)
    long, pdf = rk.report.save_figure(figure, tmp_path / "tau0.2", "ward-ir, demo scale. " * 20)
    assert len(figure.texts) == 1
    with Image.open(short) as one_line, Image.open(long) as several:
        assert several.height > one_line.height
    assert pdf.name == "tau0.2.pdf"
    assert pdf.read_bytes().startswith(b"%PDF")
