"""The perceptual loss, on VGG-16."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import tensorflow as tf
from safetensors import safe_open

from itn_tf.backbones.hub import IMAGENET_DEVIATION, IMAGENET_MEAN, find_weights
from itn_tf.data.pixels import centred
from itn_tf.files import reading

# PyTorch's numbers for the convolutions of each block. Styles are read at the end of each.
_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21))
_CONTENT_BLOCK = 3
# For the colours themselves, then each block. A crop has few positions at conv4_3, so that Gram
# matrix is mostly noise, which a blur would mute.
STYLE_SHARES = (0.2, 0.28, 0.28, 0.22, 0.02)

Grams = Sequence[tf.Tensor]


def gram(features: tf.Tensor) -> tf.Tensor:
    """`[N, C, C]`: the mean over positions of the products of channels."""
    flat = tf.reshape(features, [tf.shape(features)[0], -1, features.shape[3]])
    return tf.matmul(flat, flat, transpose_a=True) / tf.cast(tf.shape(flat)[1], flat.dtype)


def relative_error(found: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
    """`[N]` ‖found − wanted‖²/‖wanted‖², so that no painting or layer outweighs another."""
    axes = list(range(1, found.shape.rank))
    error = tf.reduce_sum(tf.math.squared_difference(found, wanted), axes)
    return error / (tf.reduce_sum(tf.square(wanted), axes) + 1e-6)


class Perception:
    """VGG-16 up to conv4_3, from a hub name or a file."""

    def __init__(self, weights: str) -> None:
        path = find_weights(weights)
        with reading(path, "Give VGG-16's weights as safetensors."), safe_open(path, "np") as file:
            self._layers = {
                number: (
                    tf.constant(file.get_tensor(f"features.{number}.weight").transpose(2, 3, 1, 0)),
                    tf.constant(file.get_tensor(f"features.{number}.bias")),
                )
                for block in _BLOCKS
                for number in block
            }

    def features(self, images: tf.Tensor, blocks: int = len(_BLOCKS)) -> list[tf.Tensor]:
        """Of images in [-1, 1]: colours beside a constant, then conv1_2, 2_2, 3_3 and 4_3."""
        x = ((images + 1) / 2 - IMAGENET_MEAN) / IMAGENET_DEVIATION
        found = [tf.pad(x, [[0, 0]] * 3 + [[0, 1]], constant_values=1)]
        for number, block in enumerate(_BLOCKS[:blocks]):
            x = tf.nn.max_pool2d(x, 2, 2, "SAME") if number else x
            for kernel, bias in map(self._layers.__getitem__, block):
                x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias))
            found.append(x)
        return found

    def grams(self, paintings: Sequence[np.ndarray], crop: int) -> list[tf.Tensor]:
        """For each block, `[J, C, C]` of uint8 paintings of any sizes.

        A painting is seen in crops, as the pastiches are, so that both meet the same borders.
        """
        each = [self._mean_grams(_tiles(painting, crop)) for painting in paintings]
        return [tf.stack(block) for block in zip(*each, strict=True)]

    def _mean_grams(self, tiles: np.ndarray) -> list[tf.Tensor]:
        return [tf.reduce_mean(gram(x), 0) for x in self.features(centred(tiles))]

    def loss(
        self, pastiches: tf.Tensor, photographs: tf.Tensor, grams: Grams, style_weight: float
    ) -> dict[str, tf.Tensor]:
        """`[N]` each of `loss`, and of the `content` and `style` losses that it is made of."""
        found = self.features(pastiches)
        shown = self.features(photographs, _CONTENT_BLOCK)[-1]
        gaps = tf.math.squared_difference(found[_CONTENT_BLOCK], shown)
        content = tf.reduce_mean(gaps, [1, 2, 3]) / (tf.reduce_mean(tf.square(shown)) + 1e-6)
        errors = [relative_error(gram(x), wanted) for x, wanted in zip(found, grams, strict=True)]
        style = tf.tensordot(STYLE_SHARES, tf.stack(errors), 1)
        return {"loss": content + style_weight * style, "content": content, "style": style}


def _tiles(painting: np.ndarray, side: int) -> np.ndarray:
    """Evenly spaced squares that cover the painting."""
    starts = (
        np.linspace(0, max(0, n - side), -(-n // side), dtype=int) for n in painting.shape[:2]
    )
    return np.stack([painting[y : y + side, x : x + side] for y, x in product(*starts)])
