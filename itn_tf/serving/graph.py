"""The one numeric graph that every export format holds."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from itn_tf.backbones.folding import Folds, folded
from itn_tf.data.shapes import resize_mode
from itn_tf.heads.classifier import Classifier
from itn_tf.serving.manifest import Manifest


class Graph:
    """From uint8 `[N, H, W, C]` at the classifier's size to its `answers`, with BN folded away.

    Args:
        sureness: as a `Manifest` has it.
    """

    def __init__(self, classifier: Classifier, sureness: Sequence[float] = ()) -> None:
        self.classifier, self.folds, shape = classifier, Folds(), classifier.image_shape
        self._body = folded(classifier.untracked.body, self.folds)
        self.variables = [*self._body.variables, *classifier.head.variables]
        resize, names = resize_mode(classifier.resize, shape), classifier.class_names
        self.manifest = Manifest(shape, resize, classifier.levels, names, tuple(sureness))
        spec = tf.TensorSpec([None, *shape], tf.uint8, "images")
        self.function: Any = tf.function(self._answers, [spec], autograph=False)

    def _answers(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        return self.classifier.answers(images, self._body)
