"""Reads the classifier and the statistics of a run at format version 1."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from itn_tf.backbones.backbone import Backbone
from itn_tf.files import read_arrays
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.layer import Heads, Member
from itn_tf.heads.linear import Linear
from itn_tf.heads.plda import PLDA
from itn_tf.heads.statistics import ROW, ClassStatistics
from itn_tf.heads.whitened_means import WhitenedMeans

STATISTICS = "knowledge.npz"


class _Stored(keras.Model):
    """Takes the weights of a stored `Classifier`."""

    def __init__(self, name: str, trainable: bool, dtype: Any, **parts: Any) -> None:
        super().__init__(name=name)
        for key, part in keras.saving.deserialize_keras_object(parts).items():
            setattr(self, key, part)
        self.built = True

    def build_from_config(self, config: Any) -> None:
        pass


class Prototypes(keras.Layer):
    """Its weights are stored under the class's name."""

    def __init__(self, size: int, classes: int, references: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for shape in [(size,), (size, size), (size, classes), (), (references,)]:
            self.add_weight(shape, "zeros", trainable=False)
        self.built = True


class _WithSquares(keras.Layer):
    def call(self, inputs: Any) -> Any:
        return keras.ops.concatenate([inputs, inputs**2], 1)


def load_classifier(path: Path) -> Classifier:
    kinds = {"Classifier": _Stored, "Prototypes": Prototypes, "WithSquares": _WithSquares}
    with keras.saving.custom_object_scope({f"itn_tf>{name}": kind for name, kind in kinds.items()}):
        old = keras.saving.load_model(path, compile=False)
    centre, whitening, directions, scale, reference = old.prototypes.get_weights()
    ones = np.ones_like(centre)
    cosines = WhitenedMeans(centre, ones, whitening, np.append(ones, 0), whitening @ directions)
    heads = [Member(cosines, scale)]
    if old.head:
        weights = old.head.get_weights()
        first, last = np.vstack(weights[:2]), np.vstack(weights[-2:])
        # A PLDA head did not keep its prior, so it cannot be given more classes.
        head = Linear(last) if old.reads == "features" else PLDA(first, ones[:0], last)
        heads.append(Member(head, 1))
    layer = Heads.of(heads, reference, np.zeros(len(old.class_names)))
    classifier = Classifier(Backbone.of(old.backbone), layer, old.class_names, old.resize)
    classifier.build(old.backbone.input_shape)
    return classifier


def load_statistics(path: Path) -> ClassStatistics:
    """Each class's sum becomes one heavy row, and the scatter a background class that has it."""
    old = read_arrays(path)
    sums, counts = old["sums"], old["counts"]
    parts, labels = old["probe_parts"], old["probe_labels"]
    joined = parts.any(1)  # A held-out picture that is part of its class's sum, by its views' mean.
    np.subtract.at(sums, labels, parts)
    np.subtract.at(counts, labels, joined)
    variances, axes = np.linalg.eigh(old["scatter"] / max(1, old["freedom"]))
    spread = axes.T * np.sqrt(len(axes) * variances.clip(0))[:, None]
    groups, weight = np.arange(len(labels)) + 1, old["freedom"] / 4 / len(axes)
    statistics = ClassStatistics(tuple(map(str, range(len(counts)))), learned=old["marks"])
    for embeddings, *columns in [
        (sums / counts.clip(1)[:, None], range(len(counts)), 0, counts, False),
        (old["centre"] + np.vstack([spread, -spread]), -1, 0, weight, False),
        (parts[joined], labels[joined], groups[joined], 1, False),
        (old["probes"], labels, groups, 0, True),
    ]:
        rows = np.zeros(len(embeddings), ROW)
        rows["label"], rows["group"], rows["weight"], rows["is_query"] = columns
        statistics = statistics.with_rows(embeddings, rows)
    return replace(
        statistics,
        borrowed=old["borrowed"],
        ranges=str(old["ranges"]),
        banks=(*old["banks"].tolist(),),
    )
