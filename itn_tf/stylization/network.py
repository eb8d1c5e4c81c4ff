"""The style network of Dumoulin et al., and its conditional instance normalisation."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from itn_tf.backbones.normalization import normalised
from itn_tf.data.pixels import as_rgb, centred, to_pixels

# From a layer's number and its convolution's output, to that normalised, scaled and shifted.
Normalise = Callable[[int, tf.Tensor], tf.Tensor]
# Reflection needs two pixels at a quarter of the size.
SMALLEST_SIDE = 8


class Stage(NamedTuple):
    """A convolution, and what comes before and after it.

    It may compute a `block` of pixels at once, as the channels of one. That fills the processor's
    vectors where there are few channels, and after an enlargement it saves five products in nine.
    """

    size: int
    inputs: int
    outputs: int
    stride: int = 1
    enlargement: int = 1
    block: int = 1
    role: str = "plain"  # or: opens or closes a residual block, or gives the output

    @property
    def kernel_shape(self) -> tuple[int, ...]:
        return self.size, self.size, self.inputs, self.outputs

    def output_side(self, side: Any) -> Any:
        return -(-side * self.enlargement // self.stride)

    def convolve(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """Enlarges `[N, H, W, C]`, pads it by reflection and convolves it."""
        height = tf.shape(x)[1]
        rows = self.sources(0, self.output_side(height), height)
        return self.convolve_rows(x, rows, self.output_side(height), kernel)

    def convolve_rows(
        self, x: tf.Tensor, rows: tf.Tensor, height: tf.Tensor | int, kernel: tf.Tensor
    ) -> tf.Tensor:
        """`height` rows of the output, whose `sources` are these `rows` of `x`."""
        count, given_height, given_width = tf.unstack(tf.shape(x)[:3])
        width, spread = self.output_side(given_width), self._spread()
        starts = (tf.range(count)[:, None] * given_height + rows) * given_width
        pixels = starts[..., None] + self.sources(0, width, given_width)
        padded = tf.gather(tf.reshape(x, [-1, self.inputs]), pixels)
        if self.block == 1:
            return tf.nn.conv2d(padded, kernel, self.stride, "VALID")
        blocked = tf.einsum("akt,blu,klio->tuiabo", spread, spread, kernel)
        blocked = tf.reshape(blocked, [*blocked.shape[:3], -1])
        y = tf.nn.conv2d(padded, blocked, self.block * self.stride // self.enlargement, "VALID")
        first = self.enlargement - 1
        return tf.nn.depth_to_space(y, self.block)[:, first : first + height, first : first + width]

    def sources(self, first: int, count: tf.Tensor | int, side: tf.Tensor | int) -> tf.Tensor:
        """The rows or columns of the input that `count` outputs from the `first` are made of.

        With an enlargement, `first` must be a multiple of it.
        """
        enlargement, blocks = self.enlargement, -(-(count + self.enlargement - 1) // self.block)
        length = (blocks - 1) * self.block * self.stride // enlargement + self._spread().shape[2]
        start = (first * self.stride - self.size // 2 - enlargement + 1) // enlargement
        places, last = (start + tf.range(length)) * enlargement, side * enlargement - 1
        # The outermost pixel of an enlarged picture has a twin, which is all that is reflected.
        places = tf.clip_by_value(places, 0, last) if enlargement > 1 else tf.abs(places)
        return tf.maximum(0, last - tf.abs(last - places)) // enlargement

    def _spread(self) -> np.ndarray:
        """`[block, size, taps]`: which input each weight meets, for each output of a block."""
        taps = np.add.outer(np.arange(self.block) * self.stride, np.arange(self.size))
        taps //= self.enlargement
        return np.eye(taps.max() + 1, dtype=np.float32)[taps]

    def activate(self, x: tf.Tensor, block_input: tf.Tensor | None) -> tf.Tensor:
        if self.role == "closes":
            return x + block_input
        # 2·sigmoid(x) − 1, since images are in [-1, 1].
        return tf.tanh(x / 2) if self.role == "output" else tf.nn.relu(x)


def stages(width: int) -> list[Stage]:
    inner = 4 * width
    return [
        Stage(9, 3, width),
        Stage(3, width, 2 * width, stride=2),
        Stage(3, 2 * width, inner, stride=2),
        *[Stage(3, inner, inner, role="opens"), Stage(3, inner, inner, role="closes")] * 5,
        Stage(3, inner, 2 * width, enlargement=2, block=2),
        Stage(3, 2 * width, width, enlargement=2, block=2),
        Stage(9, width, 3, block=4, role="output"),
    ]


def levelled(x: tf.Tensor, corner: tf.Tensor) -> tf.Tensor:
    """A convolution's input less its picture's first pixel, which normalisation undoes.

    Pixels round differently by their place. On a blank picture that would be magnified into noise.
    """
    return x - tf.stop_gradient(corner)


def conditional_norm(inputs: tf.Tensor, table: tf.Tensor, mixtures: tf.Tensor) -> tf.Tensor:
    """Normalises `[N, H, W, C]`, with each image's γ and β a mixture of the styles'.

    Args:
        table: `[J, 2, C]`, γ above β.
        mixtures: `[N, J]`.
    """
    affine = tf.unstack(tf.tensordot(mixtures, table, 1)[:, :, None, None], 2, axis=1)
    return normalised(inputs, tf.nn.moments(inputs, [1, 2], keepdims=True), affine)


def grained(images: tf.Tensor, grain: float, seed: Any = (0, 0)) -> tf.Tensor:
    """Pixels `[N, H, W, 3]` as uint8, with soft noise from which strokes grow on flat ground."""
    count, height, width = tf.unstack(tf.shape(images)[:3], 3)
    pixels = tf.cast(images, tf.float32)
    for side, own in zip((2, 8), tf.unstack(tf.random.split(seed, 2)), strict=True):
        cells = tf.random.stateless_normal([count, height // side + 1, width // side + 1, 3], own)
        pixels += grain * tf.image.resize(cells, [height, width])
    return tf.saturate_cast(tf.round(pixels), tf.uint8)


def neutral(channels: int) -> np.ndarray:
    """The γ and β that only normalise."""
    return np.stack([np.ones(channels), np.zeros(channels)]).astype(np.float32)


def stylise(images: tf.Tensor, kernels: Sequence[tf.Tensor], normalise: Normalise) -> tf.Tensor:
    """`[N, H, W, 3]` images in [-1, 1], with sides of `SMALLEST_SIDE` or more."""
    x, block_input = images, None
    for number, stage in enumerate(stages(kernels[0].shape[3])):
        block_input = x if stage.role == "opens" else block_input
        x = stage.convolve(levelled(x, x[:, :1, :1]), kernels[number])
        x = stage.activate(normalise(number, x), block_input)
    return x[:, : tf.shape(images)[1], : tf.shape(images)[2]]


def stylise_whole(
    picture: tf.Tensor, kernels: Sequence[tf.Tensor], affines: Sequence[tf.Tensor]
) -> tf.Tensor:
    """From uint8 `[H, W, C]` to uint8 `[H, W, 3]`, with `[2, C]` γ and β for each layer."""

    def normalise(number: int, x: tf.Tensor) -> tf.Tensor:
        # A batch of one has its instance's statistics, and this kernel is the fastest.
        return tf.compat.v1.nn.fused_batch_norm(x, *tf.unstack(affines[number], 2), epsilon=1e-5)[0]

    images = as_rgb(large_enough(picture)[None])
    pastiche = stylise(centred(images), kernels, normalise)[0]
    return to_pixels(pastiche[: tf.shape(picture)[0], : tf.shape(picture)[1]])


def large_enough(image: tf.Tensor) -> tf.Tensor:
    """`[H, W, C]`, with its last row and column repeated up to `SMALLEST_SIDE`."""

    def extended() -> tf.Tensor:
        rows, columns = (
            tf.minimum(tf.range(tf.maximum(side, SMALLEST_SIDE)), side - 1)
            for side in tf.unstack(tf.shape(image)[:2])
        )
        return tf.gather(tf.gather(image, rows), columns, axis=1)

    return tf.cond(tf.reduce_min(tf.shape(image)[:2]) < SMALLEST_SIDE, extended, lambda: image)
