"""Stylises a picture of any size in bounded memory, with the statistics of the whole of it.

A large picture passes one layer at a time, in strips of rows. So there are no tiles, and no seams.
"""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import tensorflow as tf

from itn_tf.data.pixels import as_pixels, as_rgb, centred
from itn_tf.networks.normalization import instance_statistics, normalised
from itn_tf.stylization.network import Stage, large_enough, stages, stylise_whole
from itn_tf.stylization.store import Styles

STRIP_PIXELS = 2**17
# Above this many pixels a picture passes in strips, and layers' outputs wait in float16.
MOST_WHOLE = 2**21


def stylise_picture(picture: np.ndarray, styles: Styles, weights: np.ndarray) -> np.ndarray:
    """From uint8 `[H, W, C]` to uint8 `[H, W, 3]`, in the blend of styles with these weights."""
    height, width, _ = picture.shape
    affines = styles.by_layer(np.tensordot(weights, styles.table, 1))
    if height * width <= MOST_WHOLE:
        inputs = tf.nest.map_structure(tf.constant, (picture, styles.kernels, affines))
        return np.asarray(_graph(styles.recipe.width)(*inputs))
    picture = large_enough(tf.constant(picture)).numpy()
    x = np.empty((*picture.shape[:2], 3), np.float16)
    for rows in _strips(x):
        x[rows] = centred(as_rgb(picture[None, rows])[0])
    block_input = None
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


@cache
def _graph(width: int) -> Callable[..., tf.Tensor]:
    """`stylise_whole` for pictures of any size, and any network of this width."""
    kernels = tuple(tf.TensorSpec(stage.kernel_shape) for stage in stages(width))
    affines = [tf.TensorSpec([2, stage.outputs]) for stage in stages(width)]
    specs = tf.TensorSpec([None] * 3, tf.uint8), kernels, affines
    return tf.function(stylise_whole, specs, autograph=False).get_concrete_function()


def _strips(x: np.ndarray) -> Iterator[slice]:
    rows = 4 * max(1, STRIP_PIXELS // 4 // x.shape[1])  # Whole blocks.
    return (slice(start, min(start + rows, len(x))) for start in range(0, len(x), rows))


def _convolved(x: np.ndarray, stage: Stage, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stage's convolution of `[H, W, C]`, and its `[2, C']` mean and variance."""
    y, parts = np.empty((*map(stage.output_side, x.shape[:2]), stage.outputs), x.dtype), []
    for rows in _strips(y):
        needed = stage.sources(rows.start, rows.stop - rows.start, len(x)).numpy()
        top, bottom = needed.min(), needed.max() + 1
        given = tf.cast(x[None, top:bottom], tf.float32)
        strip = stage.convolve_rows(given, needed - top, rows.stop - rows.start, kernel)
        y[rows] = tf.cast(strip[0], y.dtype)
        parts.append(np.reshape(instance_statistics(strip), (2, -1)))
    means, variances = np.array(parts, float).swapaxes(0, 1)
    shares = np.array([rows.stop - rows.start for rows in _strips(y)]) / len(y)
    mean = shares @ means
    return y, np.array([mean, shares @ (variances + (means - mean) ** 2)], np.float32)
