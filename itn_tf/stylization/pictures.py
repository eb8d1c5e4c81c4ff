"""The paintings and photographs that styles are learned from."""

import io
import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from itn_tf.data.batches import batch_rows
from itn_tf.data.pictures import PictureReader, decode, find_pictures, picture_shape
from itn_tf.data.pixels import conform_array, conformer
from itn_tf.data.stored import Images, StoredImages
from itn_tf.errors import UserError


def pictures_in(folder: str, flag: str) -> list[Path]:
    path = Path(folder).expanduser()
    if found := find_pictures(path) if path.is_dir() else []:
        return found
    raise UserError(f"--{flag}={folder} is not a folder with pictures. Give one.")


def style_name(painting: Path) -> str:
    """The file's name, without the signs that `--style` reads."""
    name = unicodedata.normalize("NFC", painting.stem.encode(errors="replace").decode())
    return name.replace(",", "_").replace(":", "_").strip()


def read_paintings(paths: Sequence[Path], size: int, reader: PictureReader) -> list[bytes]:
    """JPEG files with the area of a square of this `size`, as a bank keeps them."""

    def read(path: Path) -> bytes:
        height, width, _ = picture_shape(path)
        scale, file = size / math.sqrt(height * width), io.BytesIO()
        shape = max(1, round(height * scale)), max(1, round(width * scale)), 3
        pixels = conform_array(decode(path)[None], shape)[0]
        Image.fromarray(pixels).save(file, "JPEG", quality=85, subsampling=0, optimize=True)
        return file.getvalue()

    return [file for _, file in reader.each(read, paths)]


def painting_pixels(file: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(file), formats=["JPEG"]).convert("RGB"))


def scene_shape(crop: int) -> tuple[int, int, int]:
    """Crops are taken from squares of this shape, so that each shows much of a photograph."""
    return 3 * crop // 2, 3 * crop // 2, 3


def read_photographs(paths: Sequence[Path], crop: int, reader: PictureReader) -> StoredImages:
    images = StoredImages(scene_shape(crop))
    for _, picture in reader.pixels(paths, shape := scene_shape(crop), conformer(shape, "crop")):
        images.append(picture.pixels)
    return images


def random_crops(images: Images, crop: int, count: int, seed: int, step: int) -> np.ndarray:
    """A step's crops, half of them mirrored; the same whenever they are asked for."""
    random = np.random.default_rng([seed, step])
    tops, lefts = random.integers(images.shape[1] - crop + 1, size=(2, count))
    scenes, ways = images[batch_rows(len(images), count, seed, step)], random.choice([1, -1], count)
    parts = zip(scenes, tops, lefts, ways, strict=True)
    return np.stack(
        [x[:, ::way][top : top + crop, left : left + crop] for x, top, left, way in parts]
    )
