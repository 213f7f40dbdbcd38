"""Against the scores and galleries that the data sets' own evaluation code gives."""

import hashlib
import json
import tarfile

import numpy as np
import pytest

from reidkit import score
from reidkit.workbench.data.readers import parse_paths
from reidkit.workbench.scoring.draws import PERMUTATIONS_SHA256
from reidkit.workbench.scoring.protocols import PROTOCOLS, build_protocol
from reidkit.workbench.scoring.scores import read_features


@pytest.fixture(scope="module")
def folder(reference_data):
    return reference_data / "scores"


@pytest.fixture(scope="module")
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture(scope="module")
def permutations(reference_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("official") / "rand_perm_cam.mat"
    with tarfile.open(reference_data / "lists.tar.gz") as archive:
        path.write_bytes(archive.extractfile(next(m for m in archive if m.name.endswith(path.name))).read())
    assert hashlib.sha256(path.read_bytes()).hexdigest() == PERMUTATIONS_SHA256
    return path


def assert_close(found, wanted):
    assert {metric: found[metric] for metric in wanted} == pytest.approx(wanted, abs=1e-4, rel=0)


def assert_reproduced(scores, reference):
    assert scores["complete"]
    assert scores["scored"] + scores["dropped"] == reference["queries"]
    for found, wanted in zip([scores, *scores["per_trial"]], [reference["mean"], *reference["trials"]], strict=True):
        assert_close(found, wanted)


@pytest.mark.parametrize("draw", ["community", "official"])
@pytest.mark.parametrize("protocol", PROTOCOLS["sysu"])
def test_sysu(folder, expected, permutations, protocol, draw):
    features, paths = read_features(folder / "sysu.npz")
    options = protocol, draw, permutations if draw == "official" else None
    key = f"{draw}_{protocol.replace('-', '_')}"
    scores = score(features[::-1], paths[::-1], "sysu", *options)
    assert_reproduced(scores, expected["sysu"][key])
    assert scores["scored"] == (2208 if protocol.startswith("indoor") else 3803)
    galleries = build_protocol("sysu", parse_paths("sysu", paths), *options).galleries
    np.testing.assert_array_equal(galleries, np.load(folder / "sysu_galleries.npz")[key])


@pytest.mark.parametrize(("protocol", "scored"), [("visible-to-infrared", 8670), ("infrared-to-visible", 7166)])
def test_llcm(folder, expected, protocol, scored):
    features, paths = read_features(folder / "llcm.npz")
    scores = score(features, paths, "llcm", protocol)
    assert_reproduced(scores, expected["llcm"][protocol.replace("-", "_")])
    assert scores["scored"] == scored
    galleries = build_protocol("llcm", parse_paths("llcm", paths), protocol).galleries
    np.testing.assert_array_equal(galleries, np.load(folder / "llcm_galleries.npz")[protocol.split("-")[-1]])


@pytest.mark.parametrize("protocol", PROTOCOLS["regdb"])
def test_regdb(folder, expected, protocol):
    arrays = dict(np.load(folder / "regdb.npz"))
    reference = expected["regdb"][protocol.replace("-", "_").replace("infrared", "thermal")]
    splits = [np.isin(arrays["ids"], people) for people in arrays["test_ids"]]
    trials = [score(arrays["features"][rows], arrays["paths"][rows], "regdb", protocol) for rows in splits]
    means = {metric: np.mean([trial[metric] for trial in trials]) for metric in reference["mean"]}
    assert all(trial["complete"] for trial in trials)
    assert_reproduced({**trials[0], **means, "per_trial": trials}, reference)


@pytest.mark.parametrize(("file", "key"), [("market", "plain_ap"), ("partial_reid", "no_exclusion")])
def test_sets_with_one_gallery(folder, expected, file, key):
    assert_reproduced(score(*read_features(folder / f"{file}.npz"), file.replace("_", "-")), expected[file][key])


def test_one_missing_row_is_not_the_benchmark(folder):
    features, paths = read_features(folder / "sysu.npz")
    assert "3,802 queries" in score(features[:-1], paths[:-1], "sysu", "all-single")["note"]
