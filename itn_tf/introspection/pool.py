"""What introspection remembers between steps: pseudo-negatives, and the positives' scores."""

from typing import Any

import keras
import tensorflow as tf

from itn_tf.introspection.settings import NegativeSettings
from itn_tf.runs import replicas

_SCORES_KEPT = 32


class Pool(keras.Layer):
    """A bounded ring of persistent chains. Replicas hold one ring and share its next slots."""

    def __init__(self, settings: NegativeSettings, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.settings = settings

    def build(self, input_shape: tuple[Any, ...]) -> None:
        def zeros(name: str, *shape: int, dtype: str = "float32") -> keras.Variable:
            return self.add_weight(shape, "zeros", dtype, trainable=False, name=name)

        self.images = zeros("images", self.settings.pool_size, *input_shape[1:])
        self.written = zeros("written", dtype="int64")
        # The paper's set D. It holds recent rounds only, because the critic's scale drifts.
        self.scores = zeros("scores", _SCORES_KEPT)
        self.rounds = zeros("rounds", dtype="int64")

    def slots(self) -> tf.Tensor:
        """Where this replica's next chains are kept."""
        return self._places() % self.settings.pool_size

    def _places(self) -> tf.Tensor:
        chains = self.settings.chains
        return self.written + tf.cast(replicas.index() * chains + tf.range(chains), tf.int64)

    def starts(self, noise: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """This replica's next chains; empty slots, and a random few, start from the `noise`."""
        chains, size = self.settings.chains, self.settings.pool_size
        restart = tf.random.stateless_uniform([chains], seed) < self.settings.restart_share
        fresh = (restart | (self._places() < size))[:, None, None, None]
        starts = tf.where(fresh, noise, tf.gather(self.images.value, self.slots()))
        return tf.ensure_shape(starts, [chains, *noise.shape[1:]])

    def draw(self, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """As many pseudo-negatives as there are chains, at random, and their slots."""
        filled = tf.minimum(self.written, self.settings.pool_size)
        slots = tf.random.stateless_uniform([self.settings.chains], seed, 0, filled, tf.int64)
        return tf.gather(self.images.value, slots), slots

    def targets(self, latest: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """A stop score for each chain, from the normal fitted to D and the `latest` mean score."""
        known = tf.concat([[latest], self.scores.value[: self.rounds.value]], 0)
        mean, variance = tf.nn.moments(known, [0])
        return tf.random.stateless_normal([self.settings.chains], seed, mean, tf.sqrt(variance))

    def record(self, negatives: tf.Tensor, mean_score: tf.Tensor, happened: tf.Tensor) -> None:
        """Stores all replicas' `negatives` and positives' `mean_score` if a round `happened`."""
        negatives, mean_score = replicas.joined(negatives), replicas.total(mean_score)
        added = tf.where(happened, tf.shape(negatives, tf.int64)[0], 0)
        # Where a round makes more than the ring holds, the last ones stay.
        rows = tf.range(added)[-self.settings.pool_size :]
        slots = (self.written + rows) % self.settings.pool_size
        self.images.value.scatter_update(tf.IndexedSlices(tf.gather(negatives, rows), slots))
        self.written.assign_add(added)
        newest_first = tf.concat([[mean_score], self.scores[:-1]], 0)
        self.scores.assign(tf.where(happened, newest_first, self.scores))
        self.rounds.assign_add(tf.cast(happened, tf.int64))

    def samples(self) -> tf.Tensor:
        """The pseudo-negatives made so far, in [-1, 1]."""
        return self.images[: self.written.numpy()]
