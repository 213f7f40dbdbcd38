import shutil
from base64 import b64encode

import ipywidgets
import numpy as np
import pytest
from IPython.display import display
from IPython.utils.capture import capture_output
from matplotlib.figure import Figure

import reidkit as rk
from reidkit.workbench.report import widgets
from reidkit.workbench.report.plots.grad_cam import grad_cam
from reidkit.workbench.report.provenance import provenance_of
from reidkit.workbench.runs.rebuilding import load_network
from reidkit.workbench.scoring import scores as scoring
from reidkit.workbench.scoring import trials_of


@pytest.fixture(scope="module")
def full():
    return rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke")


@pytest.fixture(scope="module")
def runs(full):
    return rk.train({"sysu": full, "regdb": rk.presets.lpgat(rk.load_data("regdb", scale="smoke"), "smoke")})


@pytest.fixture
def unrendered(monkeypatch, without_estimates):
    """Figures are built but not rasterised, which is most of their cost. A step is taken to last a second."""
    monkeypatch.setattr("reidkit.workbench.report.widgets.live.png", lambda _: b"picture")


def test_live_follows_its_controls_and_shows_errors_as_text():
    def draw(height):
        if height == 3:
            raise ValueError("<b>too high</b>")
        return Figure(figsize=(1, height))

    slider = ipywidgets.IntSlider(1)
    live = widgets.Live(draw, height=slider)
    first = bytes(live.picture.value)
    slider.value = 2
    assert bytes(live.picture.value) not in (first, b"")
    with pytest.raises(ValueError, match="too high"):
        slider.value = 3
    assert not live.picture.value and "ValueError: &lt;b&gt;too high" in live.message.value
    slider.value = 1
    assert bytes(live.picture.value) == first and not live.message.value


def test_a_closed_widget_ignores_a_control_that_it_shared(unrendered):
    slider, drawn = ipywidgets.IntSlider(), []
    widgets.Live(lambda value: drawn.append(("closed", value)), value=slider).close()
    widgets.Live(lambda value: drawn.append(("open", value)), value=slider)
    slider.value = 5
    assert drawn == [("closed", 0), ("open", 0), ("open", 5)]


def test_a_displayed_widget_leaves_its_latest_picture_for_readers_without_a_kernel(new_shell):
    slider = ipywidgets.IntSlider(1)
    live = widgets.Live(lambda height: Figure(figsize=(1, height)), height=slider)
    first = b64encode(live.picture.value).decode()
    with new_shell(), capture_output() as captured:
        display(live)
        slider.value = 2
    widget, still, update = captured.outputs
    assert widget.data["image/png"] == first and first in still.data["text/html"]
    assert widget.data["application/vnd.jupyter.widget-view+json"]["model_id"] == live.model_id
    assert update.update and b64encode(live.picture.value).decode() in update.data["text/html"]


def values_of(slider):
    return [value for _, value in slider.options]


def states(experiment, values):
    return rk.plan(rk.report.sweep_rows(experiment, "beta", values))["state"].tolist()


def test_a_sweep_trains_only_from_its_button(full, outputs, unrendered):
    explorer = widgets.sweep_explorer(full, "beta", [1, 2])
    slider = explorer.sliders["beta"]
    assert slider.value == 2 and "has not been trained" in explorer.status.value
    slider.value = 1
    explorer.entries["beta"].value = "0.5"
    assert values_of(slider) == [0.5, 1, 2] and slider.value == 0.5
    assert rk.list_runs().empty and not explorer.button.disabled

    explorer.button.click()
    assert states(full, [0.5, 1]) == ["done", "missing"]
    assert explorer.bar.value == explorer.bar.max == full.recipe.epochs * full.recipe.steps_per_epoch
    assert explorer.button.disabled and "beta = 0.5: Rank-1" in explorer.status.value


def test_a_sweep_says_what_its_buttons_train_and_how_long_they_take(full, outputs, unrendered):
    explorer = widgets.sweep_explorer(full.vary(epochs=30), "beta", [1, 2, 3], seeds=[4, 5])  # a minute for each run
    assert "lpgat (epochs=30) on generated-sysu, at smoke scale, with the seeds [4, 5]" in explorer.overview.value
    assert "fixed when this cell ran" in explorer.overview.value and 'scale = "short"' in explorer.overview.value
    assert "takes about 2 minutes" in explorer.status.value
    assert "trains 3 values in about 6 minutes" in explorer.status.value


