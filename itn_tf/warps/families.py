"""Families of warps, and their composition into one resampling."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from itn_tf.data.batches import in_batches
from itn_tf.data.pixels import centred, to_pixels
from itn_tf.data.stored import Images
from itn_tf.errors import UserError
from itn_tf.warps.affine import Affine
from itn_tf.warps.cpab import CPAB
from itn_tf.warps.lighting import Lighting
from itn_tf.warps.mirror import Mirror
from itn_tf.warps.sampler import sample
from itn_tf.warps.settings import EXTENTS, WARP_NAMES, WarpSettings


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


_FAMILIES: dict[str, Callable[[WarpSettings], Family]] = {
    "affine": Affine,
    "cpab": CPAB,
    "mirror": Mirror,
}
_BUILT_IN = tuple(WARP_NAMES)
# Pixels. A smaller batch would not repay its compilation.
_FEWEST_COMPILED = 2**16


def register_warp(name: str, family: Callable[[WarpSettings], Family]) -> None:
    """Makes `name` a choice of `warp`, in this process. `family` is called with the settings."""
    if name in _BUILT_IN or not name.isidentifier():
        raise UserError(f"A warp family cannot be named {name!r}. Give a new, plain name.")
    _FAMILIES[name] = family
    WARP_NAMES[name] = None


class Warp:
    """The families that the settings name, applied in their order, with lighting last."""

    def __init__(self, settings: WarpSettings) -> None:
        active = {EXTENTS[n].family for n, v in settings.ranges().items() if v != EXTENTS[n].rest}
        self.parameters: list[str] = []
        # A family whose ranges change nothing keeps its parameters, but costs no time.
        self._moves: list[tuple[Family, slice]] = []
        for name in settings.warp:
            if name in _FAMILIES:
                family, first = _FAMILIES[name](settings), len(self.parameters)
                self.parameters += family.parameters
                if name in active or name not in _BUILT_IN:
                    self._moves.append((family, slice(first, len(self.parameters))))
        self._lighting = Lighting(settings) if "lighting" in active else None
        self.parameters += Lighting.parameters if "lighting" in settings.warp else ()
        # XLA halves the time of these many small operations. A user's family may not compile.
        jit = set(settings.warp) <= set(_BUILT_IN)
        self._forwards, self._backwards = (
            tf.function(f, jit_compile=jit, autograph=False)
            for f in (self.__call__, self._gradient)
        )

    def compiled(self, images: tf.Tensor, amounts: tf.Tensor) -> tf.Tensor:
        """The warp, compiled for each shape, and differentiable in the amounts alone.

        The gradient computes the warp again, which is faster than storing its parts.
        """

        @tf.custom_gradient
        def warped(amounts: tf.Tensor) -> tuple[tf.Tensor, Any]:
            outputs = self._forwards(images, tf.stop_gradient(amounts))
            return outputs, lambda upstream: self._backwards(images, amounts, upstream)

        return warped(amounts)

    def for_any_batch(self, images: tf.Tensor, amounts: tf.Tensor) -> tf.Tensor:
        """`compiled` for batches of many sizes, which are filled up to one of a few."""
        count, amounts = len(images), tf.cast(amounts, images.dtype)
        if count * images.shape[1] * images.shape[2] < _FEWEST_COMPILED:
            return self(images, amounts)
        rows = tf.range(1 << (count - 1).bit_length()) % count
        return self._forwards(tf.gather(images, rows), tf.gather(amounts, rows))[:count]

    def pixels(self, images: Images, amounts: np.ndarray) -> np.ndarray:
        """The warp of any number of uint8 images."""
        return in_batches(
            lambda x, a: to_pixels(self.for_any_batch(centred(x), a)), images, amounts
        )

    def _gradient(self, images: tf.Tensor, amounts: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            tape.watch(amounts)
            warped = self(images, amounts)
        return tape.gradient(warped, amounts, upstream, tf.UnconnectedGradients.ZERO)

    def __call__(self, images: tf.Tensor, amounts: tf.Tensor) -> tf.Tensor:
        """Warps `[N, H, W, C]` images in [-1, 1] by `[N, len(parameters)]` amounts."""
        if self._moves:
            height, width = images.shape[1:3]
            centre_x, centre_y = (width - 1) / 2, (height - 1) / 2
            shape = tf.shape(images)[:3]
            x = tf.broadcast_to(tf.range(width, dtype=images.dtype) - centre_x, shape)
            y = tf.broadcast_to(tf.range(height, dtype=images.dtype)[:, None] - centre_y, shape)
            x, y = self.source(amounts, x, y, (height, width))
            images = tf.ensure_shape(sample(images, y + centre_y, x + centre_x), images.shape)
        if self._lighting:
            images = self._lighting(images, amounts[:, -len(Lighting.parameters) :])
        return images

    def source(
        self, amounts: tf.Tensor, x: tf.Tensor, y: tf.Tensor, size: tuple[int, int]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """`Family.source` for all the families together."""
        # Each output pixel looks up its source, so the last warp is undone first.
        for family, own in reversed(self._moves):
            x, y = family.source(amounts[:, own], x, y, size)
        return x, y
