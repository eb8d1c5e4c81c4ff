"""How many answers change when a picture changes in a way that nobody would see."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from itn_tf.data.labelled import Labelled
from itn_tf.data.levels import FULL_RANGE, Levels
from itn_tf.data.pictures import decode, picture_shape
from itn_tf.data.pixels import as_rgb, conformer
from itn_tf.evaluation.measures import Probabilities

_MOST_PICTURES, _QUALITY, _LONGEST_SIDE = 80, 90, 1024


def stability(
    model: Probabilities, data: Labelled, resize: str = "stretch", levels: Levels = FULL_RANGE
) -> dict[str, float]:
    """The shares of labels that change, for up to 80 pictures."""
    some, versions = data[:: -(-len(data) // _MOST_PICTURES)], []
    for row in range(len(some)):
        image = _original(some, row, levels)
        trimmed = image[int(image.shape[0] > 1) :, int(image.shape[1] > 1) :]
        each = image, _resaved(image), trimmed
        versions.append([conformer(data.shape, resize)(own) for own in each])
    before, *after = (model(images).argmax(1) for images in np.swapaxes(versions, 0, 1))
    resave, trim = np.mean(after != before, 1).tolist()
    return {"changed_by_resave": resave, "changed_by_trim": trim, "images": len(some)}


def _original(data: Labelled, row: int, levels: Levels) -> np.ndarray:
    """A file's own pixels. A large one would be slow, so it stays at the model's size."""
    path = Path(data.name(row))
    if data.files is None or max(picture_shape(path)) > _LONGEST_SIDE:
        return data.images[row]
    return as_rgb(decode(path, levels)[None])[0].numpy()


def _resaved(image: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(image if image.shape[2] == 3 else image[..., 0])
    picture.save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
    return np.asarray(Image.open(file)).reshape(image.shape)
