"""The pictures and sliders of CMInfoNet's section notebooks."""

import re
from math import log
from pathlib import Path

import ipywidgets
import nbformat
import numpy as np
import pytest
import torch

import reidkit as rk
from reidkit.lessons import cminfonet as lesson
from reidkit.lessons import cminfonet_diagrams as diagrams
from reidkit.lessons.cminfonet_runs import last_maps, learnt_gates, paired_rows
from reidkit.report.widgets import Live
from reidkit.runs import load_network

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks" / "cminfonet").glob("sec*.ipynb"))


def heights(figure):
    return [bar.get_height() for bar in figure.axes[-1].patches]


def cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def planned(path):
    """The keys of a notebook's runs at smoke scale."""
    namespace = {}
    for cell in cells(path):
        if cell.metadata.get("tags"):
            exec(cell.source, namespace)
            namespace["scale"] = "smoke"
    plan = rk.plan(namespace["rows"])
    return set(zip(plan["label"][plan["kind"] == "run"], plan["run"][plan["kind"] == "run"], strict=True))


@pytest.fixture(scope="module")
def runs():
    gated = rk.presets.cminfonet(rk.load_data("sysu", scale="smoke"), "smoke").without("ml", "ib")
    return rk.train({"gated": gated, "plain": gated.without("saliency")})


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_control_changes_the_picture(path):
    (source,) = (cell.source for cell in cells(path) if cell.source.startswith("Live("))
    live = eval(source, {"Live": Live, "lesson": lesson, "widgets": ipywidgets})
    for control in live.controls.values():
        start, before = control.value, live.picture.value
        if isinstance(control, ipywidgets.FloatLogSlider):
            values = [control.base**control.min, control.base**control.max]
        elif isinstance(control, ipywidgets.Checkbox):
            values = [not start]
        else:
            values = control.options[1:] if hasattr(control, "options") else [control.min, control.max]
        for value in values:
            control.value = value
            assert live.picture.value not in (before, b"")
        control.value = start
        assert live.picture.value == before


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_lesson_trains_only_rows_of_the_table_that_it_shows(path):
    (table,) = re.findall(r'"cminfonet/(table\d)"', "".join(cell.source for cell in cells(path)))
    assert planned(path) <= planned(next(path.parent.glob(f"{table}_*.ipynb")))


def test_a_gate_mends_the_ranking_unless_the_person_moves():
    (flat, flat_stranger), (gated, stranger) = heights(lesson.saliency(0)), heights(lesson.saliency(4))
    assert flat < flat_stranger
    assert gated > stranger
    assert heights(lesson.saliency(4, shift=2))[0] < gated - 0.05


def test_the_best_critic_is_the_log_ratio_of_the_densities():
    x, y = lesson.correlated(5, 0.6, torch.Generator().manual_seed(0))
    joint = torch.distributions.MultivariateNormal(torch.zeros(2), torch.tensor([[1, 0.6], [0.6, 1]]))
    alone = torch.distributions.Normal(0, 1)
    expected = joint.log_prob(torch.stack([x, y], 1)) - alone.log_prob(x) - alone.log_prob(y)
    torch.testing.assert_close(lesson.best_score(x, y, 0.6), expected)


def test_independent_pairs_show_chance():
    assert lesson.critic(0).axes[-1].get_title().startswith(f"estimate −{2 * log(2):.2f}")


def test_only_an_unpooled_partner_tells_person_from_clutter():
    assert heights(lesson.consensus(gain=0)) == [0.5, 0.5]
    assert heights(lesson.consensus(gain=2)) == pytest.approx(torch.tensor([2.0, -2]).sigmoid().tolist(), abs=1e-5)
    person, clutter = heights(lesson.consensus(auxiliary="global"))
    assert person == pytest.approx(clutter)


@pytest.mark.parametrize(("zoom", "sign"), [(1, -1), (0.2, -1), (0.2, +1)])
def test_the_mining_bars_are_the_first_anchors_terms(zoom, sign):
    points, _ = lesson.toy_batch(1.5, zoom)
    d = torch.cdist(points, points)
    strangers = torch.cat([d[3:6, 6:].flatten(), d[6:9, 9:].flatten()])
    p, n, q = ((s * part).softmax(0) @ part for part, s in [(d[0, :3], 1), (d[0, 3:], -1), (strangers, sign)])
    expected = [log(1 + (p - rival).exp()) for rival in (n, q)]
    assert heights(lesson.mining(1.5, zoom, sign > 0)) == pytest.approx(expected, abs=1e-5)


def test_curves_and_descents_draw_what_they_are_given():
    assert list(lesson.curves([0, 1], {"a": [3, 4]}, "x", "y").axes[0].lines[0].get_ydata()) == [3, 4]
    path = torch.arange(12.0).view(3, 2, 2)
    assert lesson.descents({"a": path}).axes[0].lines[-1].get_xydata().tolist() == path[:, 1].tolist()


@pytest.mark.parametrize("draw", [diagrams.two_problems, diagrams.overview, diagrams.bottleneck, diagrams.consensus])
def test_a_diagrams_labels_fit_the_page_and_do_not_overlap(draw):
    figure = draw()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_text()]
    assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_paired_rows_show_one_person_in_both_modalities():
    images = rk.load_data("sysu", scale="smoke").test
    visible, infrared = paired_rows(images, people=1000, each=2)
    assert (images.person[visible] == images.person[infrared]).all()
    assert images.infrared[infrared].all() and not images.infrared[visible].any()
    assert len(visible) == 2 * len(set(images.person[visible]))


def test_the_gates_shown_are_the_runs_own_with_visible_on_top(runs):
    (run,) = runs["gated"]
    axs = np.reshape(learnt_gates(run, run.experiment.data.train).axes, (2, 7))
    for stage, logits in enumerate(load_network(run).gates.logits):
        shown = [ax.images[0].get_array() for ax in axs[:, 3 + stage]]
        np.testing.assert_allclose(shown, logits.detach().cpu().sigmoid(), rtol=1e-6)


def test_a_run_without_gates_is_refused(runs):
    with pytest.raises(rk.ReidkitError, match="no saliency gates"):
        learnt_gates(runs["plain"][0], runs["plain"][0].experiment.data.train)


def test_last_maps_pool_to_the_runs_embedding(runs):
    (run,) = runs["gated"]
    images, network = run.experiment.data.test, load_network(run).cpu()
    maps = last_maps(network, rk.data.pixels(images, run.image_size), images.infrared)
    found = torch.nn.functional.normalize(network.neck(rk.models.gem(maps)))
    np.testing.assert_allclose(found.detach(), rk.embed(run, images), atol=1e-4)
