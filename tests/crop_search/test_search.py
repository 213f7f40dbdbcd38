import csv
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import reidkit as rk
from reidkit.metrics import unit_rows
from reidkit.workbench.crop_search import nearest
from reidkit.workbench.crop_search import result as sheets
from reidkit.workbench.crop_search.pairs import Pairs
from reidkit.workbench.data import prepare
from reidkit.workbench.data.crops import Crops
from reidkit.workbench.runs import embedding
from reidkit.workbench.scoring.embedding import embed_pixels


def unit(features):
    return unit_rows(features, np.arange(len(features)))


@pytest.mark.parametrize("flip", [False, True])
def test_similarities_are_those_of_the_runs_own_features(run, tmp_path, monkeypatch, flip):
    test = run.experiment.data.test
    sides = {"query": test[test.infrared][:2], "gallery": test[~test.infrared][:7]}
    for side, images in sides.items():
        (tmp_path / side).mkdir()
        for number, path in enumerate(images.paths):
            shutil.copy(test.root / path, tmp_path / side / f"{number}.jpg")
    monkeypatch.setattr(embedding, "CHUNK", 3)
    chosen = replace(run, experiment=run.experiment.vary(flip_test=True)) if flip else run.key[:8]
    modalities = {"query_modality": "infrared", "gallery_modality": "visible"}
    result = rk.search(chosen, tmp_path / "query", tmp_path / "gallery", **modalities, out=tmp_path / "out", top=4)

    expected = unit(rk.embed(run, sides["query"], flip)) @ unit(rk.embed(run, sides["gallery"], flip)).T
    table = pd.read_csv(result.csv)
    assert result.csv.read_bytes().startswith(b"query,rank,match,similarity\r\n")
    assert table["query"].tolist() == ["0.jpg"] * 4 + ["1.jpg"] * 4
    assert table["rank"].tolist() == [1, 2, 3, 4] * 2
    assert table["match"].tolist() == [f"{n}.jpg" for n in np.argsort(-expected)[:, :4].ravel()]
    np.testing.assert_allclose(table["similarity"], -np.sort(-expected)[:, :4].ravel(), atol=2e-6)
    assert run.key in str(result) and "only drawn people" in str(result)


def test_a_run_trained_on_simulated_infrared_reads_only_red(run, search, folders):
    simulated = replace(run, record=run.record | {"simulated_infrared": True})
    pixels = [prepare(folders / "query/q0.png", run.image_size, True)]
    pixels += [prepare(path, run.image_size) for path in sorted((folders / "gallery").iterdir())]
    features = unit(embed_pixels(rk.runs.load_network(run), np.stack(pixels), np.arange(6) == 0))
    found = search(run=simulated, query_modality="thermal").matches["similarity"][0]
    assert found == pytest.approx((features[1:] @ features[0]).max(), abs=1e-6)


@given(st.integers(1, 30), st.integers(1, 9), st.integers(1, 12), st.integers(0, 99))
def test_the_running_best_equals_a_full_sort(size, chunk, top, seed):
    random = np.random.default_rng(seed)
    queries, gallery = (random.integers(-2, 3, (n, 3)).astype(np.float32) / 4 for n in (4, size))  # exact, with ties
    pairs = Pairs(random.integers(4, size=6), random.integers(size, size=6), np.zeros(6, bool))
    found = nearest.rank(queries, (gallery[start : start + chunk] for start in range(0, size, chunk)), top, pairs)
    for row, query in enumerate(queries):
        order = sorted(range(size), key=lambda column: -(query @ gallery[column]))[:top]
        assert found.matches[row].tolist() == order
        assert found.similarities[row].tolist() == [query @ gallery[column] for column in order]
    assert found.of_pairs.tolist() == [queries[q] @ gallery[g] for q, g in zip(pairs.query, pairs.match, strict=True)]


