import errno
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from reidkit.errors import ReidkitError
from reidkit.workbench.data import check, contents, decoding, digest, load_data, pixel_cache, pixels, prepare

SIZE = (12, 6)


@pytest.fixture
def cache(tmp_path, monkeypatch, tree):
    """An empty cache, beside a copy of RegDB, whose BMP files all have one size."""
    tree("regdb")
    monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def root(cache, tmp_path):
    return tmp_path / "copy"


def calls(monkeypatch, module, name):
    seen, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: seen.append(args[0]) or real(*args))
    return seen


def slowly(images, size=SIZE):
    return np.stack([prepare(images.root / path, size) for path in images.paths])


def test_pixels_are_those_of_each_row_at_each_size(root):
    data = load_data("regdb", root)
    for images in (data.train, data.with_split(4).test, data.train[::-1], data.test[[3, 3, 0]]):
        for size in (SIZE, SIZE[::-1]):
            assert np.array_equal(pixels(images, size), slowly(images, size))


def test_ten_splits_are_read_checked_and_resized_once(root, monkeypatch):
    monkeypatch.setattr(contents, "CLOCK_TICK_NS", 0)
    read, decoded = calls(monkeypatch, contents, "_read"), calls(monkeypatch, decoding, "decode")
    for split in range(1, 11):
        data = load_data("regdb", root).with_split(split)
        digest(data.train), pixels(data.train, SIZE), pixels(data.test, SIZE)
    files = len(list(root.rglob("*.bmp")))
    assert (len(read), len(decoded)) == (files, 2 * files)
    check("regdb", root)
    assert len(decoded) == 3 * files


@pytest.mark.parametrize("coarse_clock", [False, True])
def test_an_image_replaced_under_its_name_size_and_date_is_noticed(root, monkeypatch, coarse_clock):
    if coarse_clock:
        monkeypatch.setattr(contents, "CLOCK_TICK_NS", 10**15)
        monkeypatch.setattr(contents, "stamp", lambda status: str(status.st_size))
    else:
        monkeypatch.setattr(contents, "CLOCK_TICK_NS", 0)
    train = load_data("regdb", root).train
    before = digest(train), pixels(train, SIZE)
    victim = root / train.paths[0]
    status = victim.stat()
    shutil.copyfile(root / train.paths[-1], victim)
    os.utime(victim, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert victim.stat().st_size == status.st_size
    assert digest(train) != before[0]
    assert np.array_equal(pixels(train, SIZE)[0], before[1][-1])


def test_the_digest_follows_labels_and_order_but_not_the_folder(root, tmp_path):
    train = load_data("regdb", root).train
    others = [train[::-1], train[1:], replace(train, person=train.person + 1), replace(train, infrared=~train.infrared)]
    others += [replace(train, simulated=True), replace(train, root=None)]
    before = digest(train)
    assert len({before, *map(digest, others)}) == 7
    assert digest(load_data("regdb", root.rename(tmp_path / "moved")).train) == before


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b"\xff" * len(b), lambda b: b[:-50] + b"0" * 8 + b[-42:]],
)
@pytest.mark.parametrize("pattern", ["contents/*", "pixels/*.npy", "pixels/*.stamp"])
def test_a_damaged_cache_file_is_rebuilt(root, cache, pattern, damage, monkeypatch):
    monkeypatch.setattr(contents, "CLOCK_TICK_NS", 0)
    train = load_data("regdb", root).train[:40]
    before = digest(train), np.array(pixels(train, SIZE))
    (file,) = cache.glob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    assert digest(train) == before[0]
    assert np.array_equal(pixels(train, SIZE), before[1])


def test_a_damaged_stand_in_is_drawn_again(cache):
    test = load_data("partial-ilids", scale="smoke").test
    before = digest(test)
    Image.new("RGB", (1, 1)).save(test.root / "Probe/999.jpg")
    assert digest(load_data("partial-ilids", scale="smoke").test) == before


def test_writing_to_the_pixels_leaves_the_cache_alone(root):
    train = load_data("regdb", root).train[:]
    pixels(train, SIZE)[:] = 0
    assert np.array_equal(pixels(train, SIZE), slowly(train))


def test_a_full_disk_is_reported_before_decoding(root, monkeypatch):
    monkeypatch.setattr(pixel_cache.shutil, "disk_usage", lambda folder: SimpleNamespace(free=10))
    with pytest.raises(ReidkitError, match="REIDKIT_CACHE"):
        pixels(load_data("regdb", root).train, SIZE)


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_quota_reached_while_resizing_is_reported(root, cache):
    import resource

    train, limits = load_data("regdb", root).train, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(ReidkitError, match="has a quota, set REIDKIT_CACHE"):
            pixels(train, (256, 128))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(cache.glob("pixels/*.npy"))


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_mount_without_flock_is_reported(root, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with pytest.raises(ReidkitError, match="support flock"):
        pixels(load_data("regdb", root).train, SIZE)


@pytest.mark.slow
def test_two_processes_fill_one_cache_without_heavy_libraries(root, cache):
    script = (
        "import sys; from reidkit.workbench.data import *; train = load_data('regdb', sys.argv[1]).train;"
        "print(digest(train), pixels(train, (12, 6)).sum(), *{'torch', 'pooch', 'matplotlib'} & {*sys.modules})"
    )
    workers = [subprocess.Popen([sys.executable, "-c", script, root], stdout=subprocess.PIPE, text=True) for _ in "ab"]
    printed = [worker.communicate()[0].split() for worker in workers]
    train = load_data("regdb", root).train
    assert printed == [[digest(train), str(slowly(train).sum())]] * 2
    assert len(list(cache.glob("pixels/*.npy"))) == 1
