"""Small square versions of whole pictures, on which copies and scenes are recognised."""

from dataclasses import replace

import numpy as np
from PIL import Image

from itn_tf.data.labelled import Labelled
from itn_tf.data.stored import Images, StoredImages

SIDE = 48
_MOST_BLENDED = 2048


def thumbnail(image: Image.Image, channels: int) -> np.ndarray:
    """uint8 `[SIDE, SIDE, channels]`, with transparency showing white."""
    if image.mode.endswith("A") and min(image.size) > _MOST_BLENDED:
        # Any other filter would first copy the whole picture, to multiply it by its alpha.
        image = image.resize((_MOST_BLENDED,) * 2, Image.Resampling.NEAREST)
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=4)
    if small.mode.endswith("A"):
        small = Image.alpha_composite(Image.new("RGBA", small.size, "white"), small.convert("RGBA"))
    return np.atleast_3d(np.asarray(small.convert("L" if channels == 1 else "RGB")))


def with_thumbnails(data: Labelled) -> Labelled:
    """The same pictures, whose thumbnails will not be made again."""
    return replace(data, thumbnails=thumbnails_of(data))


def thumbnails_of(data: Labelled) -> Images:
    """Those made when the files were read or, for arrays, new ones."""
    if data.thumbnails is not None:
        return data.thumbnails
    channels = data.shape[2]
    made = StoredImages((SIDE, SIDE, channels))
    for image in data.images:
        made.append(thumbnail(Image.fromarray(image[..., 0] if channels == 1 else image), channels))
    return made
