"""Heads in a graph."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from itn_tf.heads.familiarity import FamiliarMeans, familiarity, familiarity_scores
from itn_tf.heads.linear import Head, Linear, log_sum_exp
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


class Edits(NamedTuple):
    """How heads that cannot be fitted again answer, once the classes have changed."""

    kept: int  # They are this many members, after the first.
    columns: Sequence[Sequence[int]]  # For each class that they know, their own classes in it.
    scale: float  # It calibrates their sum.
    weight: float  # Of their vote, beside the members after them.
    bias: Sequence[float]  # [K]


def completed(logits: Any, columns: Sequence[Sequence[int]], others: Any, ops: Any = np) -> Any:
    """`[N, K]` from the logits of a head that knows the first classes, and `others` that know all.

    The others say how likely the known classes are together, and the head how they share that.
    """
    most, known = max(map(len, columns)), len(columns)
    table = np.array([[*own, *[own[0]] * (most - len(own))] for own in columns])
    unused = np.array([[0] * len(own) + [1e4] * (most - len(own)) for own in columns], "f")
    merged = log_sum_exp(ops.take(logits, table, 1) - unused, ops)
    share = log_sum_exp(others[:, :known], ops) - log_sum_exp(merged, ops)
    return ops.concatenate([merged + share[:, None], others[:, known:]], 1)


@keras.saving.register_keras_serializable("itn_tf")
class Heads(keras.Layer):
    """From a backbone's readouts to logits and familiarity.

    The first member gives cosines, and a score that familiarity ranks among `reference`. The
    weighted sum of any others, with the `bias`, takes its place for the classes that they know.

    Args:
        members: each head's name in `HEADS`, the shapes of its fields, and its sources.
        edits: by default, all the others are kept, and know the classes that have a bias.
    """

    def __init__(
        self,
        members: Sequence[Any],
        references: int,
        classes: int,
        edits: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)

        def weight(*shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False)

        # As text, which Keras does not search for layers.
        self.layout, self._edits = json.dumps(members), json.dumps(edits)
        self.fields = [[weight(*shape) for shape in shapes] for _, shapes, _ in members]
        self.scales, self.bias = weight(len(members)), weight(classes)
        self.reference = weight(references)
        self.built = True

    @classmethod
    def of(
        cls,
        members: Sequence[Member],
        reference: np.ndarray,
        bias: np.ndarray,
        edits: Edits | None = None,
    ) -> Self:
        names = {kind: name for name, kind in HEADS.items()}
        fields = [[np.asarray(array) for array in vars(member.head).values()] for member in members]
        layout = [
            (names[type(member.head)], [array.shape for array in arrays], member.sources)
            for member, arrays in zip(members, fields, strict=True)
        ]
        layer = cls(layout, len(reference), len(bias), edits, name="heads")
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

    @property
    def is_edited(self) -> bool:
        return bool(json.loads(self._edits))

    def edits(self) -> Edits:
        unedited = len(self.fields) - 1, [[i] for i in range(self.bias.shape[0])], 1.0, 1.0, [0.0]
        return Edits(*json.loads(self._edits) or unedited)

    def call(self, readouts: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        members, (kept, columns, scale, weight, bias) = (
            self.members(tf.convert_to_tensor),
            self.edits(),
        )
        inputs = [tf.concat([readouts[name] for name in member.reads()], -1) for member in members]
        raw = [member.head.logits(x, keras.ops) for member, x in zip(members, inputs, strict=True)]
        first, *others = (member.scale * own for member, own in zip(members, raw, strict=True))
        logits = (sum(others[:kept]) if kept else first[:, : len(columns)]) + self.bias
        if self.is_edited or first.shape[1] > len(columns):
            logits = weight * completed(scale * logits, columns, first, keras.ops) + np.array(
                bias, "f"
            )
            logits += sum(others[kept:])
        scores = familiarity_scores(members[0].head, inputs[0], raw[0], keras.ops)
        return logits, familiarity(scores, self.reference.value, keras.ops)

    def get_config(self) -> dict[str, Any]:
        sizes = {"references": self.reference.shape[0], "classes": self.bias.shape[0]}
        own = {"members": json.loads(self.layout), "edits": json.loads(self._edits)}
        return super().get_config() | sizes | own
