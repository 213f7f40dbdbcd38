import statistics
from io import StringIO
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import reidkit as rk
from reidkit.training.augmentation import Normalise
from reidkit.training.network import build_network
from reidkit.workbench.data import Images
from reidkit.workbench.report import plots
from reidkit.workbench.report.plots.curves import draw_histories
from reidkit.workbench.report.plots.embeddings import d_prime, pair_counts, sample_people
from reidkit.workbench.report.plots.grad_cam import grad_cam
from reidkit.workbench.report.provenance import provenance_of
from reidkit.workbench.scoring import trials_of
from reidkit.workbench.scoring.embedding import embed_pixels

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


def test_accuracy_follows_the_losses_and_is_left_out_where_no_run_has_it():
    def history(**columns):
        return pd.DataFrame({"step": [0, 1], "spread": 1.0, **columns})

    old, new = history(identity=2.0), history(accuracy=0.5, own=3.0, identity=1.0)
    axs = draw_histories({"old": [old], "new": [new]}, "step").axes
    titles = [ax.get_title() for ax in axs]
    assert titles == ["identity", "own", "training accuracy (0 to 1)", "distance between identities"]
    assert len({ax.lines[-1].get_color() for ax in axs}) == 1 and len(axs[2].lines) == 1
    assert len(draw_histories({"no logits": [history(accuracy=np.nan)]}, "step").axes) == 1


def test_every_plot_of_runs_knows_its_data_scale_and_runs(runs):
    (run,) = row = runs["_full"]
    heard = plots.live()
    heard({"run": run.key, "label": "a", "epoch": 0, "epochs": 2, "collapsed": False, "own": 1.0})
    scores = rk.evaluate(row, "all-single")
    figures = [plots.loss_curves(row), plots.similarity_histograms(row), plots.ranked_matches(row, queries=1, top=1)]
    figures += [
        heard.figure(),
        plots.cmc(scores),
        plots.sweep(scores, "tau"),
        plots.sweep_heatmap(scores, "tau", "beta"),
    ]
    for figure in figures:
        found = provenance_of(figure)
        assert (found.labels, found.scales, found.values("run")) == (["generated-sysu"], ["smoke"], [run.key])


@pytest.mark.slow
def test_figures_of_an_own_set_show_the_users_names(full, tmp_path):
    drawn = full.data.train
    columns = {"path": drawn.paths, "person": [f"$Ana from the yard {person:02}" for person in drawn.person]}
    columns |= {"modality": np.where(drawn.infrared, "infrared", "visible")}
    pd.DataFrame(columns | {"camera": np.where(drawn.infrared, "yard", "door")}).to_csv(tmp_path / "a.csv", index=False)
    runs = rk.train(rk.presets.lpgat(rk.load_data(tmp_path / "a.csv", drawn.root), "smoke").vary(epochs=0))
    sheet = texts(plots.ranked_matches(runs, queries=[1], top=3, grad_cam=True).axes[0].texts)
    assert {"yard", "door"} <= set(sheet) and sum(text.startswith(r"\$Ana …ard ") for text in sheet) == 4
    names = texts(plots.tsne(runs, each=2).axes[0].texts)
    assert len(set(names)) == len(names) > 1 and all(name.startswith(r"\$Ana …ard ") for name in names)


def test_many_wide_claims_leave_room_for_the_plot_and_its_gains():
    claim = {"where": "CMInfoNet, Table II", "from": "a" * 35, "to": "b" * 35, "metric": "mAP", "seeds": 2}
    claim |= {"printed_gain": 4.0, "gain": -3.0, "low": -1000.0, "high": 1000.0, "verdict": "cannot tell"}
    subjects = [f"generated-{name} at smoke scale, trained on generated-market, 2 of 10 splits" for name in "abc"]
    figure = plots.forest(pd.DataFrame(claim | {"verdict_on": subject} for subject in subjects))
    figure.draw_without_rendering()
    (ax,) = figure.axes
    assert ax.bbox.width > 4 * figure.dpi and -15 < ax.get_xlim()[0] < -3 and 4 < ax.get_xlim()[1] < 15


