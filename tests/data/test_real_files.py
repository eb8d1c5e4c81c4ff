"""Pictures as people really save them read as the clean ones do."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from itn_tf.data import pictures
from itn_tf.data.resizing import pillow_conformer
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from tests.helpers import encoded, photo

CLEAN = photo(0, 48, 64)
SAVED = {
    "UPPER.JPG": (encoded(CLEAN, "JPEG", quality=95, progressive=True), 3),
    "cmyk.jpeg": (encoded(CLEAN.convert("CMYK"), "JPEG", quality=95), 3),
    "really a png.jpg": (encoded(CLEAN, "PNG"), 0),
    "été [2] (1).png": (encoded(CLEAN.convert("RGBA"), "PNG"), 0),
    "a.webp": (encoded(CLEAN.convert("RGBA"), "WEBP", lossless=True), 0),
    "a.bmp": (encoded(CLEAN, "BMP"), 0),
    "palette.bmp": (encoded(CLEAN.quantize(256), "BMP"), 7),
    "a.gif": (encoded(CLEAN, "GIF"), 6),
    "a.tiff": (encoded(CLEAN, "TIFF", compression="tiff_lzw"), 0),
    "a.jp2": (encoded(CLEAN, "JPEG2000"), 0),
    "a.tga": (encoded(CLEAN, "TGA"), 0),
    "a.qoi": (encoded(CLEAN, "QOI"), 0),
    "IMG_1.HEIC": (encoded(CLEAN, "HEIF", quality=95), 3),
    "two views.jpg": (
        encoded(CLEAN, "MPO", save_all=True, append_images=[photo(1)], quality=95),
        3,
    ),
    "larger.png": (encoded(CLEAN.resize((192, 144), Image.Resampling.BICUBIC), "PNG"), 2),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_gives_the_clean_pixels(name, tmp_path):
    (tmp_path / "class" / "nested").mkdir(parents=True)
    (tmp_path / "class" / "nested" / name).write_bytes(SAVED[name][0])
    (image,) = load_dataset(DataSettings(data=tmp_path, image_size="48x64"), 0).train.images
    assert np.abs(image - np.asarray(CLEAN, int)).mean() <= SAVED[name][1]


@pytest.mark.parametrize("size", [(1031, 1500), (2100, 2051)])
def test_a_large_jpeg_that_is_decoded_smaller_looks_as_the_whole_one_does(size, tmp_path):
    (tmp_path / "class").mkdir()
    photo(0, 40, 30).effect_spread(5).resize(size).save(tmp_path / "class" / "a.jpg")
    Image.open(tmp_path / "class" / "a.jpg").save(tmp_path / "class" / "b.bmp")
    jpeg, whole = load_dataset(DataSettings(data=tmp_path, image_size="224"), 0).train.images
    assert np.abs(jpeg - whole.astype(int)).mean() < 1


def deep_png(path, values):
    path.write_bytes(tf.io.encode_png(np.dstack([values] * 3)).numpy())


def white_as_zero(path, values):
    Image.fromarray(~values).save(path, "TIFF", tiffinfo={262: 0})


DEEP = {
    "png": lambda path, values: Image.fromarray(values).save(path, "PNG"),
    "pgm": lambda path, values: Image.fromarray(values).save(path, "PPM"),
    "big-endian tiff": lambda path, values: Image.fromarray(values.astype(">u2")).save(
        path, "TIFF"
    ),
    "colour png": deep_png,
    "white as zero": white_as_zero,
}


@pytest.mark.parametrize("kind", DEEP)
@pytest.mark.parametrize(("low", "gain"), [(0, 16), (7200, 0.5), (0, 257)])
def test_16_bit_pictures_share_one_scale_that_fits_their_range(kind, low, gain, tmp_path, digits):
    clean = digits["x_train"][:12, ..., 0] // np.array([1, 2], np.uint8).repeat(6)[:, None, None]
    for i, pixels in enumerate(clean):
        values = (low + gain * pixels.astype(int)).astype(np.uint16)
        values[0, 0] = 65535  # A hot pixel.
        (folder := tmp_path / ("train" if i < 9 else "test") / str(i % 2)).mkdir(0o777, True, True)
        DEEP[kind](folder / str(i), values)
    data = load_dataset(DataSettings(data=tmp_path, validation=0), 0)
    read = np.concatenate([data.train.images, data.test.images])[:, 1:, :, 0].ravel()
    order = [int(Path(p).name) for part in (data.train, data.test) for p in part.files["path"]]
    assert np.corrcoef(read, clean[order, 1:].ravel())[0, 1] > 0.999 and np.ptp(read) > 75


def test_a_large_picture_with_alpha_is_read_in_strips_to_the_same_pixels(tmp_path, monkeypatch):
    image = photo(0, 1100, 1000)
    image.putalpha(photo(1, 1100, 1000).convert("L"))
    image.save(tmp_path / "a.tiff")
    whole = np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))[
        ..., :3
    ]
    for large in (pictures._LARGE, 1000):
        monkeypatch.setattr(pictures, "_LARGE", large)
        ((_, read),) = pictures.PictureReader().pixels(
            [tmp_path / "a.tiff"], whole.shape, pillow_conformer(whole.shape, "stretch")
        )
        assert np.abs(read.pixels - whole.astype(int)).max() <= 1
