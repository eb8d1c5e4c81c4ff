"""The style network of Dumoulin et al., with its normalisation left to the caller."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

# From a layer's number and its convolution's output, to that normalised, scaled and shifted.
Normalise = Callable[[int, tf.Tensor], tf.Tensor]
# Reflection needs two pixels at a quarter of the size.
SMALLEST_SIDE = 8


class Stage(NamedTuple):
    """A convolution, and what comes before and after it."""

    size: int
    inputs: int
    outputs: int
    stride: int = 1
    enlargement: int = 1
    role: str = "plain"  # or: opens or closes a residual block, or gives the output

    @property
    def kernel_shape(self) -> tuple[int, ...]:
        return self.size, self.size, self.inputs, self.outputs

    def convolve(self, x: tf.Tensor, kernel: tf.Tensor, pad_rows: bool = True) -> tf.Tensor:
        """Without `pad_rows`, `x`'s rows are already enlarged and padded."""
        if self.enlargement > 1:
            factors = [self.enlargement if pad_rows else 1, self.enlargement]
            x = tf.image.resize(x, tf.shape(x)[1:3] * factors, "nearest")
        margin = self.size // 2
        x = tf.pad(x, [[0, 0], [margin * pad_rows] * 2, [margin] * 2, [0, 0]], "REFLECT")
        return tf.nn.conv2d(x, kernel, self.stride, "VALID")

    def activate(self, normalised: tf.Tensor, block_input: tf.Tensor | None) -> tf.Tensor:
        if self.role == "closes":
            return normalised + block_input
        # 2·sigmoid(x) − 1, since images are in [-1, 1].
        return tf.tanh(normalised / 2) if self.role == "output" else tf.nn.relu(normalised)


def stages(width: int) -> list[Stage]:
    inner = 4 * width
    return [
        Stage(9, 3, width),
        Stage(3, width, 2 * width, stride=2),
        Stage(3, 2 * width, inner, stride=2),
        *[Stage(3, inner, inner, role="opens"), Stage(3, inner, inner, role="closes")] * 5,
        Stage(3, inner, 2 * width, enlargement=2),
        Stage(3, 2 * width, width, enlargement=2),
        Stage(9, width, 3, role="output"),
    ]


def stylise(images: tf.Tensor, kernels: Sequence[tf.Tensor], normalise: Normalise) -> tf.Tensor:
    """`[N, H, W, 3]` images in [-1, 1], with sides of `SMALLEST_SIDE` or more."""
    x, block_input = images, None
    for number, stage in enumerate(stages(kernels[0].shape[3])):
        block_input = x if stage.role == "opens" else block_input
        x = stage.activate(normalise(number, stage.convolve(x, kernels[number])), block_input)
    return x[:, : tf.shape(images)[1], : tf.shape(images)[2]]


def large_enough(image: tf.Tensor) -> tf.Tensor:
    """`[H, W, C]`, with its last row and column repeated up to `SMALLEST_SIDE`."""
    for axis in range(2):
        side = tf.shape(image)[axis]
        places = tf.minimum(tf.range(tf.maximum(side, SMALLEST_SIDE)), side - 1)
        image = tf.gather(image, places, axis=axis)
    return image
