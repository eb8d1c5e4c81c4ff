"""CPAB warps, the paper's DDT: smooth, invertible flows along piecewise-affine velocity fields."""

import math
from collections.abc import Sequence

import tensorflow as tf

from itn_tf.warps.settings import WarpSettings
from itn_tf.warps.tessellation import field_basis, triangle_of

_SERIES_TERMS = 4
# Error comes only from steps that cross into another triangle, so a weak field needs few.
_STEPS_PER_UNIT = 2.5


def flow(
    fields: tf.Tensor, x: tf.Tensor, y: tf.Tensor, cells: int, steps: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Where `[N, H, W]` points are after unit time in `[N, triangles, 2, 3]` fields.

    Each short step applies exp(A/steps), which is exact unless the point changes triangle in it.
    """
    term = moves = fields / steps
    for power in range(2, _SERIES_TERMS + 1):
        term = fields[..., :2] @ term / (steps * power)
        moves += term
    moves = tf.reshape(moves, [-1, fields.shape[1], 6])  # exp(A/steps) − I
    for _ in range(steps):
        a, b, c, d, e, f = tf.unstack(_looked_up(moves, triangle_of(x, y, cells)), 6, -1)
        x, y = x + a * x + b * y + c, y + d * x + e * y + f
    return x, y


def _looked_up(tables: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """`[N, H, W, 6]` from each image's `[N, T, 6]` table."""
    count = tables.shape[1]
    # A gather's gradient is a scatter, which a GPU runs serially under op determinism.
    if tf.config.get_visible_devices("GPU"):
        return tf.einsum("nhwt,ntc->nhwc", tf.one_hot(rows, count, dtype=tables.dtype), tables)
    first = tf.range(tf.shape(tables)[0])[:, None, None] * count
    return tf.gather(tf.reshape(tables, [-1, 6]), first + rows)


class CPAB:
    """The `Family` of those flows. Negated amounts give the inverse warp."""

    def __init__(self, settings: WarpSettings) -> None:
        self.cells = settings.cpab_cells
        size = settings.range("max_deformation")
        self.basis = size * field_basis(self.cells, settings.cpab_border)
        self.steps = max(1, math.ceil(_STEPS_PER_UNIT * size * self.cells))
        self.parameters: Sequence[str] = [f"deformation {i + 1}" for i in range(len(self.basis))]

    def source(
        self, amounts: tf.Tensor, x: tf.Tensor, y: tf.Tensor, size: tuple[int, int]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        height, width = size
        fields = tf.tensordot(-amounts, tf.constant(self.basis, amounts.dtype), 1)
        x, y = flow(fields, x / width + 0.5, y / height + 0.5, self.cells, self.steps)
        return (x - 0.5) * width, (y - 0.5) * height
