import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reidkit as rk
from reidkit.workbench.crop_search.pairs import read_pairs
from reidkit.workbench.crop_search.threshold import Threshold, place
from reidkit.workbench.data.crops import list_crops

CLEAN = "query,match,same\nq0.png,g2.png,yes\nq0.png,g1.png,no\nq1.png,door/g5.png,no\n"


@pytest.fixture
def read(folders, crop):
    crop(folders / "gallery/door/g5.png", 5)

    def pairs_of(text):
        (folders / "pairs.csv").write_text(text, encoding="utf-8", newline="")
        sides = [list_crops(folders / side, side, {}) for side in ("query", "gallery")]
        pairs = read_pairs(folders / "pairs.csv", *sides)
        return [(sides[0].names[q], sides[1].names[g], bool(same)) for q, g, same in zip(*pairs[:3], strict=True)]

    return pairs_of


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace(",", ";"),
        "My pairs,,\n\n" + CLEAN.upper().replace(",", ", ") + ",,\n",
        CLEAN.replace("yes", "1.0").replace(",no", ",FALSE").replace("/", "\\"),
        CLEAN.replace("door/", "").replace("q0", "'q0"),
        CLEAN.replace("q0", "query/q0").replace(",g", ",./gallery/g"),
        CLEAN + CLEAN,
        CLEAN + "q1.png,g0.png,no",  # copies of g1 and q0
    ],
)
def test_pairs_as_people_save_them(read, text):
    assert read(text) == [("q0.png", "g2.png", True), ("q0.png", "g1.png", False), ("q1.png", "door/g5.png", False)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("same", "label"), "header row with query, match, same"),
        (CLEAN + "q1.png,g9.png,no", "Line 5: the gallery folder has no image 'g9.png'"),
        (CLEAN + "q1.png,elsewhere/g2.png,no", "Line 5: the gallery folder has no image"),
        (CLEAN + "q1.png,g2.png,", "Line 5: no same"),
        (CLEAN + "q1.png,g2.png,maybe", "Line 5: same is 'maybe'"),
        (CLEAN + "q0.png,g2.png,no", "Line 5: line 2 gives the opposite answer"),
        (CLEAN + "q1.png,g1.png,no", "Line 5: both files hold one image"),
        (CLEAN.replace("same", "same,note").replace("yes", 'yes,"sure'), "Line 2: a quote opens"),
    ],
)
def test_doubtful_pairs_are_refused(read, text, message):
    with pytest.raises(rk.ReidkitError, match=message):
        read(text)


def test_a_name_that_fits_two_pictures_is_refused(read, folders, crop):
    crop(folders / "gallery/hall/g5.png")
    with pytest.raises(rk.ReidkitError, match="2 gallery images are called"):
        read(CLEAN.replace("door/", ""))


@given(st.lists(st.integers(0, 40), min_size=20, max_size=60), st.sampled_from([0.06, 0.1, 0.29, 0.5]))
def test_the_rate_holds_for_a_pair_left_out(scores, rate):
    scores = np.array(scores, np.float32)
    strangers = np.zeros(len(scores) - 1, bool)
    passed = [scores[n] > Threshold.of(np.delete(scores, n), strangers, rate).similarity for n in range(len(scores))]
    assert np.mean(passed) <= rate


def test_the_threshold_is_no_stricter_than_it_must_be():
    same = np.arange(103) >= 99
    threshold = Threshold.of(np.array([*range(99), 50, 94, 95, 120]), same, 0.05)
    assert threshold == Threshold(94, 0.05, non_matching=99, false_matches=4, matching=4, true_matches=2)
    assert "about 2,500 wrong images" in threshold.explanation(50_000)
    assert place(99, 0.29) == 29 and place(99, 0.01) == 1


def test_too_few_pairs_are_refused_before_the_embedding(search, folders, no_embedding):
    (folders / "pairs.csv").write_text("query,match,same\n" + "q0.png,g1.png,no\n" * 200)
    with pytest.raises(rk.ReidkitError, match="at least 99 different non-matching pairs, but there are 1"):
        search(pairs=folders / "pairs.csv")


def test_pictures_that_the_run_trained_on_cannot_set_its_threshold(search, run, folders, no_embedding):
    train = run.experiment.data.train
    rk.data.read_image(train.root / train.paths[0]).save(folders / "gallery/seen.jpg")
    (folders / "pairs.csv").write_text("query,match,same\nq0.png,seen.jpg,no\nq0.png,g1.png,no")
    with pytest.raises(rk.ReidkitError, match="trained on 1 of the images"):
        search(pairs=folders / "pairs.csv", false_match_rate=0.5)


def test_a_stranger_gets_no_match(search, folders, crop):
    crop(folders / "query/stranger.png", 77)
    rows = [f"stranger.png,g{n}.png,no" for n in range(5)] + ["q0.png,g0.png,yes"]
    (folders / "pairs.csv").write_text("\n".join(["query,match,same", *rows]))
    result = search(pairs=folders / "pairs.csv", false_match_rate=0.2)
    best = result.matches[result.matches["rank"] == 1].set_index("query")
    assert result.threshold.similarity == best.loc["stranger.png", "similarity"]
    assert best["answer"].tolist() == ["match", "match", "no match"]
    assert result.unmatched == ["stranger.png"] and "No match for 1 of 3 queries" in str(result)
    assert result.csv.read_text().splitlines()[0] == "query,rank,match,similarity,answer"
    assert json.loads((folders / "out/search.json").read_text())["threshold"]["copies"] == 1
    assert result.threshold.true_matches == 0 and "Not counted: 1 that pair an image" in str(result)
