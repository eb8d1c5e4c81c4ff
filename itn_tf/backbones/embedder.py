"""Puts any number of pictures through a backbone."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from itn_tf.backbones.backbone import Backbone
from itn_tf.data.batches import in_batches
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import centred
from itn_tf.data.stored import Images
from itn_tf.warps.families import Warp
from itn_tf.warps.policy import WarpPolicy

Readouts = dict[str, np.ndarray]  # `Backbone.readouts`, with a row for each picture.


class Embedder:
    """It traces one graph for the backbone's own weights, and one that takes others."""

    def __init__(
        self, backbone: Backbone, names: Sequence[str] = ("features", "embeddings")
    ) -> None:
        self.backbone, body = backbone, backbone.body(names)

        @tf.function(autograph=False)
        def graph(images: tf.Tensor, affine: tf.Tensor | None, kernels: Any) -> Any:
            with keras.StatelessScope(backbone.state(affine, kernels)):
                return body(images, training=False)

        self._graph = graph

    def __call__(
        self,
        images: Images,
        affine: np.ndarray | None = None,
        kernels: Sequence[np.ndarray] = (),
        warp: tuple[Warp, np.ndarray] | None = None,
    ) -> Readouts:
        """Under any other `affine` and `kernels`, and any warp with its amounts for each image."""
        weights = keras.tree.map_structure(
            lambda x: x if x is None else tf.constant(x, tf.float32), (affine, list(kernels))
        )
        graph = self._graph.get_concrete_function(
            tf.TensorSpec(self.backbone.input_shape), *weights
        )
        if warp:
            moved = warp[0].for_any_batch
            return in_batches(lambda x, a: graph(moved(centred(x), a), *weights), images, warp[1])
        return in_batches(lambda x: graph(centred(x), *weights), images)

    def views(self, pictures: Labelled, policy: WarpPolicy, count: int, seed: int) -> np.ndarray:
        """`[count, N, E]` embeddings: of the pictures as they are, then under any random warps."""
        random, count = np.random.default_rng(seed), count if policy.warp.parameters else 1
        warps = [(policy.warp, policy.draw(pictures.labels, random)) for _ in range(count - 1)]
        return np.stack([self(pictures.images, warp=own)["embeddings"] for own in (None, *warps)])
