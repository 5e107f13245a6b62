import io
import struct
import warnings
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

import toy
from kfsod.core.images import image_size, read_image
from kfsod.core.labelled import read_pixels
from kfsod.errors import InputError
from kfsod.formats.inputs import list_images, to_pixels

GREY = np.arange(240, dtype=np.uint8).reshape(12, 20)
RGB = np.dstack([GREY, GREY[::-1], 255 - GREY])
BGR = RGB[..., ::-1]
RAMP = np.tile(np.arange(40, 232, dtype=np.uint16), (96, 1))


@pytest.mark.parametrize(
    "image",
    [
        *(Image.fromarray(GREY).convert(mode) for mode in ("L", "P", "RGB", "RGBA", "LA")),
        *(Image.fromarray(GREY.astype(np.uint16) * gain) for gain in (257, 16)),
    ],
)
def test_every_mode_reads_like_plain_rgb_whatever_the_suffix(tmp_path, image):
    image.save(tmp_path / "ü.jpg", format="PNG")
    np.testing.assert_array_equal(read_image(tmp_path / "ü.jpg"), np.dstack([GREY] * 3))
    np.testing.assert_array_equal(to_pixels(image), np.dstack([GREY] * 3))


def save(image, path, **options):
    if path.suffix == ".heic":
        image.info["exif"] = options["exif"].tobytes() if "exif" in options else None
        pillow_heif.from_pillow(image).save(path, quality=100, chroma=444)
    else:
        image.save(path, quality=100, subsampling="4:4:4", **options)
    return path


@pytest.mark.parametrize("suffix", ["avif", "heic", "gif", "bmp", "webp", "jp2", "ppm", "tga"])
def test_other_kinds_of_file_are_listed_and_read(tmp_path, suffix):
    path = save(Image.fromarray(RGB), tmp_path / f"a.{suffix}")
    assert list_images(tmp_path) == [path] and image_size(path) == (20, 12)
    assert np.abs(read_image(path).astype(int) - BGR).mean() < 6


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif", ".heic"])
def test_exif_rotation_is_applied_and_checked_against_the_labels(tmp_path, suffix):
    path, exif = tmp_path / f"phone{suffix}", Image.Exif()
    exif[0x0112] = 6
    if suffix == ".tif":
        tifffile.imwrite(path, GREY, extratags=[(0x0112, "H", 1, 6)])
    elif suffix == ".heic":
        heif = pillow_heif.from_bytes("L", (20, 12), GREY.tobytes())
        heif.save(path, quality=100, exif=exif.tobytes())
    else:
        save(Image.fromarray(GREY).convert("RGB"), path, exif=exif)
    assert image_size(path) == (12, 20)
    upright = read_pixels(toy.record(path, [], size=(12, 20)))
    np.testing.assert_allclose(upright[..., 0], np.rot90(GREY, -1), atol=16)
    with pytest.raises(InputError, match="EXIF"):
        read_pixels(toy.record(path, [], size=(20, 12)))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_all_orientations_agree_with_pillow(tmp_path, orientation, suffix):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(path, exif=exif)
    with Image.open(path) as image, Image.open(path) as again:
        expected = np.asarray(ImageOps.exif_transpose(image))[..., ::-1]
        np.testing.assert_array_equal(to_pixels(again), expected)
    np.testing.assert_allclose(read_image(path), expected, atol=2)


def test_bytes_open_files_and_arrays_give_the_same_pixels(tmp_path):
    buffer = io.BytesIO()
    Image.fromarray(RGB).save(buffer, "PNG")
    path = toy.write(tmp_path / "a.png", buffer.getvalue())
    with path.open("rb") as file:
        forms = [buffer, buffer.getvalue(), file, BGR, BGR / 255, BGR.astype(np.int64)]
        for form in forms:
            (image,) = list_images(form)
            np.testing.assert_array_equal(to_pixels(image), BGR)
    with path.open() as text, pytest.raises(InputError, match="open it with 'rb'"):
        to_pixels(text)


@pytest.mark.parametrize("value", [None, 3, np.zeros((4, 4, 7)), np.zeros((4, 4, 4), np.uint8)])
def test_what_is_no_image_is_refused(value):
    with pytest.raises(InputError):
        to_pixels(value)


@pytest.mark.parametrize(
    "values", [29_000 + 4 * RAMP, RAMP / 10 - 15, RAMP.astype(np.int16) - 500, RAMP * 1e6]
)
def test_a_narrow_range_gets_full_contrast(tmp_path, values):
    tifffile.imwrite(tmp_path / "a.tif", values)
    expected = (RAMP - 40) * 255 / 191
    np.testing.assert_allclose(read_image(tmp_path / "a.tif")[..., 0], expected, atol=1)


@pytest.mark.parametrize("values", [16 * RAMP, 29_000 + 4 * RAMP])
def test_hot_and_dead_pixels_change_no_other_pixel(tmp_path, values):
    faulty = values.copy()
    faulty[0, 50:53] = 65535, 65535, 0
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([faulty] * 3))
    np.testing.assert_array_equal(read_image(tmp_path / "a.png")[1:], to_pixels(values)[1:])


def test_a_small_warm_object_stands_out_of_a_thermal_image():
    scene = np.random.default_rng(0).integers(29_000, 29_100, (512, 640), np.uint16)
    scene[100:110, 100:106] = 29_800
    pixels = to_pixels(scene)
    assert pixels[105, 103, 0] == 255 and pixels[200:].max() < 40


