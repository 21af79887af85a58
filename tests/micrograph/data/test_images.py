"""Reading and writing micrographs, with their TIFF tags and information bars."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw

from lithoflow.errors import InputError
from lithoflow.micrograph import Micrograph, read_micrograph, write_micrograph

PIXELS = np.random.default_rng(0).integers(0, 256, (120, 160), np.uint8)
ZEISS_TAG = (34118, "s", 0, "0\r\n0\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 12.5 nm\r\n")
FEI_TAG = (34682, "s", 0, "[Scan]\r\nPixelWidth=1.25e-008\r\n\r\n[Image]\r\nResolutionY=110\r\n")


@pytest.mark.parametrize(
    ("tags", "expected_pixel_um"),
    [
        ({"extratags": [ZEISS_TAG], "resolution": (96, 96)}, 0.0125),
        ({"extratags": [FEI_TAG]}, 0.0125),
        ({"imagej": True, "resolution": (80, 80), "metadata": {"unit": "micron"}}, 0.0125),
        ({"ome": True, "metadata": {"PhysicalSizeX": 12.5, "PhysicalSizeXUnit": "nm"}}, 0.0125),
        ({"resolution": (8e5, 8e5), "resolutionunit": "centimeter"}, 0.0125),
        ({"resolution": (300, 300), "resolutionunit": "inch"}, None),
        ({"imagej": True, "resolution": (80, 80), "metadata": {"unit": "a.u."}}, None),
        ({}, None),
    ],
)
def test_read_micrograph_reads_pixel_size_from_tags(tmp_path, tags, expected_pixel_um):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, PIXELS, **tags)
    expected_row_count = 110 if FEI_TAG in tags.get("extratags", []) else 120

    image = read_micrograph(path)
    assert image.pixel_um == pytest.approx(expected_pixel_um)
    assert len(image.pixels) == expected_row_count
    assert read_micrograph(path, pixel_size="2um").pixel_um == 2


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "i8", "f4", "f8"])
@pytest.mark.parametrize("shape", [(120, 160), (4, 30, 160), (160, 30, 4)])
def test_tiff_round_trip_preserves_dtype_and_pixel_size(tmp_path, dtype, shape):
    pixels = PIXELS.reshape(shape).astype(dtype)
    write_micrograph(tmp_path / "a.tif", Micrograph(pixels, 0.0031))

    image = read_micrograph(tmp_path / "a.tif")
    assert_array_equal(image.pixels, pixels, strict=True)
    assert image.pixel_um == pytest.approx(0.0031)


@pytest.mark.parametrize(("background", "foreground"), [(0, 255), (255, 0)])
def test_read_micrograph_crops_information_bar(tmp_path, background, foreground):
    image = Image.new("L", (160, 140), background)
    image.paste(Image.fromarray(PIXELS))
    ImageDraw.Draw(image).text((5, 124), "EHT = 5 kV   2 um", foreground)
    image.convert("RGB").save(tmp_path / "a.png")

    assert_array_equal(read_micrograph(tmp_path / "a.png").pixels, PIXELS)
    assert len(read_micrograph(tmp_path / "a.png", bar=0).pixels) == 140


def test_read_micrograph_detects_coloured_and_jpeg_compressed_bars(tmp_path):
    image = Image.new("RGB", (160, 140))
    image.paste(Image.fromarray(PIXELS // 2 + 60))
    ImageDraw.Draw(image).text((5, 124), "2 um", "red")
    image.save(tmp_path / "a.png")
    image.split()[0].save(tmp_path / "a.jpg", quality=90)

    assert [read_micrograph(path).bar_rows for path in tmp_path.iterdir()] == [20, 20]


def test_read_micrograph_returns_displayed_values_of_tiff(tmp_path):
    inverted_palette = np.tile(257 * np.arange(255, -1, -1, dtype="u2"), (3, 1))
    tifffile.imwrite(tmp_path / "min_is_white.tif", ~PIXELS, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "palette.tif", ~PIXELS, colormap=inverted_palette)
    tifffile.imwrite(tmp_path / "thumbnail.tif", PIXELS)
    tifffile.imwrite(tmp_path / "thumbnail.tif", PIXELS[::4, ::4], append=True)
    for path in tmp_path.iterdir():
        assert_array_equal(read_micrograph(path).pixels, PIXELS)

    write_micrograph(tmp_path / "boolean.tif", Micrograph(PIXELS > 9, 1))
    assert_array_equal(read_micrograph(tmp_path / "boolean.tif").pixels, PIXELS > 9, strict=True)


def test_read_micrograph_rejects_non_square_pixels(tmp_path):
    tags = {"imagej": True, "resolution": (1, 0.5), "metadata": {"unit": "um"}}
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **tags)
    with pytest.raises(InputError, match="1 x 2"):
        read_micrograph(tmp_path / "a.tif")


def test_read_micrograph_does_not_crop_padding_as_bar(tmp_path):
    row, column = np.indices(PIXELS.shape)
    circular_mask = np.hypot(row - 60, column - 80) < 45
    for valid_mask in circular_mask, row < 100:
        np.save(tmp_path / "a.npy", PIXELS * valid_mask)
        assert read_micrograph(tmp_path / "a.npy").bar_rows == 0


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (np.full((9, 9), np.nan), "not finite"),
        (np.ones(9), "grey image"),
        (np.ones((9, 9, 3)), "grey"),
    ],
)
def test_read_micrograph_rejects_invalid_arrays(tmp_path, pixels, message):
    np.save(tmp_path / "a.npy", pixels)
    with pytest.raises(InputError, match=f"a.npy: .*{message}"):
        read_micrograph(tmp_path / "a.npy")


def test_write_micrograph_rejects_floats_in_png(tmp_path):
    with pytest.raises(InputError, match="PNG cannot store"):
        write_micrograph(tmp_path / "a.png", Micrograph(PIXELS / 2))
