import numpy as np
import pytest

from reidkit import ReidkitError, score
from reidkit.workbench.scoring.scores import read_features


def noise(paths):
    return np.random.default_rng(0).normal(size=(len(paths), 4))


@pytest.mark.parametrize(
    ("value", "fault"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity"), (0, "zero")]
)
def test_a_row_without_direction_is_named(small_set, value, fault):
    features, paths = small_set("ward")
    features[5] = [value, 0, 0, 0, 0, 0]
    with pytest.raises(ReidkitError, match=f"1 of 72 images .*{fault}.*{paths[5]}"):
        score(features, paths, "ward")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda features: features[1:],
        lambda features: features.T,
        lambda features: features[:, 0],
        lambda features: features[:, :0],
        lambda features: features[:, :, None],
        lambda features: features.astype(str),
        lambda features: features * 1j,
        lambda features: [*features[1:], [1]],
    ],
)
def test_features_of_the_wrong_shape_or_kind_are_refused(small_set, spoil):
    features, paths = small_set("ward")
    with pytest.raises(ReidkitError, match=r"Expected (real )?features"):
        score(spoil(features), paths, "ward")


def test_number_type_and_length_of_rows_do_not_matter(small_set):
    features, paths = small_set("ward")
    whole = np.round(features * 10)
    expected = score(whole, paths, "ward")
    for same in (whole.astype(np.float16), whole.astype(np.int8), whole.tolist(), whole * 2.0 ** np.c_[-36:36]):
        assert score(same, paths, "ward") == expected


@pytest.mark.parametrize(("protocol", "message"), [(None, "Name one"), ("all_single", "Did you mean 'all-single'")])
def test_the_protocol_is_never_guessed(small_set, protocol, message):
    with pytest.raises(ReidkitError, match=message):
        score(*small_set("sysu"), "sysu", protocol)


def test_only_the_whole_test_set_is_called_the_benchmark():
    paths = [f"{folder}/{person}.jpg" for person in range(1, 121) for folder in ("Probe", "Gallery")]
    whole = score(noise(paths[:238]), paths[:238], "partial-ilids")
    assert (whole["complete"], whole["note"]) == (True, "")
    uncropped = [path.replace("Probe", "partial_iLIDS_Probe_nocrop") for path in paths[:238]]
    for other, reason in [(paths[:237], "against 118 images"), (paths, "give 120 queries"), (uncropped, "nocrop")]:
        scores = score(noise(other), other, "partial-ilids")
        assert not scores["complete"]
        assert scores["note"].startswith("Not the partial-ilids benchmark")
        assert reason in scores["note"]


@pytest.mark.parametrize(
    ("name", "protocol", "paths", "message"),
    [
        (
            "regdb",
            "visible-to-infrared",
            [f"{folder}/{person}/1.bmp" for person in range(1, 413) for folder in ("Visible", "Thermal")],
            "all 412 people.*one split",
        ),
        (
            "market",
            None,
            [f"{folder}/0001_c1s1_0_00.jpg" for folder in ("query", "bounding_box_test", "bounding_box_train")],
            "1 are in bounding_box_train",
        ),
        (
            "partial-reid",
            None,
            [f"{kind}_body_images/001_001.jpg" for kind in ("whole", "occluded", "partial")],
            "one folder of queries",
        ),
        ("sysu", "all-single", ["cam1/0001/0001.jpg", "cam2/0001/0001.jpg"], "0 queries"),
    ],
)
def test_certain_mistakes_are_refused(name, protocol, paths, message):
    with pytest.raises(ReidkitError, match=message):
        score(noise(paths), paths, name, protocol)


@pytest.mark.parametrize("text", [str, bytes])
def test_a_saved_file_scores_as_its_arrays_do(small_set, tmp_path, text):
    features, paths = small_set("ward")
    np.savez_compressed(tmp_path / "f.npz", features=features, paths=paths.astype(text), ignored=np.array([{}]))
    assert score(*read_features(tmp_path / "f.npz"), "ward") == score(features, paths, "ward")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: None, "No such file"),
        (lambda file: file.write_text("features,paths"), "not a zip file"),
        (lambda file: np.savez(file, features=np.ones((1, 2))), "paths is not a file"),
        (lambda file: np.savez(file, features=np.ones((1, 2)), paths=np.array([file])), "Object arrays.*str\\(path\\)"),
    ],
)
def test_an_unreadable_file_says_how_to_write_one(tmp_path, write, message):
    write(tmp_path / "f.npz")
    with pytest.raises(ReidkitError, match=message):
        read_features(tmp_path / "f.npz")