@pytest.mark.parametrize("gap", [np.nan, -9999])
def test_the_gaps_of_a_map_do_not_flatten_it(tmp_path, gap):
    heights = RAMP.astype(np.float32)
    heights[:20] = gap
    tifffile.imwrite(tmp_path / "a.tif", heights, extratags=[(42113, "s", 0, str(gap))])
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif")[20:, :, 0], RAMP[20:])


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (RGB.astype(np.uint16) * 257, dict(compression="lzw")),
        (np.moveaxis(RGB, 2, 0).astype(np.uint16) * 16, dict(planarconfig="separate")),
        (RGB.astype(np.float32) / 255, dict(byteorder=">", bigtiff=True, tile=(16, 16))),
    ],
)
def test_tiff_layouts_agree(tmp_path, values, options):
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", **options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), BGR)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("1", None), ("P", "tiff_lzw"), ("CMYK", None), ("RGB", "jpeg"), ("L", None)],
)
def test_tiff_colour_models_agree_with_pillow(tmp_path, mode, compression):
    Image.fromarray(RGB).convert(mode).save(tmp_path / "a.tif", compression=compression)
    with Image.open(tmp_path / "a.tif") as image:
        expected = np.asarray(image.convert("RGB"))[..., ::-1]
    np.testing.assert_allclose(read_image(tmp_path / "a.tif"), expected, atol=2)


def test_what_is_left_out_of_a_file_is_named(tmp_path, caplog):
    bands = np.dstack([RGB, GREY * 0, GREY])
    tifffile.imwrite(tmp_path / "bands.tif", bands, photometric="minisblack", planarconfig="contig")
    frames = [Image.fromarray(one) for one in (RGB, BGR, RGB // 2)]
    frames[0].save(tmp_path / "pages.tif", save_all=True, append_images=frames[1:])
    frames[0].save(tmp_path / "frames.gif", save_all=True, append_images=frames[1:])
    for name in ("bands.tif", "pages.tif", "frames.gif"):
        np.testing.assert_array_equal(read_image(tmp_path / name), BGR)
    assert all(words in caplog.text for words in ("3 of its 5 bands", "3 pages", "3 frames"))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp", ".gif"])
@pytest.mark.parametrize(("shape", "backdrop"), [(0, 255), (255, 0)])
def test_a_transparent_image_shows_its_shape_and_nothing_hidden(tmp_path, suffix, shape, backdrop):
    is_shape = GREY % 20 > 14
    hidden = np.where(is_shape[..., None], shape, RGB).astype(np.uint8)
    image = Image.fromarray(np.dstack([hidden, is_shape.astype(np.uint8) * 255]))
    image.save(tmp_path / f"a{suffix}", lossless=True, exact=True)
    expected = np.dstack([np.where(is_shape, shape, backdrop)] * 3)
    for form in (tmp_path / f"a{suffix}", image, np.asarray(image)):
        np.testing.assert_array_equal(to_pixels(form), expected)


@pytest.mark.parametrize("mode", ["RGBA", "L", "P"])
def test_partial_and_keyed_transparency_agree_with_pillow(tmp_path, mode):
    if mode == "RGBA":
        Image.fromarray(np.dstack([RGB, GREY])).save(tmp_path / "a.png")
    else:
        Image.fromarray(GREY // 64).convert(mode).save(tmp_path / "a.png", transparency=1)
    with Image.open(tmp_path / "a.png") as image:
        shown = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    np.testing.assert_allclose(
        read_image(tmp_path / "a.png"), np.asarray(shown)[..., 2::-1], atol=1
    )


def test_odd_metadata_does_not_stop_a_photo_from_being_read(tmp_path):
    history = PngImagePlugin.PngInfo()
    history.add_itxt("XML:com.adobe.xmp", "edit " * 500_000, zip=True)
    Image.fromarray(RGB).save(tmp_path / "a.png", pnginfo=history)
    save(Image.fromarray(RGB), tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\xff\xff\xff\x7fdamaged")
    for name in ("a.png", "a.jpg"):
        np.testing.assert_allclose(read_image(tmp_path / name), BGR, atol=4)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp"])
@pytest.mark.parametrize("length", [0, 10, 900])
def test_a_cut_file_is_named(tmp_path, length, suffix):
    path = toy.picture(tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=rf"cut\{suffix}"):
        read_image(path)


def claiming(path, side):
    """A small picture whose header states a square of `side`."""
    data = bytearray(toy.picture(path).read_bytes())
    if path.suffix == ".png":
        data[16:24] = struct.pack(">II", side, side)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    else:
        start = data.index(b"\xff\xc0") + 5
        data[start : start + 4] = struct.pack(">HH", side, side)
    return toy.write(path, bytes(data))


@pytest.mark.parametrize("name", ["huge.png", "huge.jpg"])
def test_the_limit_of_pixels_is_ours_and_pillows_is_left_alone(tmp_path, monkeypatch, name):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert image_size(claiming(tmp_path / name, 20_000)) == (20_000, 20_000)
    with pytest.raises(InputError, match="over the limit of 500 megapixels"):
        read_image(claiming(tmp_path / name, 30_000))
    assert Image.MAX_IMAGE_PIXELS == 1000


def test_files_that_are_not_searched_are_counted(tmp_path, caplog):
    photo = toy.picture(tmp_path / "a.jpg")
    for name in ("b.CR2", "c.pdf", "a.txt", ".DS_Store"):
        toy.write(tmp_path / name, "?")
    assert list_images(tmp_path) == [photo]
    assert "(2)" in caplog.text and "b.CR2" in caplog.text
