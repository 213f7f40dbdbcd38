import os
import sys

import numpy as np
import pytest
from PIL import Image

import reidkit as rk
from reidkit.workbench.data import crops


def test_every_kind_of_file_is_read_as_it_looks(search, folders):
    (folder := folders / "kinds").mkdir()
    levels = np.kron(np.array([[0, 255], [90, 30], [200, 120], [60, 170]], np.uint8), np.ones((16, 16), np.uint8))
    grey = Image.fromarray(levels)
    grey.convert("RGB").save(folders / "gallery/plain.png")
    grey.save(folder / "grey.png")
    grey.convert("P").save(folder / "palette.gif")
    clear = np.dstack([np.where(levels == 255, 0, levels)] * 3 + [np.where(levels == 255, 0, 255)])
    Image.fromarray(clear.astype(np.uint8)).save(folder / "rgba.png")
    Image.fromarray(7000 + 5 * levels.astype(np.uint16)).save(folder / "thermal.tif")
    exif = Image.Exif()
    exif[0x0112] = 6
    grey.rotate(90, expand=True).save(folder / "turned.png", exif=exif)
    matches = search(query=folder, top=1).matches
    assert matches["match"].tolist() == ["plain.png"] * 5
    np.testing.assert_allclose(matches["similarity"], 1, atol=1e-6)


def test_pictures_are_found_by_content_and_the_rest_is_named(search, folders, crop):
    gallery = folders / "gallery"
    for name in ("a/b/deep.JPG", "no extension", "frame.0001", ".5.png", "._g0.png", "__MACOSX/x.png", ".cache/x.png"):
        crop(gallery / name)
    for name in ("notes.txt", "Thumbs.db", ".DS_Store"):
        (gallery / name).write_text("words")
    result = search(top=99)
    found = set(result.matches["match"]) - {f"g{n}.png" for n in range(5)}
    assert found == {"a/b/deep.JPG", "no extension", "frame.0001", ".5.png"}
    assert len(result.ignored) == 2 and "notes.txt" in str(result) and ".cache (a hidden folder)" in str(result)


@pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and names that are not UTF-8")
def test_links_pipes_and_undecodable_names(search, folders, crop):
    gallery = folders / "gallery"
    (gallery / "loop").symlink_to(gallery)
    (gallery / "linked").symlink_to(crop(folders / "elsewhere/far.png").parent)
    os.mkfifo(gallery / "pipe.png")
    crop(gallery / os.fsdecode(b"caf\xe9.png"))
    result = search(top=99)
    assert result.gallery_size == 7 and {"linked/far.png", r"caf\xe9.png"} <= set(result.matches["match"])
    assert len(result.ignored) == 2


def test_all_unreadable_files_are_named_before_the_embedding(search, folders, no_embedding):
    gallery = folders / "gallery"
    Image.effect_noise((64, 128), 60).save(gallery / "cut.jpg")
    (gallery / "cut.jpg").write_bytes((gallery / "cut.jpg").read_bytes()[:1500])
    (gallery / "empty.png").touch()
    (gallery / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    Image.new("1", (6000, 5000)).save(folders / "query/huge.png")
    with pytest.raises(rk.ReidkitError) as raised:
        search()
    for words in ("cut.jpg cannot", "empty.png cannot", "phone.HEIC cannot", "huge.png has more than 25,000,"):
        assert words in str(raised.value)


def test_a_bad_header_does_not_wait_for_a_large_gallery(search, folders, monkeypatch):
    (folders / "gallery/empty.png").touch()
    monkeypatch.setattr(crops, "QUICK_PIXELS", 100)
    monkeypatch.setattr(crops, "in_threads", lambda *_: pytest.fail("the gallery was decoded"))
    with pytest.raises(rk.ReidkitError, match=r"empty\.png"):
        search()


def test_a_folder_without_pictures_is_refused(search, folders):
    (folders / "nothing").mkdir()
    with pytest.raises(rk.ReidkitError, match="holds no images"):
        search(query=folders / "nothing")


def test_results_and_queries_inside_the_gallery_are_not_searched(search, folders, crop):
    gallery = folders / "gallery"
    query = crop(gallery / "wanted/q.png").parent
    for out in (gallery / "first", gallery / "first", gallery / "second", gallery, gallery):
        assert search(query=query, out=out, top=1).gallery_size == 5


@pytest.mark.parametrize("name", ["matches.csv", "sheet-1.png", "search.json"])
def test_a_file_of_the_users_is_never_overwritten(search, folders, no_embedding, name):
    (folders / "out").mkdir()
    (folders / "out" / name).write_text("mine")
    with pytest.raises(rk.ReidkitError, match=f"already has {name}"):
        search()
    assert (folders / "out" / name).read_text() == "mine"


def test_results_are_replaced_until_someone_edits_them(search):
    search(top=1)
    table = search(top=2).csv
    assert len(table.read_text().splitlines()) == 5
    table.write_text(edited := table.read_text() + "checked by me\n")
    with pytest.raises(rk.ReidkitError, match="edited since"):
        search()
    assert table.read_text() == edited


def test_an_out_folder_that_cannot_be_made_is_refused_first(search, folders, no_embedding):
    with pytest.raises(rk.ReidkitError, match="Could not write"):
        search(out=folders / "query/q0.png/results")
