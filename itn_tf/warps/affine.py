"""Affine warps: the paper's spatial transformer."""

import math
from collections.abc import Sequence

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
        values = tf.unstack((amounts * limits)[:, :, None, None], axis=1)
        angle, shear, log_zoom_x, log_zoom_y, shift_x, shift_y = values
        x, y = x - shift_x, y - shift_y
        x, y = tf.cos(angle) * x + tf.sin(angle) * y, tf.cos(angle) * y - tf.sin(angle) * x
        return (x - shear * y) * tf.exp(-log_zoom_x), y * tf.exp(-log_zoom_y)
