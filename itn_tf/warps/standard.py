"""Standard augmentation, the paper's "w/ DA": whole-pixel shifts and mirroring."""

import tensorflow as tf


def shift_and_flip(images: tf.Tensor, shift: int, flip: bool, seed: tf.Tensor) -> tf.Tensor:
    """Moves `[N, H, W, C]` images by up to `shift` pixels and, with `flip`, mirrors half."""
    if not (shift or flip):
        return images
    height, width = images.shape[1:3]
    draws = tf.random.stateless_uniform([3, tf.shape(images)[0], 1], seed)
    down, across = tf.unstack(tf.cast(draws[:2] * (2 * shift + 1), tf.int32) - shift)
    rows = tf.clip_by_value(tf.range(height) + down, 0, height - 1)
    columns = tf.clip_by_value(tf.range(width) + across, 0, width - 1)
    if flip:
        columns = tf.where(draws[2] < 0.5, width - 1 - columns, columns)
    moved = tf.gather(tf.gather(images, rows, axis=1, batch_dims=1), columns, axis=2, batch_dims=1)
    return tf.ensure_shape(moved, images.shape)