def test_a_sweep_trains_all_its_missing_values_under_the_present_parameters(full, outputs, unrendered):
    present = {"data": full.data, "seeds": [0]}
    explorer = widgets.sweep_explorer(
        lambda: rk.presets.lpgat(present["data"], "smoke"), "beta", [1, 2], seeds=lambda: present["seeds"]
    )
    present.update(data=full.data.held_out(), seeds=[7])
    explorer.all_button.click()
    assert [(run.record["data"], run.seed) for run in rk.runs.stored_runs()] == [("generated-sysu-held-out", 7)] * 2
    assert "generated-sysu-held-out, at smoke scale, with the seeds [7]" in explorer.overview.value
    assert explorer.all_button.disabled and provenance_of(explorer.figure()).labels == ["generated-sysu-held-out"]


def test_an_interrupt_after_a_double_click_stops_the_training(full, outputs, unrendered, monkeypatch):
    started = []

    def interrupted(rows, progress):
        started.append(list(rows))
        raise KeyboardInterrupt

    monkeypatch.setattr("reidkit.workbench.jobs.dispatch.train", interrupted)
    explorer = widgets.sweep_explorer(full, "beta", [1, 2])
    for clicked in [explorer.button, explorer.button, explorer.all_button]:  # the kernel hears them one after another
        clicked.click()
    assert started == [["beta = 2"]]
    explorer.all_button.click()
    assert started[1:] == [["beta = 1", "beta = 2"]]


@pytest.mark.slow
def test_a_sweep_shows_the_numbers_of_the_static_figure_in_the_chosen_metric(full, outputs, unrendered):
    def evaluate(runs):
        return rk.evaluate(runs, ["indoor-single", "all-single"])

    scores = evaluate(rk.train(rk.repeat(rk.report.sweep_rows(full, "beta", [2]), [3, 4])))
    rk.train(full.vary(beta=1, seed=3))  # one of two seeds is not a finished value
    explorer = widgets.sweep_explorer(full, "beta", [1, 2], seeds=[3, 4], evaluate=evaluate)
    explorer.metrics.label = "mINP"
    means = scores.groupby("protocol", sort=False)["mINP"].mean()
    for figure in (explorer.figure(), rk.report.plots.sweep(scores, "beta", metrics="mINP")):
        lines = [bars[0].get_xydata() for bars in figure.axes[0].containers]
        np.testing.assert_allclose(lines, [[[2, mean]] for mean in means])
    assert f"mINP {means['indoor-single']:.2f} on generated-sysu, indoor-single" in explorer.status.value


@pytest.mark.slow
def test_a_new_explorer_finds_what_is_finished_half_done_or_training(full, outputs, unrendered):
    def stop(epoch):
        raise KeyboardInterrupt

    rk.train(
        {"found": full.vary(beta=7), "unlike": full.vary(beta=8, tau=1), "ablated": full.vary(beta=9).without("hc")}
    )
    with pytest.raises(KeyboardInterrupt):
        rk.train(full.vary(beta=5), progress=lambda *_: None, on_epoch=stop)
    explorer = widgets.sweep_explorer(full, "beta", [2])
    assert values_of(explorer.sliders["beta"]) == [2, 5, 7]
    assert "Finished: beta = 7." in explorer.overview.value and "Half done: beta = 5." in explorer.overview.value
    explorer.sliders["beta"].value = 5
    assert "of 4 steps" in explorer.status.value and not explorer.button.disabled
    with rk.open_run(rk.plan(full.vary(beta=5))["run"][0]).files.lock():
        explorer.again.click()
    assert "beta = 5 is training" in explorer.status.value


def test_two_sliders_browse_a_heat_map_without_touching_the_store(full, outputs, unrendered):
    scores = rk.evaluate(rk.train(full.vary(beta=1, rank_by="dot")), "all-single")
    explorer = widgets.sweep_explorer(full, {"beta": [1, 2], "rank_by": ["cosine"]})
    explorer.entries["rank_by"].value = "dot"
    shutil.rmtree(outputs)
    explorer.sliders["beta"].value = 1
    explorer.metrics.label = "Rank-5"
    assert f"beta = 1, rank_by = dot: Rank-5 {scores['R5'][0]:.2f}" in explorer.status.value
    cells = explorer.figure().axes[0].collections[0].get_array().filled(np.nan)
    np.testing.assert_allclose(cells, [[scores["R5"][0]] * 2, [np.nan] * 2])


