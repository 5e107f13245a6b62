import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import toy
from kfsod.core.images import image_size, read_image
from kfsod.core.labelled import read_pixels
from kfsod.errors import InputError

GREY = np.arange(240, dtype=np.uint8).reshape(12, 20)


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


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_exif_rotation_is_applied_and_checked_against_the_labels(tmp_path, suffix):
    path, exif = tmp_path / f"phone{suffix}", Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(GREY).convert("RGB").save(path, exif=exif)
    assert image_size(path) == (12, 20)
    upright = read_pixels(toy.record(path, [], size=(12, 20)))
    np.testing.assert_allclose(upright[..., 0], np.rot90(GREY, -1), atol=16)
    with pytest.raises(InputError, match="EXIF"):
        read_pixels(toy.record(path, [], size=(20, 12)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_all_orientations_agree_with_pillow(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREY).save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as image:
        expected = ImageOps.exif_transpose(image)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png")[..., 0], expected)


@pytest.mark.parametrize("length", [0, 10, 900])
def test_a_cut_file_is_named(tmp_path, length):
    path = toy.picture(tmp_path / "cut.jpg")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"cut\.jpg"):
        read_image(path)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    data = bytearray(toy.picture(tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", 30000, 30000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(InputError, match="over the limit of 500 megapixels"):
        read_image(toy.write(tmp_path / "huge.png", bytes(data)))
