import shutil
from base64 import b64decode

import ipywidgets
import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.figure import Figure

import reidkit as rk
from reidkit.workbench.report import widgets
from reidkit.workbench.report.plots.grad_cam import grad_cam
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
def unrendered(monkeypatch):
    """Figures are built but not rasterised, which is most of their cost."""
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


def test_a_displayed_widget_leaves_its_picture_for_readers_without_a_kernel():
    live = widgets.Live(lambda height: Figure(figsize=(1, height)), height=ipywidgets.IntSlider(1))
    shown, _ = DisplayFormatter().format(live)
    assert b64decode(shown["image/png"]) == bytes(live.picture.value)
    assert shown["application/vnd.jupyter.widget-view+json"]["model_id"] == live.model_id


def test_a_sweep_trains_only_from_its_button(full, outputs, unrendered):
    explorer = widgets.sweep_explorer(full, "beta", [1, 2])
    assert explorer.slider.value == 2 and "has not been trained" in explorer.status.value
    explorer.slider.value = 1
    explorer.entry.value = "0.5"
    assert [value for _, value in explorer.slider.options] == [0.5, 1, 2] and explorer.slider.value == 0.5
    assert rk.list_runs().empty and not explorer.button.disabled

    explorer.button.click()
    assert rk.plan(rk.report.sweep_rows(full, "beta", [0.5, 1]))["state"].tolist() == ["done", "missing"]
    assert explorer.bar.value == explorer.bar.max == full.recipe.epochs * full.recipe.steps_per_epoch
    assert explorer.button.disabled and "beta = 0.5: rank-1" in explorer.status.value


def test_a_sweep_shows_the_numbers_of_the_static_figure(full, outputs, unrendered):
    def evaluate(runs):
        return rk.evaluate(runs, "indoor-single")

    scores = evaluate(rk.train(rk.repeat(rk.report.sweep_rows(full, "beta", [2]), [3, 4])))
    rk.train(full.vary(beta=1, seed=3))  # one of two seeds is not a finished value
    explorer = widgets.sweep_explorer(full, "beta", [1, 2], seeds=[3, 4], evaluate=evaluate)
    shown, static = (
        figure.axes[0].lines[0] for figure in (explorer.live.figure(), rk.report.plots.sweep(scores, "beta"))
    )
    np.testing.assert_array_equal(shown.get_xydata(), static.get_xydata())
    assert f"mAP {scores['mAP'].mean():.2f}" in explorer.status.value


def test_a_new_explorer_finds_what_is_finished_half_done_or_training(full, outputs, unrendered):
    def stop(epoch):
        raise KeyboardInterrupt

    rk.train(
        {"found": full.vary(beta=7), "unlike": full.vary(beta=8, tau=1), "ablated": full.vary(beta=9).without("hc")}
    )
    with pytest.raises(KeyboardInterrupt):
        rk.train(full.vary(beta=5), progress=lambda *_: None, on_epoch=stop)
    explorer = widgets.sweep_explorer(full, "beta", [2])
    assert [value for _, value in explorer.slider.options] == [2, 5, 7]
    assert explorer.overview.value == "Finished: beta = 7. Half done: beta = 5."
    explorer.slider.value = 5
    assert "of 4 steps. Press the button to go on" in explorer.status.value
    with rk.open_run(rk.plan(full.vary(beta=5))["run"][0]).files.lock():
        explorer.again.click()
    assert "beta = 5 is training" in explorer.status.value


def test_two_sliders_browse_a_heat_map_without_touching_the_store(full, outputs, unrendered):
    scores = rk.evaluate(rk.train(full.vary(beta=1, rank_by="dot")), "all-single")
    explorer = widgets.sweep_explorer(full, {"beta": [1, 2], "rank_by": ["cosine"]})
    explorer.entries["rank_by"].value = "dot"
    shutil.rmtree(outputs)
    explorer.sliders["beta"].value = 1
    assert f"beta = 1, rank_by = dot: rank-1 {scores['R1'][0]:.2f}" in explorer.status.value
    cells = explorer.live.figure().axes[0].collections[0].get_array().filled(np.nan)
    np.testing.assert_allclose(cells, [[scores["mAP"][0]] * 2, [np.nan] * 2])


@pytest.mark.parametrize("text", ["lots", "nan", "-1"])
def test_an_impossible_value_is_shown_and_raised(full, outputs, unrendered, text):
    explorer = widgets.sweep_explorer(full, "hc_weight", [0.5])
    with pytest.raises(rk.ReidkitError, match="hc_weight cannot be"):
        explorer.entry.value = text
    assert "hc_weight cannot be" in explorer.live.message.value and len(explorer.slider.options) == 1


def test_a_failed_training_is_shown_and_raised(full, outputs, unrendered):
    broken = full.with_loss("broken", lambda features: features.embedding.sum() * float("nan"))
    explorer = widgets.sweep_explorer(broken, "beta", [2])
    with pytest.raises(rk.ReidkitError, match="not finite"):
        explorer.train()
    assert "not finite" in explorer.live.message.value and not explorer.button.disabled
    assert "has not been trained" in explorer.status.value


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
