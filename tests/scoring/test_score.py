import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from reidkit import ReidkitError, score
from reidkit.metrics import similarity
from reidkit.workbench.data.readers import parse_paths
from reidkit.workbench.scoring.protocols import PROTOCOLS, build_protocol
from reidkit.workbench.scoring.scores import ranked_matches, score_protocol

EVERY_PROTOCOL = [(name, protocol) for name in PROTOCOLS for protocol in PROTOCOLS[name]]


def fanned_out(count):
    """Features that grow less like the first, row by row."""
    angles = np.linspace(0, 2, count)
    return np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.mark.parametrize(("name", "protocol"), EVERY_PROTOCOL)
def test_every_protocol_equals_the_slow_loop(small_set, slow_scores, monkeypatch, name, protocol):
    monkeypatch.setattr(similarity, "PRODUCT_CELLS", 5000)
    monkeypatch.setattr(similarity, "CHUNK_CELLS", 2000)
    features, paths = small_set(name)
    images = parse_paths(name, paths)
    rules = build_protocol(name, images, protocol)
    scores = score(features, paths, name, protocol)

    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    queries, gallery = images[rules.queries], images[rules.galleries[-1]]

    def removed(q, g):
        if name == "sysu":
            return queries.camera[q] == 3 and gallery.camera[g] == 2
        has_rule = name in ("llcm", "market", "occluded-duke")
        return has_rule and queries.camera[q] == gallery.camera[g] and queries.person[q] == gallery.person[g]

    cosines = unit[rules.queries] @ unit[rules.galleries[-1]].T
    first, precision, penalty = slow_scores(
        cosines, queries.person, gallery.person, removed, name in ("sysu", "llcm")
    ).T
    last = scores["per_trial"][-1]
    assert last["cmc"] == pytest.approx([100 * np.mean(first <= k) for k in range(1, 21)])
    assert (last["mAP"], last["mINP"]) == pytest.approx((100 * precision.mean(), 100 * penalty.mean()))
    assert (scores["scored"], scores["dropped"]) == (len(first), len(queries) - len(first))
    assert scores["mAP"] == pytest.approx(np.mean([trial["mAP"] for trial in scores["per_trial"]]))
    draw, trials = ("community", 10) if name in ("sysu", "llcm") else ("fixed", 1)
    assert [scores[key] for key in ("dataset", "protocol", "draw", "trials")] == [name, protocol, draw, trials]
    assert json.loads(json.dumps(scores)) == scores


@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.parametrize("name", ["sysu", "regdb", "llcm", "market"])
def test_row_order_prefix_and_case_change_nothing_even_with_ties(small_set, name, rerank):
    features, paths = small_set(name)
    features = np.sign(features[:, :3])
    order = np.random.default_rng(1).permutation(len(paths))
    moved = [f"D:/{row % 3}/query/{paths[row].upper() if row % 2 else paths[row]}".replace("/", "\\") for row in order]
    options = {"dataset": name, "protocol": PROTOCOLS[name][0], "rerank": rerank}
    assert score(features[order], moved, **options) == score(features, paths, **options)


@pytest.mark.parametrize("rerank", [False, True])
def test_equal_features_gain_nothing_from_their_order(rerank):
    paths = [f"{m}/{person}/{n}.bmp" for person in range(40) for m in ("Visible", "Thermal") for n in range(2)]
    features, images = np.ones((len(paths), 4)), parse_paths("regdb", paths)
    scores = score_protocol(features, images, build_protocol("regdb", images, "visible-to-infrared"), rerank)
    assert scores["R1"] <= 100 / 40
    with pytest.raises(ReidkitError, match="same features"):
        score(features, paths, "regdb", "visible-to-infrared", rerank=rerank)


def test_sysu_counts_people_and_leaves_out_the_shared_room():
    paths = [f"cam{camera}/{person:04}/0001.jpg" for camera, person in [(3, 1), (2, 3), (1, 2), (4, 2), (5, 1), (3, 3)]]
    scores = score(fanned_out(6), paths, "sysu", "all-single")
    assert scores["cmc"][:2] == [0, 100]
    assert scores["mAP"] == pytest.approx(100 / 3)
    assert (scores["scored"], scores["dropped"]) == (1, 1)


def test_market_ignores_junk_and_keeps_distractors():
    gallery = ["-1_c2", "0007_c1", "0000_c2", "0008_c1", "0007_c2"]
    paths = ["query/0007_c1s1_0_00.jpg", *(f"bounding_box_test/{start}s1_0_01.jpg" for start in gallery)]
    assert score(fanned_out(6), paths, "market")["cmc"][:3] == [0, 0, 100]

    images = parse_paths("market", paths)
    rows, similarities = ranked_matches(fanned_out(6), images, build_protocol("market", images, "standard"), 0, top=2)
    assert rows.tolist() == [3, 4]
    assert similarities == pytest.approx(np.cos([1.2, 1.6]), abs=1e-6)


def test_ranked_matches_show_ties_as_they_are_scored(small_set):
    images = parse_paths("sysu", small_set("sysu")[1])
    protocol = build_protocol("sysu", images, "indoor-single")
    query = np.flatnonzero((images.camera == 3) & (images.person == 8))[0]
    rows, _ = ranked_matches(np.ones((len(images), 1)), images, protocol, query, trial=4, top=100)
    assert set(rows) == {row for row in protocol.galleries[4] if images.camera[row] == 1}
    assert images.person[rows[-1]] == 8


def test_regdb_directions_swap_the_same_rows(small_set):
    images = parse_paths("regdb", small_set("regdb")[1])
    forward, backward = (build_protocol("regdb", images, protocol) for protocol in PROTOCOLS["regdb"])
    assert not images.infrared[forward.queries].any()
    np.testing.assert_array_equal(forward.queries, backward.galleries[0])
    np.testing.assert_array_equal(backward.queries, forward.galleries[0])


def test_a_custom_set_with_one_camera_says_that_every_query_is_dropped(small_set):
    features, paths = small_set("market")
    images = replace(parse_paths("market", paths), camera=np.ones(len(paths), int))
    protocol = build_protocol("custom", images, "standard")
    assert protocol.dropped() == len(protocol.queries) == 24
    with pytest.raises(ReidkitError, match=r"None of the 24 queries.*another camera"):
        score_protocol(features, images, protocol)


def test_a_protocol_s_rule_of_removal_can_be_replaced(small_set):
    features, paths = small_set("sysu")
    images = parse_paths("sysu", paths)
    protocol = build_protocol("sysu", images, "all-single")
    nothing_removed = replace(protocol, removal=lambda same_person, *cameras: same_person & False)
    assert score_protocol(features, images, nothing_removed)["mAP"] != score_protocol(features, images, protocol)["mAP"]


@pytest.mark.slow
def test_a_large_gallery_is_scored_in_chunks():
    rows = np.arange(84_000)
    images = parse_paths("market", ["query/0001_c1s1_0_00.jpg"])[np.zeros_like(rows)]
    images = replace(images, person=rows % 1000, camera=rows, is_query=rows < 4000)
    features = np.random.default_rng(0).normal(size=(1000, 8))[images.person]
    protocol = build_protocol("custom", images, "standard")
    tracemalloc.start()
    scores = score_protocol(features, images, protocol)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (scores["mAP"], scores["scored"]) == (100, 4000)
    assert peak < 4000 * 80_000, "the whole matrix would take four bytes a pair"
