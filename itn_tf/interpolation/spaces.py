"""The affine spaces of BN parameters that interpolation moves in.

A layer's parameters are one array `[2, C]`: γ above β. A table of components is `[J, 2, C]`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Space(NamedTuple):
    """The parameters `origin + Σₖ wₖ·directions[k]` of one layer, and the w to start from."""

    start: np.ndarray  # [K]
    origin: np.ndarray  # [2, C]
    directions: np.ndarray  # [K, 2, C]


# From a table of components and the template's own parameters.
SpaceRule = Callable[[np.ndarray, np.ndarray], Space]


def composite_space(table: np.ndarray, template: np.ndarray) -> Space:
    """ComBN (eq. 3). Frozen BN layers are affine, so Σ αⱼ·BNⱼ(x) is one BN with Σ αⱼ·(γⱼ, βⱼ)."""
    return Space(np.full(len(table), 1 / len(table), np.float32), np.zeros_like(template), table)


def principal_space(table: np.ndarray, template: np.ndarray) -> Space:
    """PCBN (eqs. 4 to 7): principal axes for γ, then for β, starting nearest to the template."""
    origin = table.mean(0)
    directions = []
    for row in range(2):
        centred = table[:, row].astype(np.float64) - table[:, row].mean(0, np.float64)
        _, spread, axes = np.linalg.svd(centred, full_matrices=False)
        # Centred rows have rank below J; an axis with no spread points anywhere.
        axes = axes[spread > 1e-6 * np.linalg.norm(table[:, row])]
        directions.append(axes[:, None] * np.eye(2)[row, :, None])
    stacked = np.concatenate(directions).astype(np.float32)
    return Space(np.tensordot(stacked, template - origin, 2), origin, stacked)


def free_space(table: np.ndarray, template: np.ndarray) -> Space:
    """Every γ and β by itself, starting at the template."""
    directions = np.eye(template.size, dtype=np.float32).reshape(-1, *template.shape)
    return Space(template.ravel(), np.zeros_like(template), directions)
