"""Puts any number of pictures through a backbone."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.normalization import with_fast_norms
from itn_tf.backbones.tokens import condensed
from itn_tf.data.batches import in_batches
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import centred
from itn_tf.data.stored import Images
from itn_tf.warps.families import Warp
from itn_tf.warps.policy import WarpPolicy

Readouts = dict[str, np.ndarray]  # `Backbone.readouts`, with a row for each picture.
_VIEWS_WITH_TOKENS = 3  # They take far more room than embeddings.


class Embedder:
    """It traces one graph for the backbone's own weights, and one that takes others.

    Args:
        condenses: whether tokens come `condensed`.
    """

    def __init__(
        self,
        backbone: Backbone,
        names: Sequence[str] = ("features", "embeddings"),
        condenses: bool = True,
    ) -> None:
        self.backbone, body = backbone, backbone.body(names)
        fast = with_fast_norms(body)
        self._condensed = [name for name in names if condenses and name.endswith("tokens")]

        @tf.function(autograph=False)
        def graph(images: tf.Tensor, affine: tf.Tensor | None, kernels: Any) -> Any:
            with keras.StatelessScope(backbone.state(affine, kernels)):
                # The fused form gives wrong results where γ and β are parts of one tensor.
                return (fast if affine is None else body)(images, training=False)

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

        def read(batch: np.ndarray, *amounts: np.ndarray) -> Readouts:
            x = warp[0].for_any_batch(centred(batch), *amounts) if warp else centred(batch)
            found = {name: own.numpy() for name, own in graph(x, *weights).items()}
            return found | {name: condensed(found[name]) for name in self._condensed}

        return in_batches(read, images, *(warp or ())[1:], in_pairs=True)

    def views(
        self, pictures: Labelled, policy: WarpPolicy, count: int, seed: int | Sequence[int]
    ) -> Readouts:
        """Each is `[count, N, ...]`: of the pictures as they are, then under any random warps.

        Tokens are of the first few views only.
        """
        random, count = np.random.default_rng(seed), count if policy.warp.parameters else 1
        warps = [(policy.warp, policy.draw(pictures.labels, random)) for _ in range(count - 1)]
        each = [self(pictures.images, warp=own) for own in (None, *warps)]
        most = dict.fromkeys(self._condensed, _VIEWS_WITH_TOKENS)
        return {name: np.stack([own[name] for own in each[: most.get(name)]]) for name in each[0]}
