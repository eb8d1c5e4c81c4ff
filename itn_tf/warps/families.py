"""Families of warps, and their composition into one resampling."""

from collections.abc import Callable, Sequence
from typing import Protocol

import tensorflow as tf

from itn_tf.errors import UserError
from itn_tf.warps.affine import Affine
from itn_tf.warps.cpab import CPAB
from itn_tf.warps.sampler import sample
from itn_tf.warps.settings import WARP_NAMES, WarpSettings


class Family(Protocol):
    """Warps that a few numbers choose among."""

    parameters: Sequence[str]

    def source(
        self, amounts: tf.Tensor, x: tf.Tensor, y: tf.Tensor, size: tuple[int, int]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Where each output point takes its colour from. It must be differentiable in `amounts`.

        Args:
            amounts: `[N, len(parameters)]`; 0 does nothing, and ±1 ends a parameter's range.
            x: `[N, H, W]`, in pixels to the right of the image's centre.
            y: the same, downwards.
            size: `(H, W)`.
        """


_FAMILIES: dict[str, Callable[[WarpSettings], Family]] = {"affine": Affine, "cpab": CPAB}


def register_warp(name: str, family: Callable[[WarpSettings], Family]) -> None:
    """Makes `name` a choice of `warp`, in this process. `family` is called with the settings."""
    if name in ("affine", "cpab") or not name.isidentifier():
        raise UserError(f"A warp family cannot be named {name!r}. Give a new, plain name.")
    _FAMILIES[name] = family
    WARP_NAMES[name] = None


class Warp:
    """The families that the settings name, applied in their order."""

    def __init__(self, settings: WarpSettings) -> None:
        self.families = [_FAMILIES[name](settings) for name in settings.warp]
        self.parameters = [name for family in self.families for name in family.parameters]

    def __call__(self, images: tf.Tensor, amounts: tf.Tensor) -> tf.Tensor:
        """Warps `[N, H, W, C]` images by `[N, len(parameters)]` amounts."""
        height, width = images.shape[1:3]
        centre_x, centre_y = (width - 1) / 2, (height - 1) / 2
        shape = tf.shape(images)[:3]
        x = tf.broadcast_to(tf.range(width, dtype=images.dtype) - centre_x, shape)
        y = tf.broadcast_to(tf.range(height, dtype=images.dtype)[:, None] - centre_y, shape)
        parts = tf.split(amounts, [len(family.parameters) for family in self.families], 1)
        # Each output pixel looks up its source, so the last warp is undone first.
        for family, own in reversed(list(zip(self.families, parts, strict=True))):
            x, y = family.source(own, x, y, (height, width))
        return tf.ensure_shape(sample(images, y + centre_y, x + centre_x), images.shape)
