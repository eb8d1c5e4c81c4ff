"""Heads in a graph."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from itn_tf.heads.familiarity import familiarity
from itn_tf.heads.linear import Head, Linear
from itn_tf.heads.plda import PLDA
from itn_tf.heads.whitened_means import WhitenedMeans

# Stored models hold these names.
HEADS: dict[str, type[Head]] = {"linear": Linear, "plda": PLDA, "whitened_means": WhitenedMeans}

Scaled = tuple[Head, float]  # A head, and the factor that calibrates its logits.


@keras.saving.register_keras_serializable("itn_tf")
class Heads(keras.Layer):
    """From a backbone's readouts to a weighted sum of some heads' logits, and to familiarity.

    The first head's logits are cosines. Familiarity ranks them among the scores of `reference`.

    Args:
        members: each head's name in `HEADS`, and the shapes of its fields.
    """

    def __init__(self, members: Sequence[Any], references: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        def weight(shape: Sequence[int]) -> keras.Variable:
            return self.add_weight(tuple(shape), "zeros", trainable=False)

        self.kinds = [kind for kind, _ in members]
        self.fields = [list(map(weight, shapes)) for _, shapes in members]
        self.scales, self.reference = weight([len(members)]), weight([references])
        self.reads = sorted({HEADS[kind].reads for kind in self.kinds})
        self.built = True

    @classmethod
    def of(cls, heads: Sequence[Scaled], reference: np.ndarray) -> Self:
        names = {kind: name for name, kind in HEADS.items()}
        members = [(names[type(h)], [np.shape(a) for a in vars(h).values()]) for h, _ in heads]
        layer = cls(members, len(reference), name="heads")
        arrays = [np.asarray(array) for head, _ in heads for array in vars(head).values()]
        layer.set_weights([*arrays, np.array([scale for _, scale in heads]), reference])
        return layer

    def members(self, convert: Any = np.asarray) -> list[Scaled]:
        pairs = zip(self.kinds, self.fields, strict=True)
        heads = [HEADS[kind](*map(convert, fields)) for kind, fields in pairs]
        return [(head, convert(self.scales)[i]) for i, head in enumerate(heads)]

    def call(self, readouts: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        members = self.members(tf.convert_to_tensor)
        each = [head.logits(readouts[head.reads], keras.ops) for head, _ in members]
        logits = sum(scale * own for own, (_, scale) in zip(each, members, strict=True))
        return logits, familiarity(each[0], self.reference.value, keras.ops)

    def get_config(self) -> dict[str, Any]:
        shapes = [[list(variable.shape) for variable in fields] for fields in self.fields]
        own = {"members": [*zip(self.kinds, shapes, strict=True)]}
        return super().get_config() | own | {"references": self.reference.shape[0]}
