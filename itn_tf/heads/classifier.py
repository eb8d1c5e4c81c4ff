"""The classifier that runs store and exporters serve."""

from collections.abc import Callable, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.catalog import register_layers
from itn_tf.backbones.normalization import with_fast_norms
from itn_tf.data.batches import in_batches
from itn_tf.data.levels import FULL_RANGE, Levels
from itn_tf.data.pixels import centred, checked_levels
from itn_tf.data.shapes import Shape
from itn_tf.data.stored import Images
from itn_tf.heads.calibration import calibrate
from itn_tf.heads.familiarity import fit_familiarity
from itn_tf.heads.layer import Edits, Heads, Member
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.heads.whitened_means import USUAL_SCALE

register_layers()


@keras.saving.register_keras_serializable("itn_tf")
class Classifier(keras.Model):
    """From `[N, H, W, C]` pixels in 0–255 to `[N, K]` probabilities.

    Args:
        backbone: from images in [-1, 1] to `[N, D]` features.
        head: `Heads`, on a `Backbone`; or any layer from features to logits.
        class_names: the `K` names.
        resize: how a picture of another size is to be fitted.
        levels: the values of a 16-bit picture that become 0 and 255.
    """

    def __init__(
        self,
        backbone: Any,
        head: Any,
        class_names: Sequence[str],
        resize: str = "auto",
        levels: Levels = FULL_RANGE,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.backbone, self.head = backbone, head
        self.class_names, self.resize = tuple(map(str, class_names)), resize
        self.levels = (int(levels[0]), int(levels[1]))
        # Keras must not see a second model of the same layers, or it would store that too.
        body = backbone.body(head.reads()) if isinstance(head, Heads) else backbone
        self.untracked = SimpleNamespace(body=body)

    @classmethod
    def of(
        cls,
        backbone: Backbone,
        statistics: ClassStatistics,
        resize: str,
        heads: Sequence[Member] = (),
        class_names: Sequence[str] = (),
        bias: np.ndarray | None = None,
        scale: float | None = None,
        edits: Edits | None = None,
    ) -> Self:
        """It answers by any calibrated `heads`, and otherwise by the statistics' whitened means.

        Args:
            scale: of those means, in the place of the one that calibrates them.
        """
        head, reference = fit_familiarity(statistics)
        names, labels = class_names or statistics.class_names, statistics.queries.rows["label"]
        means = Member(head, scale or calibrate(statistics.held_out_cosines, labels, USUAL_SCALE))
        bias = np.zeros(len(names)) if bias is None else bias
        classifier = cls(backbone, Heads.of([means, *heads], reference, bias, edits), names, resize)
        classifier.build(backbone.input_shape)
        return classifier

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.image_shape: Shape = tuple(input_shape[1:])
        if not isinstance(self.head, Heads):
            features = self.backbone(keras.Input(self.image_shape))
            if len(features.shape) != 2:
                raise ValueError(
                    f"The backbone must give [N, D] features, but gives {features.shape}. "
                    "End it with Flatten or GlobalAveragePooling2D."
                )
            self.feature_size = features.shape[1]
            self.head(features)

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return self.answers(checked_levels(images))["probabilities"]

    def logits(self, images: tf.Tensor) -> tf.Tensor:
        """Of a head on features, for images in [-1, 1], under fixed BN statistics."""
        return self.head(self.backbone(images, training=False))

    def answers(self, images: tf.Tensor, body: keras.Layer | None = None) -> dict[str, tf.Tensor]:
        """`probabilities` and, from `Heads`, `familiarity`. `body` replaces `untracked.body`."""
        found = self.head((body or self.untracked.body)(centred(images), training=False))
        if not isinstance(self.head, Heads):
            return {"probabilities": tf.nn.softmax(found)}
        return {"probabilities": tf.nn.softmax(found[0]), "familiarity": found[1]}

    def probabilities(self, images: Images) -> np.ndarray:
        """`[N, K]` for any number of images."""
        return in_batches(self._graph, images, in_pairs=True)

    @cached_property
    def _graph(self) -> Callable[[np.ndarray], tf.Tensor]:
        body = with_fast_norms(self.untracked.body) if isinstance(self.head, Heads) else None
        spec = tf.TensorSpec([None, *self.image_shape], "uint8")
        return tf.function(lambda x: self.answers(x, body)["probabilities"], [spec], False)

    def get_config(self) -> dict[str, Any]:
        own = {"backbone": self.backbone, "head": self.head, "class_names": list(self.class_names)}
        return super().get_config() | keras.saving.serialize_keras_object(
            own | {"resize": self.resize, "levels": list(self.levels)}
        )

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))
