"""The classifier that runs store and SavedModels serve."""

from collections.abc import Callable, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

# Stored models name these layers, so they must be registered before any is loaded.
import itn_tf.networks.heads
import itn_tf.networks.normalization
import itn_tf.networks.swish  # noqa: F401
from itn_tf.data.batches import in_batches
from itn_tf.data.pixels import Shape, centred
from itn_tf.data.stored import Images
from itn_tf.networks.embedding import with_embedding
from itn_tf.networks.prototypes import Prototypes

_LAYERS = ("backbone", "head", "prototypes")


@keras.saving.register_keras_serializable("itn_tf")
class Classifier(keras.Model):
    """From `[N, H, W, C]` pixels in 0–255 to `[N, K]` probabilities.

    Args:
        backbone: from images in [-1, 1] to `[N, D]` features.
        head: to `[N, K]` logits; with `None`, the prototypes give them.
        class_names: the `K` names.
        prototypes: they give familiarity. They need a backbone that `with_embedding` takes.
        reads: the head's input, `features` or `embeddings`.
        resize: how a picture of another size is to be fitted.
    """

    def __init__(
        self,
        backbone: keras.Layer,
        head: keras.Layer | None,
        class_names: Sequence[str],
        prototypes: Prototypes | None = None,
        reads: str = "features",
        resize: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.backbone, self.prototypes = backbone, prototypes
        self.head: Any = head
        self.class_names = tuple(map(str, class_names))
        self.reads, self.resize = reads, resize
        # Keras must not see a second model of the same layers, or it would store that too.
        self.untracked = SimpleNamespace(body=with_embedding(backbone) if prototypes else backbone)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.image_shape: Shape = tuple(input_shape[1:])
        outputs = self._named(self.untracked.body(keras.Input(self.image_shape)))
        if len(outputs["features"].shape) != 2:
            raise ValueError(
                f"The backbone must give [N, D] features, but gives {outputs['features'].shape}. "
                "End it with Flatten or GlobalAveragePooling2D."
            )
        self.feature_size = outputs["features"].shape[1]
        if self.head:
            self.head(outputs[self.reads])

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return self.answers(images)["probabilities"]

    def answers(self, images: tf.Tensor, body: keras.Layer | None = None) -> dict[str, tf.Tensor]:
        """`probabilities` and, with prototypes, `familiarity`. `body` replaces `untracked.body`."""
        outputs = self._named((body or self.untracked.body)(centred(images), training=False))
        found = {}
        if self.prototypes:
            logits, found["familiarity"] = self.prototypes(outputs["embeddings"])
        if self.head:
            logits = self.head(outputs[self.reads])
        return found | {"probabilities": tf.nn.softmax(logits)}

    def _named(self, outputs: Any) -> dict[str, tf.Tensor]:
        return dict(outputs) if self.prototypes else {"features": outputs}

    def probabilities(self, images: Images) -> np.ndarray:
        """`[N, K]` for any number of images."""
        return in_batches(self._compiled, images)

    @cached_property
    def _compiled(self) -> Callable[[np.ndarray], tf.Tensor]:
        return tf.function(self.call, autograph=False, reduce_retracing=True)

    def get_config(self) -> dict[str, Any]:
        config = {k: keras.saving.serialize_keras_object(getattr(self, k)) for k in _LAYERS}
        config |= {"class_names": list(self.class_names), "reads": self.reads}
        return super().get_config() | config | {"resize": self.resize}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(
            **config | {k: keras.saving.deserialize_keras_object(config[k]) for k in _LAYERS}
        )