def test_an_unfinished_run_is_drawn_as_far_as_it_got_with_its_monitoring(full, outputs):
    def stop(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rk.train(full, on_epoch=stop, monitor_every=1)
    run = rk.open_run(rk.list_runs()["run"][0])
    figure = plots.loss_curves(run)
    assert texts(figure.legends[0].texts) == ["lpgat (unfinished)"]
    assert len(figure.axes[0].lines[0].get_xdata()) == full.recipe.steps_per_epoch
    assert "monitoring only" in figure.axes[-1].get_title()
    assert figure.axes[-1].lines[0].get_xydata().tolist() == [[run.history["step"].max(), run.epochs["monitor_mAP"][0]]]


def test_a_live_plot_updates_one_display_at_the_start_and_end_of_a_quick_run(monkeypatch):
    shown = []
    monkeypatch.setattr("reidkit.workbench.report.plots.curves.get_ipython", lambda: "a shell")
    monkeypatch.setattr("IPython.display.DisplayHandle.display", lambda _, figure: shown.append(("new", figure)))
    monkeypatch.setattr("IPython.display.DisplayHandle.update", lambda _, figure: shown.append(("again", figure)))
    live = plots.live(every=3600)
    for epoch in range(4):
        heard = {"run": "a", "label": "A", "epoch": epoch, "epochs": 4, "rate": 1, "seconds": 1, "own": 9 - epoch}
        live(heard | {"collapsed": epoch == 3} | ({"monitor_mAP": epoch} if epoch % 2 else {}))
    assert [kind for kind, _ in shown] == ["new", "again"]
    loss, monitor = (figure := shown[-1][1]).axes
    assert loss.lines[0].get_ydata().tolist() == [9, 8, 7, 6]
    assert monitor.lines[0].get_xydata().tolist() == [[2, 1], [4, 3]] and "selects nothing" in monitor.get_title()
    assert texts(figure.legends[0].texts) == ["A (collapsed)"]


def test_cmc_averages_seeds_but_not_scales(scored):
    scores = pd.concat([scored("B", [10, 30]), scored("B", [70], scale="demo", collapsed=True)])
    (ax,) = plots.cmc(scores).axes
    assert [line.get_ydata()[0] for line in ax.lines] == [20, 70]
    assert texts(ax.get_legend().texts) == [
        "B, all-single, paper, 2 runs (2 seeds)",
        "B [collapsed in 1 of 1 run], all-single, demo",
    ]


def test_cmc_is_redrawn_from_a_csv_file_with_its_band(scored):
    (ax,) = plots.cmc(pd.read_csv(StringIO(scored("B", [10, 30]).to_csv(index=False)))).axes
    assert ax.lines[0].get_xydata().tolist() == [[rank, 20] for rank in range(1, 21)]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(20 + statistics.stdev([10, 30]))


def test_cmc_has_a_band_between_runs_of_one_seed_that_were_fine_tuned_from_different_seeds(scored):
    scores = pd.concat([scored("B", [10], parent="p", run="Bp"), scored("B", [30], parent="q", run="Bq")])
    (ax,) = plots.cmc(scores).axes
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(20 + statistics.stdev([10, 30]))


def test_a_match_sheet_marks_by_sign_and_line_as_well_as_colour():
    pictures, heat = np.zeros((1, 3, 8, 4, 3), np.uint8), np.ones((1, 3, 2, 1))
    figure = plots.match_sheet(pictures, [["q", BAD_MATHEMATICS, "b"]], [[None, True, False]], heat)
    figure.draw_without_rendering()
    (ax,) = figure.axes
    assert [text for text in texts(ax.texts) if text in "✓✗"] == ["✓", "✗"]
    assert [frame.get_linestyle() for frame in ax.patches[1:]] == ["-", "--"]
    assert len(ax.images) == 6
    with pytest.raises(rk.ReidkitError, match="one entry per image"):
        plots.match_sheet(pictures, [["q"]])


def test_ranked_matches_tick_the_querys_person_in_falling_similarity(runs):
    shown = texts(plots.ranked_matches(runs["_full"][0], queries=1, top=1000).axes[0].texts)
    query, *matches = [text.split("\n") for text in shown if text.startswith("no.")]
    similarities = [float(similarity) for _, similarity in matches]
    assert query[1] == "infrared"
    assert similarities == sorted(similarities, reverse=True)
    assert [text == "✓" for text in shown if text in "✓✗"] == [person == query[0] for person, _ in matches]
    assert "✓" in shown


def test_two_models_rank_the_chosen_queries_each_in_its_own_way(full, runs):
    (by_dot,) = rk.train({"dot": full.vary(rank_by="dot")})["dot"]
    figure = plots.ranked_matches({"cosine": runs[BAD_MATHEMATICS], "dot": by_dot}, queries=[7, 3], top=1)
    test, trials = full.data.test, trials_of(full.data, "all-single")
    for ax, run, squared_length in zip(figure.axes, [*runs[BAD_MATHEMATICS], by_dot], (6, 1), strict=True):
        features, expected = rk.embed(run, test) / squared_length**0.5, []
        for query in trials.queries[[6, 2]]:
            gallery = trials.galleries[0][~trials.removed(np.array([query]), trials.galleries[0])[0]]
            best = max(gallery, key=lambda row, query=query: features[row] @ features[query])
            value = features[best] @ features[query]
            expected += [f"no. {test.person[query]}\ninfrared", f"no. {test.person[best]}\n{value:.3f}"]
        assert [text for text in texts(ax.texts) if text.startswith("no.")] == expected
    assert "dot product" in figure.axes[1].get_title().replace("\n", " ")


@pytest.mark.parametrize("queries", [[0], [10**6], [1.5], [], 0, "3", None])
def test_impossible_queries_are_explained(runs, queries):
    with pytest.raises(rk.ReidkitError, match="quer"):
        plots.ranked_matches(runs["_full"], queries=queries)


def test_a_run_opened_by_its_key_is_plotted_on_a_given_set(full, runs):
    opened = rk.open_run(runs["_full"][0].key)
    for plot in (plots.ranked_matches, plots.similarity_histograms):
        with pytest.raises(rk.ReidkitError, match="data="):
            plot(opened)
        by_key, trained = plot({"_full": opened}, data=full.data).axes[0], plot({"_full": runs["_full"]}).axes[0]
        assert (by_key.get_title(), texts(by_key.texts)) == (trained.get_title(), texts(trained.texts))


class Pooled(torch.nn.Module):
    """Its embedding is the mean of its map, so each channel's gradient can be written down."""

    def __init__(self):
        super().__init__()
        self.cells = torch.nn.Conv2d(3, 5, 4, 4).requires_grad_(False)

    def forward(self, visible, infrared):
        last = torch.cat([self.cells(visible), -self.cells(infrared)])
        return rk.Features(last.mean((2, 3)), maps={"last": last})


@pytest.mark.parametrize("rank_by", ["cosine", "dot"])
def test_grad_cam_matches_a_loop(rank_by):
    torch.manual_seed(0)
    random, network = np.random.default_rng(0), Pooled()
    pixels, targets = random.integers(0, 255, (2, 12, 8, 3), np.uint8), random.normal(size=(2, 5)).astype(np.float32)
    found = grad_cam(network, pixels, np.array([True, False]), targets, rank_by)
    cells = network.cells(Normalise()(torch.tensor(pixels))).numpy()
    for heat, last, target in zip(found, [-cells[0], cells[1]], targets, strict=True):
        mean = last.mean((1, 2))
        slope = target if rank_by == "dot" else target - mean * (mean @ target) / (mean @ mean)
        expected = np.array([[max(0, slope @ last[:, i, j]) for j in range(2)] for i in range(3)])
        np.testing.assert_allclose(heat, expected / expected.max(), atol=1e-5)


@pytest.mark.parametrize("method", ["lpgat", "cminfonet", "agw", "caj", "deen", "dns", "pmt"])
def test_every_method_has_grad_cam_maps(smoke_sysu, method):
    experiment, images = getattr(rk.presets, method)(smoke_sysu, "smoke"), smoke_sysu.test[::20]
    network = build_network(experiment.network, {}, 5, experiment.recipe.image_size).eval()
    pixels = rk.data.pixels(images, experiment.recipe.image_size)
    targets = np.roll(embed_pixels(network, pixels, images.infrared), 1, axis=0)
    assert grad_cam(network, pixels, images.infrared, targets).max() == pytest.approx(1)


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
    outlines = [shape.get_paths()[0].vertices.T for ax in figure.axes for shape in ax.collections]
    assert [abs(y[1:] @ np.diff(x)) for x, y in outlines] == pytest.approx([1] * 4)


def test_tsne_samples_both_modalities_of_each_person():
    images = random_images(np.random.default_rng(0), 48, two_modalities=True)
    chosen = images[sample_people(images, people=2, each=3, seed=0)]
    assert pd.crosstab(chosen.person, chosen.infrared).to_numpy().tolist() == [[3, 3], [3, 3]]


def test_tsne_shows_the_same_people_for_every_row(runs):
    figure = plots.tsne(runs, people=3, each=2, seed=5)
    figure.draw_without_rendering()
    left, right = (texts(ax.texts) for ax in figure.axes)
    assert left == right
    assert len(set(left)) == 3
    assert figure.axes[0].get_xlabel() == "12 test images of 3 identities; t-SNE seed 5"


def test_plots_draw_on_the_callers_axes_and_open_no_figure_of_their_own(scored, runs):
    figure, ax = plt.subplots()
    assert plots.cmc(scored("B", [1]), ax) is figure
    with pytest.raises(rk.ReidkitError, match="needs 2 axes"):
        plots.similarity_histograms(runs, ax)
    plt.close("all")
    assert plots.cmc(scored("B", [1]))._repr_png_().startswith(b"\x89PNG")
    assert not plt.get_fignums()
