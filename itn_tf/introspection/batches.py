"""Checks and unpacks what Keras hands to a step."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from itn_tf.data.pixels import checked_levels, requiring
from itn_tf.runs import replicas

_EXAMPLES = 2000


class Batch(NamedTuple):
    """One replica's part of a batch, with at least one row."""

    images: tf.Tensor
    targets: tf.Tensor  # [N, K], one-hot or soft
    weights: tf.Tensor  # [N]; 0 for a row that only fills an empty replica
    share: tf.Tensor  # of the whole batch

    @property
    def labels(self) -> tf.Tensor:
        return tf.argmax(self.targets, 1, tf.int32)

    def first(self, share: float) -> "Batch":
        """That share of the rows, rounded up."""
        count = -(-tf.shape(self.images)[0] * round(100 * share) // 100)
        return Batch(self.images[:count], self.targets[:count], self.weights[:count], self.share)


def unpack(data: Any, classes: int) -> Batch:
    """Takes `(images, labels[, weights])`; labels are `[N]`, `[N, 1]` or `[N, K]`."""
    images, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
    targets = _targets(labels, classes)
    weights = tf.ones(tf.shape(targets)[:1]) if weights is None else tf.reshape(weights, [-1])
    rows = tf.cast(tf.shape(targets)[0], tf.float32)
    parts = replicas.never_empty([checked_levels(images), targets, tf.cast(weights, tf.float32)])
    return Batch(parts[0], parts[1], parts[2], rows / replicas.total(rows))


def first_examples(x: Any, y: Any, classes: int, held: float) -> tuple[Any, np.ndarray, np.ndarray]:
    """Of what `fit` was given: `x` to go on with, and training images and their class numbers.

    Args:
        held: the share at the end of arrays that `fit` validates on.
    """
    if y is not None:
        end = int(len(y) * (1 - held))
        return x, np.asarray(x[:end]), np.argmax(_targets(np.asarray(y[:end]), classes), 1)
    batches, count = [], 0
    for batch in x:
        batches.append(batch)
        count += len(batch[1])
        if count >= _EXAMPLES:
            break
    if isinstance(x, Iterator):  # Keras takes a generator, but no other iterator.
        x = (batch for batch in itertools.chain(batches, x))
    images, labels = (np.concatenate([batch[i] for batch in batches]) for i in range(2))
    return x, images, np.argmax(_targets(labels, classes), 1)


def _targets(labels: tf.Tensor, classes: int) -> tf.Tensor:
    if tuple(labels.shape[1:]) == (classes,):
        return tf.cast(labels, tf.float32)
    labels = tf.cast(tf.reshape(labels, [-1]), tf.int32)
    is_known = tf.reduce_all((labels >= 0) & (labels < classes))
    with requiring(is_known, f"Labels must be from 0 to {classes - 1}, but include", labels):
        return tf.one_hot(labels, classes)
