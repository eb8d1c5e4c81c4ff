"""Stylises a picture of any size in bounded memory, with the statistics of the whole of it.

A large picture passes one layer at a time, in strips of rows. So there are no tiles, and no seams.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from itn_tf.backbones.normalization import normalised
from itn_tf.data.pixels import as_pixels, as_rgb, centred
from itn_tf.stylization.network import Stage, large_enough, levelled, neutral, stages, stylise_whole
from itn_tf.stylization.store import Styles

STRIP_PIXELS = 2**17
# Above this many pixels a picture passes in strips, and layers' outputs wait in float16.
MOST_WHOLE = 2**21


class _Layer(NamedTuple):
    sides: tuple[int, int]
    read: Callable[[slice], tf.Tensor]  # From rows to their activations, `[1, rows, W, C]`.


def stylise_picture(picture: np.ndarray, styles: Styles, weights: np.ndarray) -> np.ndarray:
    """From uint8 `[H, W, C]` to uint8 `[H, W, 3]`, in the blend of styles with these weights."""
    height, width, _ = picture.shape
    affines = styles.by_layer(np.tensordot(weights, styles.table, 1))
    if height * width <= MOST_WHOLE:
        inputs = tf.nest.map_structure(tf.constant, (picture, styles.kernels, affines))
        return np.asarray(_graph(styles.recipe.width)(*inputs))
    picture = large_enough(tf.constant(picture)).numpy()
    sides = len(picture), picture.shape[1]
    layer, block_input = _Layer(sides, lambda rows: centred(as_rgb(picture[None, rows]))), None
    parts = zip(stages(styles.recipe.width), styles.kernels, affines, strict=True)
    for stage, kernel, affine in parts:
        skipped, block_input = block_input, layer if stage.role == "opens" else None
        layer = _next_layer(layer, stage, kernel, affine, skipped)
    pixels = np.concatenate([as_pixels(layer.read(rows)[0]) for rows in _strips(layer.sides)])
    return pixels[:height, :width]


@cache
def _graph(width: int) -> Callable[..., tf.Tensor]:
    """`stylise_whole` for pictures of any size, and any network of this width."""
    kernels = tuple(tf.TensorSpec(stage.kernel_shape) for stage in stages(width))
    affines = [tf.TensorSpec([2, stage.outputs]) for stage in stages(width)]
    specs = tf.TensorSpec([None] * 3, tf.uint8), kernels, affines
    return tf.function(stylise_whole, specs, autograph=False).get_concrete_function()


def _strips(sides: tuple[int, int]) -> list[slice]:
    height, rows = sides[0], 4 * max(1, STRIP_PIXELS // 4 // sides[1])  # Whole blocks.
    return [slice(start, min(start + rows, height)) for start in range(0, height, rows)]


def _next_layer(
    layer: _Layer, stage: Stage, kernel: np.ndarray, affine: np.ndarray, skipped: _Layer | None
) -> _Layer:
    """It stores the convolution, and normalises that as it is read."""
    sides = stage.output_side(layer.sides[0]), stage.output_side(layer.sides[1])
    stored, statistics = _convolved(layer, stage, kernel, sides)

    def read(rows: slice) -> tf.Tensor:
        parts = [
            strip[:, max(0, rows.start - own.start) : rows.stop - own.start]
            for own, strip in stored
            if own.start < rows.stop and rows.start < own.stop
        ]
        x = normalised(tf.cast(tf.concat(parts, 1), tf.float32), statistics, affine)
        return stage.activate(x, skipped.read(rows) if skipped else None)

    return _Layer(sides, read)


def _convolved(
    layer: _Layer, stage: Stage, kernel: np.ndarray, sides: tuple[int, int]
) -> tuple[list[tuple[slice, tf.Tensor]], np.ndarray]:
    """The strips of the stage's convolution, and its `[2, C]` mean and variance."""
    (height, width), stored, parts, shares = sides, [], [], []
    corner = layer.read(slice(0, 1))[:, :, :1]
    for rows in _strips(sides):
        count = rows.stop - rows.start
        needed = stage.sources(rows.start, count, layer.sides[0]).numpy()
        given = levelled(layer.read(slice(needed.min(), needed.max() + 1)), corner)
        strip = stage.convolve_rows(given, needed - needed.min(), count, kernel)
        stored.append((rows, tf.cast(strip, tf.float16)))
        # This kernel is faster than `tf.nn.moments`. Its variance has Bessel's correction.
        _, mean, variance = tf.compat.v1.nn.fused_batch_norm(strip, *neutral(stage.outputs))
        parts.append((mean, variance * (1 - 1 / (count * width))))
        shares.append(count / height)
    means, variances = np.array(parts, float).swapaxes(0, 1)
    mean = np.dot(shares, means)
    return stored, np.array([mean, np.dot(shares, variances + (means - mean) ** 2)], np.float32)
