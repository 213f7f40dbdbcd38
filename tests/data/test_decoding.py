import numpy as np
import pytest
from PIL import Image

from reidkit.data import prepare, read_image
from reidkit.errors import ReidkitError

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
def test_a_truncated_image_is_named(tmp_path, suffix, kept):
    file = tmp_path / f"cut.{suffix}"
    Image.fromarray(np.tile(COLOURS, (4, 4, 1))).save(file)
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(ReidkitError, match=f"cut.{suffix} cannot be read"):
        read_image(file)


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
