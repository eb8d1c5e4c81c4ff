"""Pictures as people really save them read as the clean ones do."""

import numpy as np
import pytest
from PIL import Image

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
