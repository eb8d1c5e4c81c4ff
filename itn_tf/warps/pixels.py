"""Warps stored pictures."""

import numpy as np

from itn_tf.data.batches import in_batches
from itn_tf.data.pixels import as_pixels, centred
from itn_tf.data.stored import Images
from itn_tf.warps.families import Warp


def warp_pixels(warp: Warp, images: Images, amounts: np.ndarray) -> np.ndarray:
    """`warp` for any number of uint8 images."""

    def warped(images: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        return as_pixels(warp.for_any_batch(centred(images), amounts))

    return in_batches(warped, images, amounts)
