"""Mirroring from left to right."""

from collections.abc import Sequence

import tensorflow as tf

from itn_tf.warps.settings import WarpSettings


def chosen(amounts: tf.Tensor, share: float) -> tf.Tensor:
    """−1 for the top `share` of amounts between −1 and 1, and 1 for the rest."""
    return 1 - 2 * tf.cast(amounts > 1 - 2 * share, amounts.dtype)


class Mirror:
    """The `Family` that mirrors a share of the images. An adversary has no gradient to steer it."""

    parameters: Sequence[str] = ("mirror",)

    def __init__(self, ranges: WarpSettings) -> None:
        self.share = ranges.range("mirror_share")

    def source(
        self, amounts: tf.Tensor, x: tf.Tensor, y: tf.Tensor, size: tuple[int, int]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        return x * chosen(amounts, self.share)[:, :, None], y
