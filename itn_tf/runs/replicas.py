"""What a step needs to give the same answer on one device or on many."""

from collections.abc import Sequence

import keras
import tensorflow as tf


def count() -> int:
    """The number of replicas."""
    return int(tf.distribute.get_strategy().num_replicas_in_sync)


def index() -> tf.Tensor:
    """This replica's number."""
    return tf.distribute.get_replica_context().replica_id_in_sync_group


def total(values: tf.Tensor) -> tf.Tensor:
    """The sum over replicas."""
    return tf.distribute.get_replica_context().all_reduce("sum", values)


def joined(values: tf.Tensor) -> tf.Tensor:
    """All replicas' rows, in their order."""
    return tf.distribute.get_replica_context().all_gather(values, 0) if count() > 1 else values


def step_seed(seed: int, step: tf.Tensor) -> tf.Tensor:
    """A stateless seed that differs for each step and replica, so there is no generator to save."""
    return tf.random.fold_in(tf.stack([seed, tf.cast(step, tf.int32)]), index())


def never_empty(batch: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Gives a replica with no rows one row of zeros, since convolutions fail on none."""
    if count() == 1:
        return list(batch)
    missing = tf.maximum(0, 1 - tf.shape(batch[0])[0])
    padded = [tf.pad(part, [[0, missing]] + [[0, 0]] * (part.shape.rank - 1)) for part in batch]
    return [tf.ensure_shape(p, [None, *q.shape[1:]]) for p, q in zip(padded, batch, strict=True)]


def average_statistics(variables: Sequence[keras.Variable], share: tf.Tensor) -> None:
    """Sets running statistics, which Keras lets drift apart, to their mean over replicas.

    Args:
        share: this replica's share of the batch.
    """
    statistics = [variable for variable in variables if variable.name.startswith("moving_")]
    if count() > 1 and statistics:
        means = total([share * variable.value for variable in statistics])
        for variable, mean in zip(statistics, means, strict=True):
            variable.assign(mean)
