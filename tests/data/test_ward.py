import hashlib
import io
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from reidkit.errors import ReidkitError
from reidkit.workbench.data import SETS, digest, load_data, pixels, ward
from reidkit.workbench.scoring import trials_of


def png(*colour):
    Image.new("RGB", (4, 8), colour).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


PHOTOGRAPHS = {f"{who:04d}{camera:04d}0001.png": png(who, camera, 99) for who in range(1, 5) for camera in (1, 2, 3)}


def archive(photographs):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as file:
        file.writestr("CVPR2012-8f89/toolbox/Datasets/Other/000900010001.png", "another set")
        for name, content in photographs.items():
            file.writestr(f"CVPR2012-8f89/toolbox/Datasets/WARD/{name}", content)
    return stream.getvalue()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a WARD of four people from this machine, with the checksum and counts pinned to match."""
    state = SimpleNamespace(status=200, body=archive(PHOTOGRAPHS), requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            self.send_response(state.status)
            self.end_headers()
            self.wfile.write(state.body)

    listing = "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in PHOTOGRAPHS.items())
    monkeypatch.setattr(ward, "LISTING_SHA256", hashlib.sha256(listing.encode()).hexdigest())
    for name in ("ward", "ward-ir"):
        monkeypatch.setitem(SETS, name, replace(SETS[name], counts={"training images": 6, "test images": 6}))
    monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        monkeypatch.setattr(ward, "ARCHIVE_URL", f"http://127.0.0.1:{http.server_port}/ward.zip")
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield state
        http.shutdown()


def test_one_download_serves_both_sets(server):
    colour, simulated = load_data("ward"), load_data("ward-ir")
    assert server.requests == 1
    assert (colour.train.people.tolist(), colour.test.people.tolist()) == ([1, 3], [2, 4])
    assert (colour.population, simulated.label, simulated.generated) == (simulated.population, "ward-ir", False)
    assert np.array_equal(colour.test.is_query, colour.test.camera == 3)
    assert pixels(colour.test[:3], (2, 1))[:, 0, 0].tolist() == [[2, 1, 99], [2, 2, 99], [2, 3, 99]]
    assert pixels(simulated.test[:3], (2, 1))[:, 0, 0].tolist() == [[2, 1, 99], [2, 2, 99], [2, 2, 2]]


def test_the_two_sets_do_not_share_cached_pixels(server, monkeypatch):
    monkeypatch.setattr("reidkit.workbench.data.pixel_cache.FEW", 0)
    assert [pixels(load_data(name).test, (2, 1))[2, 0, 0, 2] for name in ("ward", "ward-ir")] == [99, 2]


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (404, b"", "404"),
        (200, b"<html>Sign in to the Wi-Fi</html>", "not a zip"),
        (200, archive(PHOTOGRAPHS)[:-300], "not a zip"),
        (200, archive(PHOTOGRAPHS).replace(b"PK\1\2\x14\3\x14\0\0", b"PK\1\2\x14\3\x14\0\1"), "encrypted"),
        (200, archive(PHOTOGRAPHS | {"000100010001.png": png(0, 0, 0)}), "checksum"),
        (200, archive(dict(list(PHOTOGRAPHS.items())[1:])), "11 photographs"),
    ],
    ids=["absent", "web page", "cut short", "garbled", "altered", "incomplete"],
)
def test_a_bad_download_keeps_nothing_and_can_be_retried(server, tmp_path, status, body, cause):
    server.status, server.body = status, body
    with pytest.raises(ReidkitError, match=cause):
        load_data("ward")
    assert not list(tmp_path.rglob("*.png"))
    server.status, server.body = 200, archive(PHOTOGRAPHS)
    assert len(load_data("ward").train) == 6


def test_an_unpacked_archive_needs_no_download_and_originals_win_over_copies(server, tmp_path):
    (folder := tmp_path / "CVPR2012/toolbox/Datasets/WARD").mkdir(parents=True)
    for name, content in PHOTOGRAPHS.items():
        (folder / name).write_bytes(content)
        Image.new("RGB", (4, 8)).save((folder / name).with_suffix(".jpg"))
    unpacked = load_data("ward", tmp_path)
    assert server.requests == 0
    assert digest(unpacked.train) == digest(load_data("ward").train)


def test_the_pinned_checksum_is_that_of_the_real_listing(reference_data):
    with tarfile.open(reference_data / "lists.tar.gz") as lists:
        lines = lists.extractfile("WARD/SHA256SUMS").read().decode().splitlines()
    assert ward.listing_sha256(dict(line.split()[::-1] for line in reversed(lines))) == ward.LISTING_SHA256


@pytest.mark.slow
def test_the_real_photographs_give_the_stated_counts(reference_data, tmp_path):
    with tarfile.open(reference_data / "ward.tar.gz") as photographs:
        photographs.extractall(tmp_path, filter="data")
    for name, infrared in (("ward", 0), ("ward-ir", 812)):
        data = load_data(name, tmp_path)
        trials = trials_of(data, "standard")
        assert (len(data.train), data.train.infrared.sum()) == (2391, infrared)
        assert (len(trials.queries), len(trials.galleries[0]), trials.dropped()) == (787, 1608, 0)