@pytest.mark.parametrize("text", ["lots", "nan", "-1"])
def test_an_impossible_value_is_shown_and_raised(full, outputs, unrendered, text):
    explorer = widgets.sweep_explorer(full, "hc_weight", [0.5])
    with pytest.raises(rk.ReidkitError, match="hc_weight cannot be"):
        explorer.entries["hc_weight"].value = text
    assert "hc_weight cannot be" in explorer.message.value and values_of(explorer.sliders["hc_weight"]) == [0.5]


def test_a_failed_training_is_shown_and_raised(full, outputs, unrendered):
    broken = full.with_loss("broken", lambda features: features.embedding.sum() * float("nan"))
    explorer = widgets.sweep_explorer(broken, "beta", [2])
    with pytest.raises(rk.ReidkitError, match="not finite"):
        explorer.train([explorer.point])
    assert "not finite" in explorer.message.value and not explorer.button.disabled
    assert "has not been trained" in explorer.status.value


def test_retrieval_steps_through_the_wrong_queries_from_the_worst(runs, unrendered):
    (run,) = runs["sysu"]
    test, trials = run.experiment.data.test, trials_of(run.experiment.data, "all-single")
    features, ahead = rk.embed(run, test), {}
    for number, row in enumerate(trials.queries, start=1):
        ranked, _ = scoring.ranked_matches(features, test, trials, row, top=len(test))
        ahead[number] = (test.person[ranked] == test.person[row]).argmax()
    expected = sorted((number for number in ahead if ahead[number]), key=lambda number: -ahead[number])
    explorer = widgets.retrieval_explorer(run)
    explorer.query.value = 4
    explorer.wrong_only.value = True
    assert (explorer.query.value, explorer.query.max) == (1, len(expected)) and 1 < len(expected) < len(ahead)
    assert explorer.mistakes(explorer.run.value, "all-single") == expected
    worst = expected[0]
    assert (
        f"query {worst}; the first true match is image {ahead[worst] + 1} of" in explorer.figure().axes[0].get_title()
    )


def test_retrieval_shows_the_scorers_ranking_and_the_networks_maps(runs, unrendered):
    (run,), explorer = runs["sysu"], widgets.retrieval_explorer(runs)
    explorer.protocol.value, explorer.query.value = "all-multi", 3
    data = run.experiment.data
    trials = trials_of(data, "all-multi")
    rows, similarities = scoring.ranked_matches(rk.embed(run, data.test), data.test, trials, trials.queries[2])
    ax = explorer.figure().axes[0]
    texts = [text.get_text() for text in ax.texts]
    expected = [
        f"no. {person}\n{value:.3f}" for person, value in zip(data.test.person[rows], similarities, strict=True)
    ]
    assert [text for text in texts if text.startswith("no. ")][1:] == expected
    assert texts.count("✓") == (data.test.person[rows] == data.test.person[trials.queries[2]]).sum()
    last = data.test[rows[-1:]]
    query = rk.embed(run, data.test)[trials.queries[2:3]]
    heat = grad_cam(load_network(run), rk.data.pixels(last, run.image_size), last.infrared, query)[0]
    np.testing.assert_allclose(ax.images[-1].get_array(), heat, atol=1e-5)


def test_retrieval_controls_follow_the_run(runs, unrendered):
    explorer = widgets.retrieval_explorer(runs)
    assert len(explorer.run.options) == 3
    explorer.query.value = explorer.query.max
    explorer.run.value = explorer.run.options[-1]
    data = runs["regdb"][-1].experiment.data
    assert explorer.protocol.options == data.protocols
    assert explorer.query.max == len(trials_of(data, data.protocols[0]).queries)
    with pytest.raises(rk.ReidkitError, match="no query 0"):
        explorer.matches("sysu", "all-single", 0)


def test_retrieval_by_key_needs_the_data(runs, full, unrendered):
    opened = rk.open_run(runs["sysu"][0].key)
    with pytest.raises(rk.ReidkitError, match="data="):
        widgets.retrieval_explorer(opened)
    assert widgets.retrieval_explorer(opened, data=full.data).protocol.options == full.data.protocols