def test_the_gallery_is_embedded_a_chunk_at_a_time(search, monkeypatch):
    sizes = []

    def counted(network, pixels, *rest):
        sizes.append(len(pixels))
        return embed_pixels(network, pixels, *rest)

    monkeypatch.setattr(embedding, "CHUNK", 2)
    monkeypatch.setattr(embedding, "embed_pixels", counted)
    assert search(top=99).matches["rank"].max() == 5
    assert sizes == [2, 2, 2, 1]


def test_in_one_folder_no_picture_finds_itself(search, folders, monkeypatch):
    monkeypatch.setattr(embedding, "CHUNK", 2)
    matches = search(query=folders / "gallery", top=99).matches
    assert len(matches) == 5 * 4 and (matches["query"] != matches["match"]).all()


def test_features_that_are_not_finite_stop_the_search(search, folders, monkeypatch):
    monkeypatch.setattr(embedding, "embed_pixels", lambda _, pixels, *rest: np.full((len(pixels), 4), np.nan))
    with pytest.raises(rk.ReidkitError, match=r"non-finite features for .*q0\.png"):
        search()
    assert not (folders / "out/matches.csv").exists()


def test_names_stay_text(search, folders, crop, recwarn):
    names = ["=1+1.png", "@a.png", "007", r"$x_{$.png", "人, 1.png"]
    for name in names:
        crop(folders / "odd" / name)
    result = search(query=folders / "odd", top=1)
    with result.csv.open(encoding="utf-8-sig", newline="") as file:
        written = {row["query"] for row in csv.DictReader(file)}
    assert written == {"'=1+1.png", "'@a.png", "'007", r"$x_{$.png", "人, 1.png"}
    assert set(result.matches["query"]) == set(names)
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


def test_captions_keep_the_end_of_a_name(tmp_path):
    assert sheets.short_name(Crops(tmp_path), tmp_path / "north gate/2024/人07.jpg") == "…ate/2024/?07"


def test_the_sheet_is_paged_and_its_cap_is_stated(search, folders, monkeypatch):
    monkeypatch.setattr(sheets, "ROWS", 2)
    monkeypatch.setattr(sheets, "PAGES", 2)
    result = search(query=folders / "gallery", top=1)
    assert [sheet.name for sheet in result.sheets] == ["sheet-1.png", "sheet-2.png"]
    assert all(Image.open(sheet).format == "PNG" for sheet in result.sheets)
    assert "the first 4 of 5 queries, to rank 1" in str(result)
    search(top=1)
    assert not result.sheets[1].exists(), "a page of the earlier search was left among the new ones"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"run": "ffffffffff"}, "No run"),
        ({"run": {"label": []}}, "Expected the runs that"),
        ({"query_modality": "infared"}, "Did you mean 'infrared'"),
        ({"top": 0}, "top cannot be 0"),
        ({"gallery": ""}, "gallery is empty"),
        ({"gallery": "no such folder"}, "does not exist"),
        ({"false_match_rate": 0.1}, "needs labelled pairs"),
        ({"false_match_rate": 1, "pairs": "pairs.csv"}, "false_match_rate cannot be 1"),
    ],
)
def test_bad_arguments_are_refused(search, no_embedding, change, message):
    with pytest.raises(rk.ReidkitError, match=message):
        search(**change)


def test_other_refusals_come_before_the_embedding(run, search, folders, no_embedding, monkeypatch):
    with pytest.raises(rk.ReidkitError, match="two modalities"):
        search(query=folders / "gallery", query_modality="infrared")
    with pytest.raises(rk.ReidkitError, match="saliency search"):
        search(run=replace(run, record=run.record | {"kind": "search"}))
    with pytest.raises(rk.ReidkitError, match="visible images only"):
        search(run=replace(run, record=run.record | {"modalities": ["visible"]}), query_modality="infrared")
    monkeypatch.setattr("reidkit.workbench.crop_search.pipeline.MAX_QUERIES", 1)
    with pytest.raises(rk.ReidkitError, match="up to 1 queries"):
        search()
