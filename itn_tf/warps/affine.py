"""Affine warps: the paper's spatial transformer."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from itn_tf.warps.settings import WarpSettings


class Affine:
    """The `Family` that zooms, shears and rotates images about their centre, then shifts them."""

    parameters: Sequence[str] = ("rotation", "shear", "zoom x", "zoom y", "shift x", "shift y")

    def __init__(self, ranges: WarpSettings) -> None:
        self.limits = [math.radians(ranges.range("max_rotation")), ranges.range("max_shear")]
        self.limits += [math.log(ranges.range("max_zoom"))] * 2
        self.shift = ranges.range("max_shift")

    def source(
        self, amounts: tf.Tensor, x: tf.Tensor, y: tf.Tensor, size: tuple[int, int]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        limits = [*self.limits, self.shift * size[1], self.shift * size[0]]
        angle, shear, zoom_x, zoom_y, shift_x, shift_y = tf.unstack(amounts * limits, axis=1)
        cos, sin = tf.cos(angle), tf.sin(angle)
        across, down = tf.exp(-zoom_x), tf.exp(-zoom_y)
        first = across * (cos + shear * sin), across * (sin - shear * cos)
        rows = first, (-down * sin, down * cos)
        matrices = tf.stack([tf.stack([a, b, -a * shift_x - b * shift_y], 1) for a, b in rows], 1)
        return tuple(_mapped(matrices, x, y))


@tf.custom_gradient
def _mapped(matrices: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tuple[list[tf.Tensor], Any]:
    """`[N, 2, 3]` matrices times (x, y, 1). Their gradient is one product, not six slow sums."""
    (a, b, c), (d, e, f) = (
        tf.unstack(row, axis=1) for row in tf.unstack(matrices[..., None, None], axis=1)
    )

    def gradients(u: tf.Tensor, v: tf.Tensor) -> tuple[tf.Tensor, ...]:
        upstream, points = (
            tf.stack([tf.reshape(part, [tf.shape(x)[0], -1]) for part in parts], 1)
            for parts in ((u, v), (x, y, tf.ones_like(x)))
        )
        return tf.matmul(upstream, points, transpose_b=True), a * u + d * v, b * u + e * v

    return [a * x + b * y + c, d * x + e * y + f], gradients
