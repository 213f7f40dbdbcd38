import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFile

from reidkit.errors import ReidkitError
from reidkit.workbench.data import as_pixels, prepare, read_image
from reidkit.workbench.data.decoding import decode

COLOURS = np.random.default_rng(0).integers(0, 256, (16, 8, 3), np.uint8)
THERMAL = np.linspace(7000, 8500, 64 * 32).reshape(64, 32)


def reread(image, file, **options):
    image.save(file, **options)
    return np.asarray(read_image(file))


@pytest.mark.parametrize(
    ("dtype", "suffix"), [("<u2", "png"), ("<u2", "tif"), (">u2", "tif"), ("i4", "tif"), ("f4", "tif")]
)
def test_deep_thermal_images_keep_their_contrast(tmp_path, dtype, suffix):
    seen = reread(Image.fromarray(THERMAL.astype(dtype)), tmp_path / f"thermal.{suffix}")
    assert np.abs(seen - ((THERMAL - 7000) * 255 / 1500)[..., None]).max() < 2.5


def test_dead_and_hot_pixels_do_not_flatten_a_thermal_image(tmp_path):
    values = THERMAL.astype(np.uint16)
    values[30, :2] = 0, 65535
    assert reread(Image.fromarray(values), tmp_path / "thermal.png").std() > 70


@pytest.mark.parametrize(
    ("dtype", "fills"),
    [("u2", [0]), ("u2", [65535]), ("u2", [0, 16383]), ("i4", [-32768, 0]), ("f4", [-9999, 0, 3e38]), ("f4", [np.nan])],
)
@pytest.mark.parametrize("columns", [1, 8, 100])
def test_padding_and_no_data_leave_the_scene_as_it_was(tmp_path, dtype, fills, columns):
    scene = (THERMAL + np.random.default_rng(0).normal(0, 40, THERMAL.shape)).astype(dtype)
    padded = np.hstack([scene, *(np.full((64, columns), fill, dtype) for fill in fills)])
    clean = reread(Image.fromarray(scene), tmp_path / "clean.tif")
    assert np.array_equal(reread(Image.fromarray(padded), tmp_path / "padded.tif")[:, :32], clean)


def test_padding_that_was_blended_in_by_turning_the_crop(tmp_path):
    padded = Image.fromarray(np.pad(7400 + (THERMAL - 7000) / 4, 6).astype("f4"))
    seen = reread(padded.rotate(7, Image.Resampling.BILINEAR), tmp_path / "turned.tif")
    assert np.ptp(seen[12:-12, 14:-14]) > 150


@pytest.mark.parametrize("seed", range(40))
def test_a_scene_without_fill_is_stretched_between_its_percentiles(tmp_path, seed):
    generator = np.random.default_rng(seed)
    values = generator.normal(7400, generator.choice([0.7, 5, 50]), (64, 32))
    values[10 : generator.integers(12, 60), 10:22] += generator.choice([0, 20, 600])  # a person, who may be far off
    values[0, 0] = 0
    values = values.astype(np.uint16)
    low, high = np.percentile(values, (0.5, 99.5))
    seen = reread(Image.fromarray(values), tmp_path / "scene.png")
    assert np.array_equal(seen[..., 0], ((values - low) * 255 / (high - low)).clip(0, 255).round())
    assert not decode(tmp_path / "scene.png").restored


def tiff(values, deflate, more={}):  # noqa: B006
    order, channels = ">" if values.dtype.byteorder == ">" else "<", values[0, 0].size
    content = zlib.compress(values.tobytes()) if deflate else values.tobytes()
    tags = {256: 32, 257: 64, 258: 8 * values.itemsize, 259: 8 if deflate else 1, 262: 2 if channels > 1 else 1}
    tags |= {273: 134, 277: channels, 278: 64, 279: len(content), 339: " uif".index(values.dtype.kind)} | more
    tags = dict(sorted((tags | {273: 14 + 12 * len(tags)}).items()))
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return (
        (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HIH", 42, 8, len(tags)) + entries + bytes(4) + content
    )


@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("dtype", "channels"), [("f8", 1), ("f4", 1), ("i2", 1), ("i4", 1), ("u2", 1), ("u2", 3)])
def test_every_kind_of_deep_tiff_gives_one_picture(tmp_path, order, dtype, channels, deflate):
    values = np.dstack([THERMAL.round()] * channels).astype(order + dtype)
    (tmp_path / "other.tif").write_bytes(tiff(values, deflate))
    expected = reread(Image.fromarray(THERMAL.round().astype("u2")), tmp_path / "plain.png")
    assert np.array_equal(read_image(tmp_path / "other.tif"), expected)


