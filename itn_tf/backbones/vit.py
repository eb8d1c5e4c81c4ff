"""A vision transformer that takes DINOv2's weights (Oquab et al.), as `transformers` names them.

Between the blocks, the tokens of all pictures are the rows of one matrix, so that each dense layer
is one product with its bias and activation fused in.
"""

from itertools import count, takewhile
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor, layers

from itn_tf.backbones.backbone import Backbone, Pooling
from itn_tf.backbones.hub import Weights, colours
from itn_tf.backbones.normalization import standardised
from itn_tf.data.shapes import Shape

_PATCH, _HEAD_WIDTH, _EPSILON = 14, 64, 1e-6
_SMALL = 384, 12  # The width and depth of one from random weights.


@keras.saving.register_keras_serializable("itn_tf")
class VisionTransformer(Backbone):
    def readouts(self) -> dict[str, KerasTensor]:
        """Each tap gives its class token, and the means of all its patches and of the middle ones.

        The taps are every other block of the second half. `tokens` are the last one's patches.
        """
        grid, parts, maps = self.get_layer("patches").output.shape[1:3], [], dict[str, Any]()
        blocks = [layer.output for layer in self.layers if layer.name.endswith("_out")]
        for tap in reversed(blocks[len(blocks) // 2 - 1 :][::-2]):
            first, patches = Untokenize(grid, standardise=True)(tap)
            parts += [first, Pooling()(patches)]
            maps[f"map{len(maps)}"] = patches
        embeddings = layers.Concatenate()(parts)
        return {"features": self.output, "embeddings": embeddings, "tokens": patches} | maps

    def products(self) -> int:
        return self.count_params() * self.get_layer("tokens").positions.shape[0]


def dinov2(image_shape: Shape, weights: Weights | None = None) -> Backbone:
    """Its features are the class token. It takes the weights that it uses out of `weights`."""
    width, depth = _SMALL
    if weights:
        width = weights["embeddings.cls_token"].shape[2]
        depth = len([*takewhile(lambda i: f"encoder.layer.{i}.norm1.bias" in weights, count())])
    start = {"kernel_initializer": "zeros" if weights else "truncated_normal"}
    images, grid = keras.Input(image_shape), (image_shape[0] // _PATCH, image_shape[1] // _PATCH)
    x = layers.Conv2D(width, _PATCH, _PATCH, name="patches", **start)(colours(weights)(images))
    x = Tokenize(name="tokens")(x)
    for name in (f"block{i}" for i in range(depth)):
        y = layers.LayerNormalization(epsilon=_EPSILON, name=f"{name}_norm1")(x)
        y = layers.Dense(3 * width, name=f"{name}_qkv", **start)(y)
        y = Attention(1 + grid[0] * grid[1], name=f"{name}_attention")(y)
        x = layers.Add(name=f"{name}_add")([x, layers.Dense(width, name=f"{name}_mix", **start)(y)])
        y = layers.LayerNormalization(epsilon=_EPSILON, name=f"{name}_norm2")(x)
        y = layers.Dense(4 * width, gelu, name=f"{name}_fc1", **start)(y)
        x = layers.Add(name=f"{name}_out")([x, layers.Dense(width, name=f"{name}_fc2", **start)(y)])
    first = Untokenize(grid, name="class_token")(x)[0]
    features = layers.LayerNormalization(epsilon=_EPSILON, name="features")(first)
    backbone = VisionTransformer(images, features, name="dinov2")
    for name, values in _converted(weights, depth, grid).items() if weights else ():
        backbone.get_layer(name).set_weights(values)
    return backbone


@keras.saving.register_keras_serializable("itn_tf")
def gelu(x: tf.Tensor) -> tf.Tensor:
    """In bfloat16, oneDNN fuses this form into the product before it, but not Keras's."""
    return 0.5 * x * (1 + tf.math.erf(x * 0.5**0.5))


@keras.saving.register_keras_serializable("itn_tf")
class Tokenize(keras.Layer):
    """`[N, h, w, D]` patches as `[N·T, D]` tokens: a class token first, and positions added."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        _, height, width, size = input_shape
        self.positions = self.add_weight((1 + height * width, size), "truncated_normal")

    def call(self, patches: tf.Tensor) -> tf.Tensor:
        tokens, size = self.positions.shape
        rows = tf.pad(tf.reshape(patches, [-1, tokens - 1, size]), [[0, 0], [1, 0], [0, 0]])
        return tf.reshape(rows + self.positions, [-1, size])


@keras.saving.register_keras_serializable("itn_tf")
class Untokenize(keras.Layer):
    """`[N·T, D]` tokens as `[N, D]` class tokens and `[N, h, w, D]` patches."""

    def __init__(self, grid: tuple[int, int], standardise: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.grid, self.standardise = tuple(grid), standardise

    def call(self, tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        (height, width), size = self.grid, tokens.shape[1]
        if self.standardise:
            tokens = standardised(tokens, _EPSILON)
        tokens = tf.reshape(tokens, [-1, 1 + height * width, size])
        return tokens[:, 0], tf.reshape(tokens[:, 1:], [-1, height, width, size])


@keras.saving.register_keras_serializable("itn_tf")
class Attention(keras.Layer):
    """softmax(Q·Kᵀ)·V in each head, from `[N·T, 3·D]`. The queries carry the factor 1/√d."""

    def __init__(self, tokens: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tokens = tokens

    def call(self, qkv: tf.Tensor) -> tf.Tensor:
        width = qkv.shape[1] // 3
        heads = tf.reshape(qkv, [-1, self.tokens, 3 * width // _HEAD_WIDTH, _HEAD_WIDTH])
        queries, keys, values = tf.split(tf.transpose(heads, [0, 2, 1, 3]), 3, 1)
        mixed = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True)) @ values
        return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, width])


def _converted(weights: Weights, depth: int, grid: tuple[int, int]) -> dict[str, list[np.ndarray]]:
    """Each layer's weights, with the attention's factor and the layer scales multiplied in."""

    def pair(name: str, factor: Any = 1.0) -> list[np.ndarray]:
        return [factor * weights.pop(f"{name}.weight").T, factor * weights.pop(f"{name}.bias")]

    del weights["embeddings.mask_token"]
    kernel, bias = pair("embeddings.patch_embeddings.projection")
    first, table = np.split(weights.pop("embeddings.position_embeddings")[0], [1])
    side = round(len(table) ** 0.5)
    rows, columns = (_bicubic(side, wanted) for wanted in grid)
    table = np.tensordot(columns, np.tensordot(rows, table.reshape(side, side, -1), 1), (1, 1))
    first = first + weights.pop("embeddings.cls_token")[0]
    found = {"patches": [kernel.swapaxes(0, 1), bias], "features": pair("layernorm")}
    found["tokens"] = [np.vstack([first, *table.swapaxes(0, 1)])]
    for ours, theirs in ((f"block{i}", f"encoder.layer.{i}") for i in range(depth)):
        factors = {"query": _HEAD_WIDTH**-0.5, "key": 1.0, "value": 1.0}
        qkv = [pair(f"{theirs}.attention.attention.{k}", v) for k, v in factors.items()]
        scales = [weights.pop(f"{theirs}.layer_scale{n}.lambda1") for n in (1, 2)]
        found |= {
            f"{ours}_norm1": pair(f"{theirs}.norm1"),
            f"{ours}_qkv": [np.concatenate(part, -1) for part in zip(*qkv, strict=True)],
            f"{ours}_mix": pair(f"{theirs}.attention.output.dense", scales[0]),
            f"{ours}_norm2": pair(f"{theirs}.norm2"),
            f"{ours}_fc1": pair(f"{theirs}.mlp.fc1"),
            f"{ours}_fc2": pair(f"{theirs}.mlp.fc2", scales[1]),
        }
    return found


def _bicubic(given: int, wanted: int) -> np.ndarray:
    """`[wanted, given]` shares of PyTorch's bicubic resize, with a = −0.75. TensorFlow has −0.5."""
    places = (np.arange(wanted) + 0.5) * given / wanted - 0.5
    taps = np.floor(places)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - places[:, None])
    shares = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    return np.einsum("wt,wtg->wg", shares, np.eye(given)[taps.clip(0, given - 1).astype(int)])
