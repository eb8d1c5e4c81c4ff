"""How many answers change when a picture changes in a way that nobody would see."""

import io

import numpy as np
from PIL import Image

from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import conform_array
from itn_tf.evaluation.measures import Probabilities

_MOST_PICTURES, _QUALITY = 80, 90


def stability(model: Probabilities, data: Labelled) -> dict[str, float]:
    """The shares of labels that change, for up to 80 pictures at the model's own size."""
    images = data[:: -(-len(data) // _MOST_PICTURES)].images[:]
    trimmed = images[:, int(data.shape[0] > 1) :, int(data.shape[1] > 1) :]
    changed = {
        "resave": np.stack([*map(_resaved, images)]),
        "trim": conform_array(trimmed, data.shape),
    }
    before = model(images).argmax(1)
    shares = {
        f"changed_by_{k}": float(np.mean(model(v).argmax(1) != before)) for k, v in changed.items()
    }
    return shares | {"images": len(images)}


def _resaved(image: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(image if image.shape[2] == 3 else image[..., 0])
    picture.save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
    return np.asarray(Image.open(file)).reshape(image.shape)
