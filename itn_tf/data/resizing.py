"""What `pixels.conform` does, for runtimes without TensorFlow. They agree to within a level."""

from functools import partial

import numpy as np
from PIL import Image

from itn_tf.data.shapes import LUMA, Conform, Shape


def pillow_conformer(shape: Shape, resize: str) -> Conform:
    return partial(_conformed, shape=shape, resize=resize)


def on_white(pixels: np.ndarray) -> np.ndarray:
    """uint8 `[H, W, C]` without any alpha channel."""
    if pixels.shape[2] % 2:
        return pixels
    colours, alpha = np.split(pixels.astype(np.float32), [-1], 2)
    return np.rint(255 + alpha / 255 * (colours - 255)).astype(np.uint8)


def _conformed(pixels: np.ndarray, shape: Shape, resize: str) -> np.ndarray:
    pixels, inner = on_white(pixels), (size := np.array(shape[:2]))
    ratios = size / (given := np.array(pixels.shape[:2]))
    if resize == "crop":
        height, width = kept = np.rint(size / ratios.max()).clip(1).astype(int)
        top, left = (given - kept) // 2
        pixels = pixels[top : top + height, left : left + width]
    elif resize == "pad":
        inner = np.rint(given * ratios.min()).clip(1).astype(int)
    bands = (Image.fromarray(np.float32(band)) for band in np.moveaxis(pixels, 2, 0))
    small = np.dstack(
        [np.asarray(x.resize((*inner[::-1],), Image.Resampling.BILINEAR)) for x in bands]
    )
    margins = [(spare // 2, spare - spare // 2) for spare in size - inner]
    colours = np.broadcast_to(np.pad(small, [*margins, (0, 0)]), (*size, 3))
    return np.rint(colours if shape[2] == 3 else colours @ np.c_[LUMA,]).astype(np.uint8)
