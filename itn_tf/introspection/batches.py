"""Checks and unpacks what Keras hands to a step."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from itn_tf.runs import replicas


class Batch(NamedTuple):
    """One replica's part of a batch, with at least one row."""

    images: tf.Tensor
    labels: tf.Tensor  # [N] class numbers
    weights: tf.Tensor  # [N]; 0 for a row that only fills an empty replica
    share: tf.Tensor  # of the whole batch


def unpack(data: Any, classes: int) -> Batch:
    """Takes `(images, labels[, weights])`; labels are `[N]`, `[N, 1]` or one-hot."""
    images, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
    if tuple(labels.shape[1:]) == (classes,):
        labels = tf.argmax(labels, 1)
    labels = tf.cast(tf.reshape(labels, [-1]), tf.int32)
    tf.debugging.Assert(
        tf.reduce_all((labels >= 0) & (labels < classes)),
        [f"Labels must be from 0 to {classes - 1}, but include", labels],
    )
    if images.dtype.is_floating:
        tf.debugging.Assert(
            tf.reduce_all(images == 0) | (tf.reduce_max(images) > 1),
            ["Pixels must be from 0 to 255, but none is above 1. Multiply 0-1 images by 255."],
        )
    weights = tf.ones(tf.shape(labels)) if weights is None else tf.reshape(weights, [-1])
    rows = tf.cast(tf.shape(labels)[0], tf.float32)
    parts = replicas.never_empty([images, labels, tf.cast(weights, tf.float32)])
    return Batch(parts[0], parts[1], parts[2], rows / replicas.total(rows))