def deep_png(values, kind):
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = [b"IHDR" + struct.pack(">IIBB3x", 32, 64, 16, kind), b"IDAT" + rows, b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_what_is_transparent_in_a_deep_grey_image_is_white(tmp_path):
    hidden = np.arange(32) < np.full((64, 1), 8)
    (tmp_path / "alpha.png").write_bytes(deep_png(np.dstack([THERMAL, 65535 * ~hidden]), 4))
    Image.fromarray(np.where(hidden, 1, THERMAL).astype("u2")).save(tmp_path / "key.png", transparency=1)
    expected = reread(Image.fromarray(THERMAL[:, 8:].astype("u2")), tmp_path / "plain.png")
    for name in ("alpha.png", "key.png"):
        seen = np.asarray(read_image(tmp_path / name))
        assert (seen[:, :8] == 255).all()
        assert np.array_equal(seen[:, 8:], expected)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_a_grey_tiff_with_a_quarter_turn_is_upright_by_every_route(tmp_path, dtype, compression):
    values = ((THERMAL - 7000) / 6).astype(dtype)
    expected = reread(Image.fromarray(values), tmp_path / "plain.tif")
    Image.fromarray(np.rot90(values)).save(tmp_path / "turned.tif", compression=compression, tiffinfo={274: 6})
    with Image.open(tmp_path / "turned.tif") as opened:
        assert (as_pixels([tmp_path / "turned.tif", opened], (64, 32)) == expected).all()


@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize("tags", [{284: 2}, {262: 0}, {284: 2, 262: 0}], ids=str)
@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "<i2", "<i4", ">i4", "<f4", ">f4", "<f8"])
def test_a_tiff_in_planes_or_in_negative_is_read_rightly_or_refused(tmp_path, dtype, tags, deflate):
    values = np.linspace(0, 255, 64 * 32).reshape(64, 32).round()
    stored = 255 - values if 262 in tags else values
    (tmp_path / "odd.tif").write_bytes(tiff(stored.astype(dtype), deflate, tags))
    try:
        seen = np.asarray(read_image(tmp_path / "odd.tif"))
    except ReidkitError as error:
        assert "cannot be read" in str(error)
        assert dtype not in ("u1", "<f4") or (len(tags) == 2 and not deflate)
    else:
        assert np.abs(seen[..., 0] - values).max() < 3


def test_three_planes_of_sixteen_bits_are_refused(tmp_path):
    (tmp_path / "bands.tif").write_bytes(tiff(np.dstack([THERMAL] * 3).astype("<u2"), False, {284: 2}))
    with pytest.raises(ReidkitError, match="separate planes"):
        read_image(tmp_path / "bands.tif")


@pytest.mark.parametrize(("kind", "greys", "alphas"), [(2, 3, 0), (4, 1, 1), (6, 3, 1)])
def test_deep_grey_in_several_channels_of_a_png(tmp_path, kind, greys, alphas):
    values = np.dstack([THERMAL] * greys + [np.full_like(THERMAL, 65535)] * alphas)
    (tmp_path / "other.png").write_bytes(deep_png(values, kind))
    expected = reread(Image.fromarray(THERMAL.astype("u2")), tmp_path / "plain.png")
    assert np.array_equal(read_image(tmp_path / "other.png"), expected)


def test_a_sound_tiff_that_cannot_be_read_says_how_to_save_it(tmp_path):
    (tmp_path / "half.tif").write_bytes(tiff(THERMAL.astype("f2"), False))
    with pytest.raises(ReidkitError, match="TIFF with float16"):
        read_image(tmp_path / "half.tif")


def test_a_flat_thermal_image_is_flat(tmp_path):
    assert np.ptp(reread(Image.fromarray(np.full((8, 4), 7000, np.uint16)), tmp_path / "flat.png")) == 0


def test_eight_bit_grey_is_repeated_and_not_stretched(tmp_path):
    grey = COLOURS[..., 0] // 4 + 90
    assert (reread(Image.fromarray(grey), tmp_path / "grey.png") == grey[..., None]).all()


