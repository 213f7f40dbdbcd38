"""The LPGAT lessons' pictures show the numbers that they claim to, and every control redraws its picture."""

import math
from dataclasses import replace
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import reidkit as rk
from reidkit.lessons import lpgat as lesson
from reidkit.lessons.lpgat_centres import anchor_terms
from reidkit.lessons.lpgat_objective import weighted_terms
from reidkit.report.widgets.live import png


def words(figure):
    return " | ".join(text.get_text() for ax in figure.axes for text in [ax.title, *ax.texts])


def one_graph():
    unit = F.normalize(lesson.made_up_batch().embedding)
    return unit[0] - unit[32:], torch.linspace(-1, 1, 64)


def objective():
    torch.manual_seed(0)
    losses = rk.losses.identity, rk.losses.hetero_centre, rk.losses.PairedGraph(2, 32), rk.losses.cross_centre_contrast
    named = zip(("identity", "hc", "graph", "c3l"), losses, strict=True)
    return SimpleNamespace(objective={name: (loss, 1) for name, loss in named}), lesson.made_up_batch(stripes=2)


SLIDERS = {
    "stripes": lesson.stripe_sliders,
    "beta": lambda: lesson.beta_slider(*one_graph()),
    "tau": lambda: lesson.tau_slider(lesson.circle_batch()),
    "lambda": lambda: lesson.lambda_sliders(lesson.measure_terms(*objective())),
}


@pytest.fixture(scope="module")
def runs():
    full = rk.presets.lpgat(rk.load_data("sysu", scale="smoke"), "smoke").vary(epochs=1)
    return rk.train({"B": full.without("graph", "c3l"), "Full": full}, progress=lambda done, total: None)


@pytest.mark.parametrize("name", SLIDERS)
def test_every_control_changes_the_picture_at_both_ends_of_its_range(name):
    live = SLIDERS[name]()
    for control in live.controls.values():
        start, pictures = control.value, {bytes(live.picture.value)}
        ends = (control.options[0], control.options[-1]) if hasattr(control, "options") else (control.min, control.max)
        for value in ends:
            control.value = value
            pictures.add(bytes(live.picture.value))
        control.value = start
        assert len(pictures) == 3
        assert all(picture.startswith(b"\x89PNG") for picture in pictures)


@pytest.mark.parametrize("draw", [lesson.graph_nodes, lesson.overview, lesson.centre_constraints])
def test_a_diagrams_labels_stay_inside_it_and_apart(draw):
    figure = draw()
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_text()]
    assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes)
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_one_stripe_cannot_see_swapped_clothes_and_many_suffer_from_a_shift():
    assert "Stranger: 1.00" in words(lesson.stripe_matching(stripes=1, shift=0))
    assert "lower: 1.00" in words(lesson.stripe_matching(stripes=18, shift=0))
    assert f"lower: {13 / 18:.2f}" in words(lesson.stripe_matching(stripes=18, shift=1))  # five borders move


def test_stripe_bars_are_means_over_runs_in_the_order_given():
    ax = lesson.stripe_bars(pd.DataFrame({"stripes": ["z", "a", "z", "a"], "mAP": [10, 40, 20, 60]})).axes[0]
    assert [bar.get_width() for bar in ax.patches] == [15, 50]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["z", "a"]


def test_the_attention_pictures_are_eq_2_4_and_3():
    nodes, q = one_graph()
    n, m = torch.broadcast_tensors(nodes.detach()[:, None], nodes.detach())
    softmax, k = F.leaky_relu(torch.cat([n, m], 2) @ q, 0.2).softmax(1), (-(n - m).norm(dim=2)).exp() + 0.5
    shown = [torch.tensor(image.get_array().data) for image in lesson.attention_matrices(nodes, q, 0.5).axes[0].images]
    assert_close(shown, [softmax, k, softmax * k])


def test_the_kernel_vanishes_for_raw_features_only():
    unit, raw = (line.get_ydata()[-1] for line in lesson.kernel_by_width().axes[0].lines[:2])
    assert unit == pytest.approx(math.exp(-math.sqrt(2)), rel=0.05)
    assert math.log(raw) == pytest.approx(-32, rel=0.05)


