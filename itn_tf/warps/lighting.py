"""Changes of lighting, which move no pixel."""

import math
from collections.abc import Sequence

import tensorflow as tf

from itn_tf.warps.mirror import chosen
from itn_tf.warps.settings import WarpSettings

# The two directions of a tint, warm against cool and green against magenta, at a colour range of 1.
TINTS = ((0.3, 0.0, -0.3), (-0.15, 0.3, -0.15))


class Lighting:
    """Changes contrast, brightness and colour, and turns some images into their negatives."""

    parameters: Sequence[str] = (
        "brightness",
        "contrast",
        "saturation",
        "warmth",
        "tint",
        "inversion",
    )

    def __init__(self, ranges: WarpSettings) -> None:
        self.limits = [2 * ranges.range("max_brightness"), math.log(ranges.range("max_contrast"))]
        self.limits += [ranges.range("max_colour")] * 3
        self.inversion_share = ranges.range("inversion_share")

    def __call__(self, images: tf.Tensor, amounts: tf.Tensor) -> tf.Tensor:
        """Relights `[N, H, W, C]` images in [-1, 1]."""
        values = amounts[:, :5] * self.limits
        brightness, log_contrast, saturation = tf.unstack(values[:, :3, None, None, None], axis=1)
        # Written so, XLA makes one vectorised pass; means over the last axes would be scalar loops.
        mean = tf.reduce_mean(tf.reshape(images, [tf.shape(images)[0], -1]), 1)[:, None, None, None]
        images = (images - mean) * tf.exp(log_contrast) + (mean + brightness)
        if images.shape[3] == 3:
            grey = sum(tf.split(images, 3, 3)) / 3
            tint = values[:, 3:] @ tf.constant(TINTS, images.dtype)
            images += saturation * (images - grey) + tint[:, None, None]
        images = tf.clip_by_value(images, -1, 1)
        if not self.inversion_share:
            return images
        return images * chosen(amounts[:, 5], self.inversion_share)[:, None, None, None]