def test_palette_and_cmyk_images_give_their_colours(tmp_path):
    assert (reread(Image.fromarray(COLOURS).quantize(256), tmp_path / "palette.png") == COLOURS).all()
    assert (reread(Image.fromarray(COLOURS).convert("CMYK"), tmp_path / "print.tif") == COLOURS).all()


def test_what_is_transparent_is_white(tmp_path):
    alpha = np.full((16, 8, 1), 255, np.uint8)
    alpha[:4] = 0
    seen = reread(Image.fromarray(np.dstack([COLOURS, alpha])), tmp_path / "cut-out.png")
    assert (seen[:4] == 255).all()
    assert (seen[4:] == COLOURS[4:]).all()
    assert (reread(Image.new("P", (2, 2)), tmp_path / "clear.png", transparency=0) == 255).all()


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 200
    exif = Image.Exif()
    exif[0x0112] = 6
    seen = reread(Image.fromarray(np.rot90(upright)), tmp_path / f"phone.{suffix}", exif=exif)
    np.testing.assert_allclose(seen.astype(int), upright, atol=3)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif"])
@pytest.mark.parametrize("kept", [0, 0.05, 0.8])
@pytest.mark.parametrize("lenient", [False, True])
def test_a_truncated_image_is_named(tmp_path, monkeypatch, suffix, kept, lenient):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    file = tmp_path / f"cut.{suffix}"
    Image.fromarray(np.tile(COLOURS, (4, 4, 1))).save(file)
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(ReidkitError, match=f"cut.{suffix} cannot be read"):
        read_image(file)
    assert ImageFile.LOAD_TRUNCATED_IMAGES is lenient


def test_threads_refuse_truncated_images_and_leave_pillows_flag(tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    file = tmp_path / "cut.png"
    Image.fromarray(np.tile(COLOURS, (40, 40, 1))).save(file)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with ThreadPoolExecutor(4) as threads:
        attempts = [threads.submit(read_image, file) for _ in range(100)]
    assert all(isinstance(attempt.exception(), ReidkitError) for attempt in attempts)
    assert ImageFile.LOAD_TRUNCATED_IMAGES is True


@pytest.mark.parametrize("side", [5001, 60_000])
def test_an_oversized_image_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "huge.ppm").write_text(f"P6 {side} {side} 255\n")
    with pytest.raises(ReidkitError, match="more than 25,000,000 pixels"):
        read_image(tmp_path / "huge.ppm")


def test_prepare_resizes_with_lanczos_and_can_keep_only_red(tmp_path):
    Image.fromarray(COLOURS).save(tmp_path / "a.png")
    expected = np.asarray(Image.fromarray(COLOURS).resize((6, 20), Image.Resampling.LANCZOS))
    assert np.array_equal(prepare(tmp_path / "a.png", (20, 6)), expected)
    assert np.array_equal(prepare(tmp_path / "a.png", (20, 6), red_only=True), expected[..., :1].repeat(3, 2))


def test_ordinary_images_give_the_pixels_of_their_files(tmp_path):
    arrays = [COLOURS, COLOURS[:9, :5, 0], np.dstack([COLOURS, COLOURS[..., 0]])]
    files = [tmp_path / name for name in ("a.png", "b/deep.png", "b-2.png")]
    (tmp_path / "b").mkdir()
    (tmp_path / "notes.txt").write_text("words")
    for array, file in zip(arrays, files, strict=True):
        Image.fromarray(array).save(file)
    expected = np.stack([prepare(file, (20, 6)) for file in files])
    for images in (tmp_path, files, np.array(files, str), arrays, map(Image.fromarray, arrays)):
        assert np.array_equal(as_pixels(images, (20, 6)), expected)
    for image in (str(files[0]), COLOURS, COLOURS[None], Image.fromarray(COLOURS)):
        assert np.array_equal(as_pixels(image, (20, 6)), expected[:1])


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "at least one image"),
        ("nowhere.png", "no image or folder at 'nowhere.png'"),
        (COLOURS / 255, "Found float64"),
        (COLOURS.transpose(2, 0, 1)[None], "channels last"),
        (COLOURS[:0], r"shape \(0, 8, 3\)"),
        (Image.new("RGB", (0, 4)), "is empty"),
        ({"a": COLOURS}, "Found a dict"),
        ([COLOURS, None], "Found a NoneType"),
    ],
)
def test_what_is_not_an_image_is_named(images, message):
    with pytest.raises(ReidkitError, match=message):
        as_pixels(images, (20, 6))
