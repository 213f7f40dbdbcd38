"""Copies are found by their pixels, in whichever roles would inflate a score."""

import hashlib
import io
import json
import shutil
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps, PngImagePlugin

from reidkit.errors import ReidkitError
from reidkit.workbench.data import SETS, Images, check, digest, load_data, picture_digests, read_image
from reidkit.workbench.data.copies import find_copies, signature


def images_of(root, *names):
    zeros = np.zeros(len(names), int)
    return Images(np.array(names), zeros, zeros, zeros > 0, zeros > 0, root)


def copy_picture(images, row, onto, onto_row):
    """In another format, whatever the name says, so that no byte is shared."""
    with Image.open(images.root / images.paths[row]) as picture:
        picture.save(onto.root / onto.paths[onto_row], "PNG")


def test_a_picture_s_digest_follows_its_pixels_alone(tmp_path):
    values = np.random.default_rng(0).integers(0, 256, (8, 4), np.uint8)
    (notes := PngImagePlugin.PngInfo()).add_text("Author", "someone")
    Image.fromarray(values).save(tmp_path / "a.png")
    Image.fromarray(values).save(tmp_path / "noted.png", pnginfo=notes)
    Image.fromarray(values).convert("RGB").save(tmp_path / "colour.bmp")
    Image.fromarray(values.reshape(4, 8)).save(tmp_path / "wide.png")
    Image.fromarray(values ^ 1).save(tmp_path / "other.png")
    digests = picture_digests(images_of(tmp_path, "a.png", "noted.png", "colour.bmp", "wide.png", "other.png"))
    assert (len(set(digests[:3])), len(set(digests))) == (1, 3)


@pytest.mark.parametrize("padding", [0, 3])
def test_a_set_s_digest_is_that_of_its_files_unless_a_fill_was_left_out(tmp_path, padding):
    Image.fromarray(np.pad(np.arange(7000, 7200, dtype="u2").reshape(20, 10), padding)).save(tmp_path / "a.png")
    of_files = json.dumps([[hashlib.sha256((tmp_path / "a.png").read_bytes()).hexdigest()], [0], [False], False])
    assert (digest(images_of(tmp_path, "a.png")) == hashlib.sha256(of_files.encode()).hexdigest()) == (not padding)


@pytest.mark.parametrize("name", ["sysu", "regdb", "llcm", "market"])
def test_a_training_picture_among_the_test_images(tree, name):
    data = load_data(name, root := tree(name))
    copy_picture(data.train, 0, data.test, 3)
    with pytest.raises(ReidkitError, match=f"both training and testing.*{data.test.paths[3]} = {data.train.paths[0]}"):
        load_data(name, root)


@pytest.mark.parametrize("name", ["sysu", "regdb", "llcm", "market", "partial-ilids"])
def test_a_query_among_its_true_matches(tree, name):
    test = load_data(name, root := tree(name)).test
    is_query = test.is_query | test.infrared
    query = np.flatnonzero(is_query)[-1]
    match = np.flatnonzero(~is_query & (test.person == test.person[query]) & (test.camera != test.camera[query]))[0]
    copy_picture(test, query, test, match)
    with pytest.raises(ReidkitError, match=r"1 of .* images are both a query and its own true match"):
        load_data(name, root)


def test_copies_that_inflate_nothing_pass(tree):
    data = load_data("market", root := tree("market"))
    test = data.test
    pairs = (test.person[:, None] == test.person) & (test.camera[:, None] == test.camera)
    query, same_camera = np.argwhere(pairs & test.is_query[:, None] & ~test.is_query)[0]
    copy_picture(test, query, test, same_camera)
    copy_picture(data.train, 0, data.train, -1)
    findings = check("market", root)
    assert findings.problems == findings.notes == []


def test_holding_people_out_finds_copies_that_training_alone_could_ignore(tree):
    train = load_data("sysu", root := tree("sysu")).train
    copy_picture(train, 0, train, np.flatnonzero(train.person == train.people[1])[0])
    data = load_data("sysu", root)
    with pytest.raises(ReidkitError, match="in both training and testing"):
        data.held_out()