def test_node_clouds_fold_the_nodes_in_the_second_panel():
    axes = lesson.node_clouds(torch.tensor([[-1.0, 2], [0.5, -0.5]]), torch.tensor([False, True])).axes
    shown = [[cloud.get_offsets().tolist() for cloud in ax.collections] for ax in axes]
    assert shown == [[[[-1, 2]], [[0.5, -0.5]]], [[[1, 2]], [[0.5, 0.5]]]]


def test_auc_counts_a_tie_as_half():
    heads = {"tied": torch.full((4,), 0.5), "mixed": torch.tensor([0.9, 0.3, 0.4, 0.1])}
    shown = words(lesson.match_scores(heads, torch.tensor([True, True, False, False])))
    assert shown == "tied: AUC 0.50 | mixed: AUC 0.75"


def test_an_anchors_pull_is_the_gradient_of_eq_8():
    batch = lesson.circle_batch()
    visible, infrared = batch.embedding.double().chunk(2)
    anchors = visible.clone().requires_grad_()
    terms = F.cross_entropy(anchors @ infrared.view(3, 4, 2).mean(1).T / 0.3, batch.labels[:12], reduction="none")
    expected = (-terms).exp(), torch.autograd.grad(terms.sum(), anchors)[0].norm(dim=1)
    assert_close(anchor_terms(batch, 0.3), expected, atol=1e-5, rtol=0)


def test_a_low_temperature_teaches_the_strays_and_a_high_one_everybody():
    cold, hot = (anchor_terms(lesson.circle_batch(), tau)[1] for tau in (0.02, 5))
    assert cold[[3, 7, 8]].sum() > 0.99 * cold.sum()
    assert hot.max() < 1.2 * hot.min()


def test_circles_print_each_batchs_losses():
    batch = lesson.circle_batch()
    assert f"HC {rk.losses.hetero_centre(batch):.3f}" in words(lesson.circles({"start": batch}))


def test_weighted_terms_add_up_to_eq_12_and_its_gradient():
    model, batch = objective()
    values, lengths, cosines = weighted_terms(lesson.measure_terms(model, batch), hc=0.3, graph=0, c3l=2)
    total = sum(w * loss(batch) for w, (loss, _) in zip((1, 0.3, 0, 2), model.objective.values(), strict=True))
    assert_close(values.sum(), total)
    assert_close(lengths @ cosines, torch.autograd.grad(total, batch.stripes)[0].norm())
    assert lengths[2] == cosines[2] == 0


def test_a_trained_batch_has_the_runs_weights_and_the_recipes_shape(runs):
    (run,), state = runs["Full"], torch.get_rng_state()
    model, batch = lesson.trained_batch(run)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(model.losses["of_graph"].w, run.weights()["losses.of_graph.w"])
    assert torch.equal(*batch.labels.chunk(2))
    assert batch.labels.unique(return_counts=True)[1].tolist() == [16] * 4
    assert batch.modality.tolist() == [False] * 32 + [True] * 32
    assert all(gradient.norm() > 0 for _, gradient in lesson.measure_terms(model, batch).values())
    with pytest.raises(rk.ReidkitError, match="opened by its key"):
        lesson.trained_batch(replace(run, experiment=None))


def test_graph_progress_skips_runs_without_a_graph_and_marks_blind_guessing(runs):
    curve, even, blind = lesson.graph_progress(runs, share=0.25).axes[0].lines
    assert curve.get_label() == "Full"
    np.testing.assert_allclose(curve.get_ydata(), runs["Full"][0].history["graph"])
    assert (even.get_ydata()[0], blind.get_ydata()[0]) == pytest.approx((0.693, 0.562), abs=1e-3)


def test_the_people_picture_needs_both_modalities(runs):
    train = runs["B"][0].experiment.data.train
    figure = lesson.two_modalities(train, people=3, each=2)
    assert len(figure.axes[0].images) == 12
    assert png(figure).startswith(b"\x89PNG")
    with pytest.raises(rk.ReidkitError, match="both modalities"):
        lesson.two_modalities(train[~train.infrared])


@pytest.mark.filterwarnings("error")
def test_a_diagram_can_be_saved_twice_in_the_kits_style():
    with matplotlib.rc_context():
        rk.report.use_style()
        figure = lesson.centre_constraints()
        assert png(figure) == png(figure)
