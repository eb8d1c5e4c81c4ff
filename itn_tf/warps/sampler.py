"""Bilinear resampling, differentiable in the images and in the points."""

from typing import Any

import tensorflow as tf


def sample(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """The images' values at fractional pixel positions. Beyond its edge, an image continues it.

    Args:
        images: `[N, H, W, C]`.
        rows: `[N, H', W']`; the centre of the first pixel is 0.
        columns: the same.

    Returns:
        `[N, H', W', C]`.
    """
    (count, height, width), channels = tf.unstack(tf.shape(images)[:3]), images.shape[3]
    top, bottom, down = _neighbours(rows, height)
    left, right, across = _neighbours(columns, width)
    pixels = tf.reshape(images, [-1, channels])
    down, across = _for_channels(down, channels), _for_channels(across, channels)
    first_row = tf.range(count)[:, None, None] * height

    def along(row: tf.Tensor) -> tf.Tensor:
        start = (first_row + row) * width
        before, after = tf.gather(pixels, start + left), tf.gather(pixels, start + right)
        return before + across * (after - before)

    upper = along(top)
    return upper + down * (along(bottom) - upper)


def _neighbours(position: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    position = tf.clip_by_value(position, 0, tf.cast(size - 1, position.dtype))
    # A NaN position must give a NaN pixel, not an index out of range.
    before = tf.clip_by_value(tf.cast(position, tf.int32), 0, size - 1)
    fraction = position - tf.cast(before, position.dtype)
    return before, tf.minimum(before + 1, size - 1), fraction


def _for_channels(values: tf.Tensor, channels: int) -> tf.Tensor:
    """Repeats along a new last axis. The gradient adds slices, as XLA is slow to sum so few."""

    @tf.custom_gradient
    def repeated(values: tf.Tensor) -> tuple[tf.Tensor, Any]:
        shape = tf.concat([tf.shape(values), [channels]], 0)
        return tf.broadcast_to(values[..., None], shape), lambda g: sum(tf.unstack(g, channels, -1))

    return repeated(values)