def test_a_real_benchmark_may_have_a_few_copies_of_its_own(tree, monkeypatch):
    data = load_data("sysu", root := tree("sysu"))
    (root / "generated.json").unlink()
    monkeypatch.setitem(SETS, "sysu", replace(SETS["sysu"], counts={"test images": len(data.test)}))
    copy_picture(data.train, 0, data.test, 0)
    with pytest.warns(UserWarning, match=r"1 of .* images are in both .* may be the benchmark's own"):
        assert len(load_data("sysu", root).test) == len(data.test)
    for row in range(len(data.test) // 10):
        shutil.copy(root / data.train.paths[row], root / data.test.paths[row])
    with pytest.raises(ReidkitError, match="images are in both training and testing"):
        load_data("sysu", root)


def saved_again(image, quality=75, kind="JPEG"):
    file = io.BytesIO()
    image.save(file, kind, quality=quality)
    return Image.open(file).convert("RGB")


EDITS = {
    "JPEG": saved_again,
    "poor JPEG": lambda image: saved_again(image, 30),
    "WebP": lambda image: saved_again(image, kind="WEBP"),
    "halved": lambda image: saved_again(image.resize((image.width // 2, image.height // 2))),
    "stretched": lambda image: image.resize((144, 288)),
    "mirrored": lambda image: saved_again(ImageOps.mirror(image)),
    "grey": lambda image: image.convert("L").convert("RGB"),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_near_copies_are_found_and_other_images_are_not(smoke_sysu, edit):
    train, test = smoke_sysu.train, smoke_sysu.test
    originals = picture_digests(train)
    edited = [signature(edit(read_image(train.root / path))) for path in train.paths[:40]]
    found = find_copies(edited + picture_digests(test), originals, np.r_[train.person[:40], test.person])
    assert found == dict(enumerate(originals[:40]))


def test_a_set_with_a_near_copy_in_training_and_testing_is_refused(tree):
    data = load_data("sysu", root := tree("sysu"))
    read_image(root / data.train.paths[0]).resize((50, 110)).save(root / data.test.paths[3], quality=60)
    with pytest.raises(ReidkitError, match=f"both training and testing.*{data.test.paths[3]} = {data.train.paths[0]}"):
        load_data("sysu", root)


def test_plain_images_and_those_that_all_look_alike_are_not_near_copies():
    def drawn(box, shade):
        image = Image.new("RGB", (48, 96), (20, 20, 20))
        image.paste((shade, shade, shade), box)
        return signature(image)

    stripe, figure = (0, 0, 48, 40), (12, 10, 36, 90)
    assert not find_copies([drawn(stripe, 200)], [drawn(stripe, 100)], np.array([1]))
    assert not find_copies([drawn(figure, 200), drawn(figure, 150)], [drawn(figure, 100)], np.array([1, 2]))
    assert find_copies([drawn(stripe, 200)], [drawn(stripe, 200)[:16]], np.array([1]))


def test_neighbouring_frames_of_one_person_load_wherever_they_are(smoke_sysu, tmp_path):
    rows = ["path,person,camera,modality,split"]
    for number, person in enumerate(smoke_sysu.train.people[:4]):
        first = read_image(smoke_sysu.train.root / smoke_sysu.train.paths[smoke_sysu.train.person == person][0])
        for frame in range(4):
            first.save(tmp_path / f"{person}-{frame}.jpg", quality=90 - frame)
            rows.append(f"{person}-{frame}.jpg,{person},{frame // 2},rgb,{'train' if number < 2 else 'test'}")
    (tmp_path / "video.csv").write_text("\n".join(rows))
    assert check(tmp_path / "video.csv").problems == []


def test_a_query_that_is_almost_its_own_match_draws_a_warning(smoke_sysu, tmp_path):
    rows = ["path,person,camera,modality,split"]
    for person in range(2):
        image = read_image(smoke_sysu.train.root / smoke_sysu.train.paths[-person])
        for quality, role in ((90, "query"), (70, "gallery")):
            image.save(tmp_path / f"{person}-{role}.jpg", quality=quality)
            rows.append(f"{person}-{role}.jpg,{person},{role},rgb,{role}")
    (tmp_path / "own.csv").write_text("\n".join(rows))
    with pytest.warns(UserWarning, match="Lines 2, 3, 4, 5: a query is almost the same image as its true match"):
        load_data(tmp_path / "own.csv")


@pytest.mark.slow
def test_on_photographs_every_copy_is_found_and_no_other_image(reference_data, tmp_path):
    with tarfile.open(reference_data / "ward.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    ward = load_data("ward", tmp_path)
    ward.held_out()
    some = ward.train[::10]
    for name, edit in EDITS.items():
        edited = [signature(edit(read_image(some.root / path))) for path in some.paths]
        assert len(find_copies(edited, picture_digests(ward.train), some.person)) == len(some), name
        assert not find_copies(edited, picture_digests(ward.test), some.person), name
