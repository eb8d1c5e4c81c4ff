"""Continuous piecewise-affine velocity fields on the unit square (Freifeld et al.).

The square has n×n cells, each cut by its diagonals into a top, right, bottom and left triangle.
A field is a 2×3 matrix A for each triangle, which gives the velocity A·(x, y, 1).
"""

from collections import defaultdict
from functools import cache
from itertools import pairwise

import numpy as np
import scipy.linalg
import tensorflow as tf

# A cell's corners in half cells, clockwise, so that triangle k has corners k and k + 1.
_CORNERS = np.array([(0, 0), (2, 0), (2, 2), (0, 2), (0, 0)])


def triangle_of(x: tf.Tensor, y: tf.Tensor, cells: int) -> tf.Tensor:
    """The number of each point's triangle. Beyond the square, the outer triangles continue."""
    column, row = (tf.clip_by_value(tf.floor(v * cells), 0, cells - 1) for v in (x, y))
    across, down = x * cells - column, y * cells - row
    upper_left = across + down < 1
    part = tf.where(down < across, tf.where(upper_left, 0, 1), tf.where(upper_left, 3, 2))
    # A NaN point must stay NaN, not give an index out of range.
    return 4 * tf.clip_by_value(tf.cast(row * cells + column, tf.int32), 0, cells**2 - 1) + part


@cache
def field_basis(cells: int, border: str) -> np.ndarray:
    """`[dimension, triangles, 2, 3]`: an orthonormal basis of the continuous fields.

    Args:
        border: `closed` lets nothing cross the square's edge; `open` keeps fields continuous
            beyond it; `none` asks for neither.
    """
    count, side = 4 * cells**2, 2 * cells
    sharing = defaultdict(list)  # The triangles that must agree at each point.
    for triangle in range(count):
        (row, column), part = divmod(triangle // 4, cells), triangle % 4
        centre = np.array([2 * column + 1, 2 * row + 1])
        ends = centre - 1 + _CORNERS[part : part + 2]
        points = [centre, *ends]
        outwards = ends.mean(0).astype(int) - centre
        if border == "open" and (ends.mean(0) % side == 0).any():
            points += list(ends + outwards)
        for point in points:
            sharing[tuple(point)].append(triangle)

    def velocity(triangle: int, axis: int, point: tuple[int, ...]) -> np.ndarray:
        row = np.zeros((count, 2, 3))
        row[triangle, axis] = point[0] / side, point[1] / side, 1
        return row.ravel()

    constraints = []
    for point, triangles in sharing.items():
        for axis in range(2):
            rows = [velocity(triangle, axis, point) for triangle in triangles]
            constraints += [first - second for first, second in pairwise(rows)]
            if border == "closed" and point[axis] % side == 0:
                constraints.append(rows[0])
    null = scipy.linalg.null_space(np.array(constraints))
    # Which basis an SVD returns depends on the library; this one is the same everywhere.
    fixed = np.random.RandomState(0).standard_normal(null.shape)
    basis, triangular = np.linalg.qr(null @ (null.T @ fixed))
    return np.asarray((basis * np.sign(triangular.diagonal())).T.reshape(-1, count, 2, 3))
