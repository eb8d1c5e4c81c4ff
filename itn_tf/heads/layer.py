"""Heads in a graph."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from itn_tf.heads.familiarity import FamiliarMeans, familiarity, familiarity_scores
from itn_tf.heads.linear import Head, Linear
from itn_tf.heads.logistic import Logistic
from itn_tf.heads.patch import Patch
from itn_tf.heads.plda import PLDA
from itn_tf.heads.whitened_means import WhitenedMeans

# Stored models hold these names.
HEADS: dict[str, type[Head]] = {
    "familiar_means": FamiliarMeans,
    "linear": Linear,
    "logistic": Logistic,
    "patch": Patch,
    "plda": PLDA,
    "whitened_means": WhitenedMeans,
}


class Member(NamedTuple):
    """A head, the factor on its logits, and which of a `Joined` backbone's members it reads."""

    head: Head
    scale: Any
    sources: Sequence[int] = ()

    def reads(self) -> list[str]:
        return [f"{number}.{self.head.reads}" for number in self.sources] or [self.head.reads]


@keras.saving.register_keras_serializable("itn_tf")
class Heads(keras.Layer):
    """From a backbone's readouts to logits and familiarity.

    The first member gives cosines, and a score that familiarity ranks among `reference`. The
    weighted sum of any others takes its place, for the first classes: those that have a `bias`.
    Classes that were added later share the probability with those by the cosines.

    Args:
        members: each head's name in `HEADS`, the shapes of its fields, and its sources.
    """

    def __init__(
        self, members: Sequence[Any], references: int, classes: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)

        def weight(*shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False)

        self.layout = json.dumps(members)  # As text, which Keras does not search for layers.
        self.fields = [[weight(*shape) for shape in shapes] for _, shapes, _ in members]
        self.scales, self.bias = weight(len(members)), weight(classes)
        self.reference = weight(references)
        self.built = True

    @classmethod
    def of(cls, members: Sequence[Member], reference: np.ndarray, bias: np.ndarray) -> Self:
        names = {kind: name for name, kind in HEADS.items()}
        fields = [[np.asarray(array) for array in vars(member.head).values()] for member in members]
        layout = [
            (names[type(member.head)], [array.shape for array in arrays], member.sources)
            for member, arrays in zip(members, fields, strict=True)
        ]
        layer = cls(layout, len(reference), len(bias), name="heads")
        scales = np.array([member.scale for member in members])
        layer.set_weights([*chain(*fields), scales, bias, reference])
        return layer

    def members(self, convert: Any = np.asarray) -> list[Member]:
        return [
            Member(HEADS[kind](*map(convert, self.fields[i])), convert(self.scales)[i], sources)
            for i, (kind, _, sources) in enumerate(json.loads(self.layout))
        ]

    def reads(self) -> list[str]:
        return sorted({name for member in self.members(lambda x: x) for name in member.reads()})

    def call(self, readouts: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        members, known = self.members(tf.convert_to_tensor), self.bias.shape[0]
        inputs = [tf.concat([readouts[name] for name in member.reads()], -1) for member in members]
        raw = [member.head.logits(x, keras.ops) for member, x in zip(members, inputs, strict=True)]
        first, *others = (member.scale * own for member, own in zip(members, raw, strict=True))
        logits = (sum(others) if others else first[:, :known]) + self.bias
        if first.shape[1] > known:
            share = tf.reduce_logsumexp(first[:, :known], 1, keepdims=True)
            logits = tf.concat([share + tf.nn.log_softmax(logits), first[:, known:]], 1)
        scores = familiarity_scores(members[0].head, inputs[0], raw[0], keras.ops)
        return logits, familiarity(scores, self.reference.value, keras.ops)

    def get_config(self) -> dict[str, Any]:
        sizes = {"references": self.reference.shape[0], "classes": self.bias.shape[0]}
        return super().get_config() | sizes | {"members": json.loads(self.layout)}
