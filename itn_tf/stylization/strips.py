"""Stylises a picture of any size in bounded memory, with the statistics of the whole of it.

The picture passes one layer at a time, in strips of rows. So there are no tiles, and no seams.
"""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from itn_tf.data.pixels import as_pixels, conform_array
from itn_tf.networks.classifier import centred
from itn_tf.networks.normalization import instance_statistics, normalised
from itn_tf.stylization.network import Stage, large_enough, stages
from itn_tf.stylization.store import Styles

STRIP_PIXELS = 2**17
# Above this many pixels, layers' outputs wait in float16.
_MOST_EXACT = 2**22


def stylise_picture(picture: np.ndarray, styles: Styles, weights: np.ndarray) -> np.ndarray:
    """From uint8 `[H, W, C]` to uint8 `[H, W, 3]`, in the blend of styles with these weights."""
    height, width, _ = picture.shape
    kind = np.float32 if height * width <= _MOST_EXACT else np.float16
    picture = large_enough(picture).numpy()
    x = np.empty((*picture.shape[:2], 3), kind)
    for rows in _strips(x):
        x[rows] = centred(conform_array(picture[None, rows], x[rows].shape)[0])
    block_input = None
    affines = styles.by_layer(np.tensordot(weights, styles.table, 1))
    for stage, kernel, affine in zip(
        stages(styles.recipe.width), styles.kernels, affines, strict=True
    ):
        block_input = x if stage.role == "opens" else block_input
        x, statistics = _convolved(x, stage, kernel)
        for rows in _strips(x):
            earlier = None if block_input is None else tf.cast(block_input[rows], tf.float32)
            x[rows] = stage.activate(
                normalised(tf.cast(x[rows], tf.float32), *statistics, *affine), earlier
            )
        block_input = None if stage.role == "closes" else block_input
    pixels = np.concatenate([as_pixels(tf.cast(x[rows], tf.float32)) for rows in _strips(x)])
    return pixels[:height, :width]


def _strips(x: np.ndarray) -> Iterator[slice]:
    rows = max(1, STRIP_PIXELS // x.shape[1])
    return (slice(start, min(start + rows, len(x))) for start in range(0, len(x), rows))


def _convolved(x: np.ndarray, stage: Stage, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stage's convolution of `[H, W, C]`, and its `[2, C']` mean and variance."""
    sides = [-(-side * stage.enlargement // stage.stride) for side in x.shape[:2]]
    y, parts = np.empty((*sides, stage.outputs), x.dtype), []
    sources = np.pad(np.arange(len(x)).repeat(stage.enlargement), stage.size // 2, "reflect")
    for rows in _strips(y):
        needed = sources[rows.start * stage.stride : (rows.stop - 1) * stage.stride + stage.size]
        strip = stage.convolve(tf.cast(x[None, needed], tf.float32), kernel, pad_rows=False)
        y[rows] = tf.cast(strip[0], y.dtype)
        parts.append(np.reshape(instance_statistics(strip), (2, -1)))
    means, variances = np.array(parts, float).swapaxes(0, 1)
    shares = np.array([rows.stop - rows.start for rows in _strips(y)]) / len(y)
    mean = shares @ means
    return y, np.array([mean, shares @ (variances + (means - mean) ** 2)], np.float32)
