"""The classifier that runs store and SavedModels serve."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

# Stored models name these layers, so they must be registered before any is loaded.
import itn_tf.networks.heads
import itn_tf.networks.normalization  # noqa: F401
from itn_tf.data.batches import in_batches
from itn_tf.data.pixels import Shape


def centred(images: tf.Tensor) -> tf.Tensor:
    """Pixels from 0–255 to the [-1, 1] that backbones take."""
    return tf.cast(images, tf.float32) / 127.5 - 1


@keras.saving.register_keras_serializable("itn_tf")
class Classifier(keras.Model):
    """From `[N, H, W, C]` pixels in 0–255 to `[N, K]` probabilities.

    Args:
        backbone: from images in [-1, 1] to `[N, D]` features.
        head: from features to `[N, K]` logits.
        class_names: the `K` names.
    """

    def __init__(
        self, backbone: keras.Layer, head: keras.Layer, class_names: Sequence[str], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.backbone = backbone
        self.head = head
        self.class_names = tuple(map(str, class_names))

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.image_shape: Shape = tuple(input_shape[1:])
        features = self.backbone(keras.Input(self.image_shape))
        if len(features.shape) != 2:
            raise ValueError(
                f"The backbone must give [N, D] features, but gives {features.shape}. "
                "End it with Flatten or GlobalAveragePooling2D."
            )
        self.feature_size = features.shape[1]
        self.head(features)

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(self.head(self.backbone(centred(images), training=False)))

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        """`[N, K]` for any number of images."""
        return in_batches(self._compiled, images)

    @cached_property
    def _compiled(self) -> Callable[[np.ndarray], tf.Tensor]:
        return tf.function(self.call, autograph=False, reduce_retracing=True)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "backbone": keras.saving.serialize_keras_object(self.backbone),
            "head": keras.saving.serialize_keras_object(self.head),
            "class_names": list(self.class_names),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        parts = {k: keras.saving.deserialize_keras_object(config[k]) for k in ("backbone", "head")}
        return cls(**config | parts)
