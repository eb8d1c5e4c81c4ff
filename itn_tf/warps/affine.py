"""Affine warps: the paper's spatial transformer."""

import math
from dataclasses import dataclass
from typing import ClassVar

import tensorflow as tf

from itn_tf.warps.sampler import sample
from itn_tf.warps.settings import WarpSettings


@dataclass(frozen=True)
class AffineWarp:
    """Zooms, shears and rotates images about their centre, then shifts them."""

    ranges: WarpSettings
    parameters: ClassVar = ("rotation", "shear", "zoom x", "zoom y", "shift x", "shift y")

    def __call__(self, images: tf.Tensor, amounts: tf.Tensor) -> tf.Tensor:
        """Warps `[N, H, W, C]` images by `[N, 6]` amounts: 0 does nothing, ±1 ends a range."""
        height, width = images.shape[1:3]
        ranges = self.ranges
        limits = [math.radians(ranges.max_rotation), ranges.max_shear]
        limits += [math.log(ranges.max_zoom)] * 2
        limits += [ranges.max_shift * width, ranges.max_shift * height]
        values = tf.unstack((amounts * limits)[:, :, None, None], axis=1)
        angle, shear, log_zoom_x, log_zoom_y, shift_x, shift_y = values

        # Each output pixel looks up its source, so the steps are undone in reverse order.
        centre_x, centre_y = (width - 1) / 2, (height - 1) / 2
        x = tf.range(width, dtype=images.dtype)[None, :] - centre_x - shift_x
        y = tf.range(height, dtype=images.dtype)[:, None] - centre_y - shift_y
        x, y = tf.cos(angle) * x + tf.sin(angle) * y, tf.cos(angle) * y - tf.sin(angle) * x
        x, y = (x - shear * y) * tf.exp(-log_zoom_x), y * tf.exp(-log_zoom_y)
        return sample(images, y + centre_y, x + centre_x)
