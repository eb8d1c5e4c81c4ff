"""Embeddings of pictures as they are, and under warps."""

import keras
import numpy as np
import tensorflow as tf

from itn_tf.data.batches import in_batches
from itn_tf.data.pixels import centred
from itn_tf.data.stored import Images
from itn_tf.networks.embedding import with_embedding
from itn_tf.warps.families import Warp
from itn_tf.warps.settings import WarpSettings

VIEWS = 6


class Viewer:
    """Shows pictures to a backbone. A few warps of one say more of its class than it does."""

    def __init__(self, backbone: keras.Model, ranges: WarpSettings, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        body, self._warp = with_embedding(backbone), Warp(ranges)
        self._parameters = len(self._warp.parameters)
        images = tf.TensorSpec(backbone.input_shape)
        self._embed = tf.function(lambda x: body(x, training=False)["embeddings"], [images])

    def clean(self, images: Images) -> np.ndarray:
        """`[N, E]`."""
        return in_batches(lambda batch: self._embed(centred(batch)), images)

    def warped(self, images: Images) -> np.ndarray:
        """`[N, E]`, of one random warp of each."""
        amounts = self._random.uniform(-1, 1, (len(images), self._parameters))
        warp = self._warp.for_any_batch
        return in_batches(lambda x, a: self._embed(warp(centred(x), a)), images, amounts)

    def views(self, images: Images, count: int = VIEWS) -> np.ndarray:
        """`[count, N, E]`: the pictures as they are, then under warps, if there are any."""
        count = count if self._parameters else 1
        return np.stack([self.clean(images), *(self.warped(images) for _ in range(count - 1))])
