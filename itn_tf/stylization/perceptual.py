"""The perceptual loss, on VGG-16."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
import tensorflow as tf
from safetensors import safe_open

from itn_tf.backbones.hub import IMAGENET_DEVIATION, IMAGENET_MEAN, find_weights
from itn_tf.data.pixels import centred
from itn_tf.data.shapes import LUMA
from itn_tf.files import reading
from itn_tf.runs.precision import uses_bfloat16
from itn_tf.stylization.winograd import FixedConvolution

# PyTorch's numbers for the convolutions of each block. Styles are read at the end of each.
_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21))
_CONTENT_BLOCK = 3
_WINOGRAD_CHANNELS = 128  # With fewer, its copying costs what it saves.
# For the colours themselves, then each block. Strokes and shapes are in the last two.
STYLE_SHARES = (0.02, 0.13, 0.2, 0.3, 0.35)
# Below this correlation of brightness with the photograph's, the scene counts as being lost.
_LEAST_LIKENESS, _LIKENESS_WEIGHT = 0.75, 5.0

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


def correlation(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """`[N]`, of two `[N, H, W, C]` about each channel's mean."""
    one, other = (x - tf.reduce_mean(x, [1, 2], keepdims=True) for x in (one, other))
    both, own, theirs = (tf.reduce_mean(x, [1, 2, 3]) for x in (one * other, one**2, other**2))
    return both * tf.math.rsqrt((own + 1e-5) * (theirs + 1e-5))


def likeness(pastiches: tf.Tensor, photographs: tf.Tensor) -> tf.Tensor:
    """`[N]`: how the brightness of their pixels correlates."""
    return correlation(brightness(pastiches), brightness(photographs))


def brightness(images: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(images * LUMA, -1, keepdims=True)


class Perception:
    """VGG-16 up to conv4_3, from a hub name or a file.

    Args:
        bfloat16: whether it will run under `bfloat16_convolutions`.
    """

    def __init__(self, weights: str, bfloat16: bool = False) -> None:
        is_float32_cpu = not (uses_bfloat16(bfloat16) or tf.config.get_visible_devices("GPU"))

        def convolution(kernel: np.ndarray) -> Callable[[tf.Tensor], tf.Tensor]:
            if is_float32_cpu and kernel.shape[2] >= _WINOGRAD_CHANNELS:
                return FixedConvolution(kernel)
            return partial(tf.nn.conv2d, filters=tf.constant(kernel), strides=1, padding="SAME")

        path = find_weights(weights)
        with reading(path, "Give VGG-16's weights as safetensors."), safe_open(path, "np") as file:
            self._layers = {
                number: (
                    convolution(file.get_tensor(f"features.{number}.weight").transpose(2, 3, 1, 0)),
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
            for convolve, bias in map(self._layers.__getitem__, block):
                x = tf.nn.relu(tf.nn.bias_add(convolve(x), bias))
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

    def content(self, photographs: tf.Tensor) -> tf.Tensor:
        return self.features(photographs, _CONTENT_BLOCK)[-1]

    def loss(
        self,
        pastiches: tf.Tensor,
        photographs: tf.Tensor,
        content: tf.Tensor,
        grams: Grams,
        style_weight: float,
    ) -> dict[str, tf.Tensor]:
        """`[N]` each of `loss`, and of the figures that it is made of.

        The scene is judged by correlations, so a dark or faint painting does not work against it.

        Args:
            content: the photographs' `content`.
        """
        found = self.features(pastiches)
        lost = 1 - correlation(found[_CONTENT_BLOCK], content)
        errors = [relative_error(gram(x), wanted) for x, wanted in zip(found, grams, strict=True)]
        # Under the root, a painting that is hard to match does not drown the others' gradients.
        style = tf.tensordot(STYLE_SHARES, tf.sqrt(tf.stack(errors) + 1e-4), 1)
        alike = likeness(pastiches, photographs)
        penalty = _LIKENESS_WEIGHT * tf.nn.relu(_LEAST_LIKENESS - alike) ** 2
        parts = {"content": lost, "style": style, "deep_style": tf.reduce_mean(errors[-2:], 0)}
        return {"loss": lost + penalty + style_weight * style, "likeness": alike} | parts


def _tiles(painting: np.ndarray, side: int) -> np.ndarray:
    """Evenly spaced squares that cover the painting."""
    starts = (
        np.linspace(0, max(0, n - side), -(-n // side), dtype=int) for n in painting.shape[:2]
    )
    return np.stack([painting[y : y + side, x : x + side] for y, x in product(*starts)])
