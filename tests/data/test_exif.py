"""Training and the served graph turn a picture alike, whatever its EXIF data holds."""

import random

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from itn_tf.data.pictures import decode
from itn_tf.serving.decoding import decode_file
from tests.helpers import encoded, photo

PHOTO = photo(0, 8, 12)


@pytest.fixture(scope="module")
def served():
    return tf.function(decode_file, [tf.TensorSpec([], tf.string)], autograph=False)


def random_exif(draw):
    tags = Image.Exif()
    tags.endian = draw.choice("<>")
    others = {0x0100: 12, 0x010E: "\x01\x12" * draw.randrange(9), 0x011A: 72.0, 0x0131: "An app"}
    tags.update(draw.sample(sorted(others.items()), draw.randint(0, 4)))
    tags[0x0112] = draw.randint(0, 9)
    return tags.tobytes()


def test_sound_data_turns_a_picture_as_pillow_does(served):
    for seed in range(60):
        reference = PHOTO.copy()
        reference.info["exif"] = random_exif(random.Random(seed))
        pixels = served(encoded(PHOTO, "PNG", exif=reference.info["exif"]))
        np.testing.assert_array_equal(pixels, ImageOps.exif_transpose(reference))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_damaged_data_gives_one_answer(served, kind, tmp_path):
    for seed in range(200):
        draw = random.Random(seed)
        exif = bytearray(random_exif(draw))
        for _ in range(draw.randint(1, 3)):
            exif[draw.randrange(6, len(exif))] = draw.choice([0, 1, 3, 4, 255, draw.randrange(256)])
        kept = bytes(exif[: draw.choice([99, draw.randint(7, 60)])])
        file = encoded(PHOTO, kind, exif=kept, dpi=(72, 72))
        (tmp_path / "p").write_bytes(file)
        np.testing.assert_array_equal(served(file), decode(tmp_path / "p"), str(seed))
