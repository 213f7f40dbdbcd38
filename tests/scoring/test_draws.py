import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy.io import savemat

from reidkit import ReidkitError, score
from reidkit.workbench.data.readers import parse_paths
from reidkit.workbench.scoring import draws
from reidkit.workbench.scoring.protocols import build_protocol


@pytest.fixture
def images(small_set):
    return parse_paths("sysu", small_set("sysu")[1])


@pytest.fixture
def permutations(images, tmp_path):
    """A file in the authors' format, in which trial t starts at image t + 2 and counts upwards."""
    cameras = np.empty((6, 1), object)
    for camera in range(6):
        cameras[camera, 0] = np.empty((16, 1), object)
        for person in range(16):
            count = np.sum((images.camera == camera + 1) & (images.person == person + 1))
            table = [np.roll(np.arange(1, count + 1), -trial - 1) for trial in range(10)]
            cameras[camera, 0][person, 0] = np.array(table, np.uint8)
    savemat(tmp_path / "rand_perm_cam.mat", {"rand_perm_cam": cameras})
    return tmp_path / "rand_perm_cam.mat"


@pytest.mark.parametrize(
    ("protocol", "start"),
    [
        ("all-single", ["cam1/0006/0025.jpg", "cam2/0006/0025.jpg", "cam4/0006/0014.jpg", "cam5/0006/0002.jpg"]),
        ("all-multi", ["cam1/0006/0025.jpg", "cam1/0006/0027.jpg", "cam1/0006/0003.jpg", "cam1/0006/0017.jpg"]),
    ],
)
def test_the_community_draw_is_pinned(protocol, start):
    """Python does not promise these draws across versions. They are the first of the real set's first trial."""
    sizes = {1: 42, 2: 30, 3: 20, 4: 20, 5: 20}
    paths = [f"cam{camera}/0006/{number:04}.jpg" for camera in sizes for number in range(sizes[camera], 0, -1)]
    images = parse_paths("sysu", paths)
    drawn = build_protocol("sysu", images, protocol)
    assert (drawn.draw, len(drawn.galleries)) == ("community", 10)
    assert images.paths[drawn.galleries[0][:4]].tolist() == start


def test_a_folder_of_under_ten_gives_all_it_has(images):
    few = images[np.char.endswith(images.paths, "1.jpg")]
    protocol = build_protocol("sysu", few, "indoor-multi")
    assert sorted(protocol.galleries[3]) == np.flatnonzero(few.camera <= 2).tolist()


def test_the_official_draw_follows_the_file(images, permutations):
    single = build_protocol("sysu", images, "all-single", "official", permutations)
    assert images.paths[single.galleries[3][:2]].tolist() == ["cam1/0004/0005.jpg", "cam1/0006/0005.jpg"]
    multi = build_protocol("sysu", images, "indoor-multi", "official", str(permutations))
    assert [int(path[-8:-4]) for path in images.paths[multi.galleries[9][:10]]] == [11, 12, *range(1, 9)]
    assert (multi.draw, len(single.galleries[0]), len(multi.galleries[0])) == ("official", 28, 140)


@pytest.mark.parametrize("missing", ["cam1/0004/0012", "cam1/0004/0001", "cam1/0004/", "cam5/"])
def test_a_file_that_does_not_fit_is_refused(images, permutations, missing):
    with pytest.raises(ReidkitError, match="does not fit"):
        build_protocol(
            "sysu", images[~np.char.startswith(images.paths, missing)], "all-single", "official", permutations
        )


@pytest.mark.parametrize("length", [None, 0, 20, 500])
def test_a_missing_or_damaged_file_is_refused(images, permutations, length):
    damaged = permutations.with_name("damaged.mat")
    if length is not None:
        damaged.write_bytes(permutations.read_bytes()[:length])
    with pytest.raises(ReidkitError, match="could not read it"):
        build_protocol("sysu", images, "all-single", "official", damaged)


@pytest.mark.parametrize(
    ("name", "protocol", "options", "message"),
    [
        ("sysu", "all-single", {"draw": "official"}, "needs rand_perm_cam.mat"),
        ("sysu", "all-single", {"draw": "official", "permutations": ""}, "needs rand_perm_cam.mat"),
        ("sysu", "all-single", {"permutations": "file.mat"}, "Only the official draw"),
        ("sysu", "all-single", {"draw": "oficial"}, "Did you mean 'official'"),
        ("llcm", "infrared-to-visible", {"draw": "official", "permutations": "file.mat"}, "Only sysu"),
    ],
)
def test_one_draw_never_stands_in_for_the_other(small_set, name, protocol, options, message):
    with pytest.raises(ReidkitError, match=message):
        score(*small_set(name), name, protocol, **options)


@pytest.fixture
def served(permutations, tmp_path, monkeypatch):
    """The permutation file, behind a local server that stands in for the authors' repository."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(draws, "PERMUTATIONS_URL", f"http://127.0.0.1:{server.server_port}/{permutations.name}")
        monkeypatch.setattr(draws, "PERMUTATIONS_SHA256", hashlib.sha256(permutations.read_bytes()).hexdigest())
        yield permutations
        server.shutdown()


def test_the_file_is_downloaded_once(small_set, served):
    official = partial(score, *small_set("sysu"), "sysu", "all-single", "official")
    expected = official(served)
    assert official("download") == expected
    served.unlink()
    assert official("download") == expected


@pytest.mark.parametrize("spoil", [lambda file: file.unlink(), lambda file: file.write_bytes(b"changed")])
def test_a_failed_download_is_refused_and_not_kept(images, served, spoil):
    spoil(served)
    with pytest.raises(ReidkitError, match="Could not download"):
        build_protocol("sysu", images, "all-single", "official", "download")
    assert not list(served.parent.glob("cache/*"))
