"""From a decoded picture to a network's input. Training and the served graph share this code."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from itn_tf.data.batches import in_batches
from itn_tf.data.settings import MAX_SIDE

Shape = tuple[int, int, int]
# From the `(H, W, C)` of a source's pictures to the shape that all of them are given.
ShapeRule = Callable[[Sequence[Sequence[int]]], Shape]

_LARGEST_KEPT = 96
_SHRUNK_SIDE = 64


def conform(images: tf.Tensor, shape: Shape) -> tf.Tensor:
    """uint8 `[N, H, W, C]` in grey or RGB, with or without alpha, as uint8 `[N, *shape]`.

    Transparency shows white, colour becomes luma for a grey network, and sides are stretched.
    """
    height, width, channels = shape
    given = tf.shape(images)[3]
    tf.debugging.Assert((given >= 1) & (given <= 4), ["Images need 1 to 4 channels, not", given])
    images = tf.cond(given % 2 == 0, lambda: _on_white(images), lambda: images)
    pixels = tf.cond(
        tf.reduce_all(tf.shape(images)[1:3] == [height, width]),
        lambda: tf.cast(images, tf.float32),
        lambda: tf.image.resize(images, [height, width], antialias=True),
    )
    pixels = tf.broadcast_to(pixels, [tf.shape(images)[0], height, width, 3])
    if channels == 1:
        pixels = tf.reduce_sum(pixels * [0.299, 0.587, 0.114], 3, keepdims=True)
    return tf.ensure_shape(tf.saturate_cast(tf.round(pixels), tf.uint8), [None, *shape])


def conform_array(images: np.ndarray, shape: Shape) -> np.ndarray:
    """`conform` for any number of images in memory."""
    if images.shape[1:] == shape:
        return images
    return in_batches(lambda batch: conform(batch, shape), images)


def choose_shape(shapes: Sequence[Sequence[int]], size: tuple[int, int] | None) -> Shape:
    """The input shape for pictures of these `(H, W, C)`: colour if any is, and of the given `size`.

    With no `size`, it is their median; above 96×96 pixels, that shrinks to the area of 64×64.
    """
    table = np.array(shapes)
    if size is None:
        sides = np.median(table[:, :2], 0)
        if sides.prod() > _LARGEST_KEPT**2:
            sides *= _SHRUNK_SIDE / np.sqrt(sides.prod())
        size = tuple(np.clip(sides.round(), 1, MAX_SIDE))
    return int(size[0]), int(size[1]), 3 if table[:, 2].max() >= 3 else 1


def _on_white(images: tf.Tensor) -> tf.Tensor:
    pixels = tf.cast(images, tf.float32)
    opacity = pixels[..., -1:] / 255
    return tf.cast(tf.round(255 + opacity * (pixels[..., :-1] - 255)), tf.uint8)
