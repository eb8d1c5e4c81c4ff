"""The widest range of a warp that costs nothing, as a cheap proxy for the classifier measures it.

A range is free if two things hold once the proxy has learned from warps in it: its held-out loss on
unwarped pictures is about as low as with any other range, and the classes stay apart at its ends.
"""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from itn_tf.warps.families import Warp
from itn_tf.warps.settings import EXTENTS, WarpSettings

# The loss may rise by a share of the proxy's skill, but never by more than these nats and this
# share of itself: where the loss is near 0, a small part of the skill is many times the error.
_RISE_NATS, _RISE_SHARE = 0.02, 0.15
# With less skill than this share of the loss by chance, a proxy cannot vouch for a wide range.
_LEAST_SKILL = 1 / 3
_CLEAR_RISE = 0.06  # Of its skill.


class Proxy(Protocol):
    """A classifier that is refitted in a moment, on descriptions of `N` pictures.

    Attributes:
        plain: `[N, D]`, of the unwarped pictures.
        chance: the loss of a guess.
        tolerances: the shares of its skill that it may lose on unwarped pictures, and at the ends.
    """

    labels: np.ndarray
    plain: np.ndarray
    chance: float
    tolerances: tuple[float, float]

    def views(self, warp: Warp, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """With these parameters near their ends: `[V, N, D]` to learn from, `[N, D]` to test on."""

    def losses(self, views: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """Held-out `[Q, N]` log losses of `[Q, N, D]` queries, having learned from the views."""


class Trials:
    """How a proxy fares as one range grows. Each width adds its views to those before it.

    Args:
        limits: `[K]`, the widest range that each class may take. Most must be able to take a width.
    """

    def __init__(
        self,
        proxy: Proxy,
        settings: WarpSettings,
        name: str,
        widths: Sequence[float],
        limits: np.ndarray,
    ) -> None:
        self.proxy, views = proxy, proxy.plain[None]
        self.losses = {EXTENTS[name].rest: proxy.losses(views, views)[[0, 0]]}
        limits = limits[proxy.labels, None]
        for width in (width for width in widths if np.mean(limits >= width) > 0.5):
            warp = Warp(settings.alone(name, width))
            own = EXTENTS[name].parameters or warp.parameters
            found = proxy.views(warp, [warp.parameters.index(parameter) for parameter in own])
            wider, ends = (np.where(limits >= width, part, proxy.plain) for part in found)
            views = np.concatenate([views, wider])
            self.losses[width] = proxy.losses(views, np.stack([proxy.plain, ends]))
        self.best = min((unwarped for unwarped, _ in self.losses.values()), key=np.mean)
        self.skill = max(0.0, proxy.chance - self.best.mean())
        self.can_tell = self.skill > _LEAST_SKILL * proxy.chance

    def safe(self, usual: float) -> float:
        """Of the widths that are not clearly worse than the best, the nearest to the usual one."""
        rises = {width: unwarped - self.best for width, (unwarped, _) in self.losses.items()}
        clear = _CLEAR_RISE * self.skill
        good = (
            w for w, rise in rises.items() if rise.mean() <= max(clear, 1.5 * standard_error(rise))
        )
        return min(good, key=lambda width: abs(width - usual))

    def widest(self, most: float = math.inf, dear: float = math.inf) -> float:
        """The widest that is free, up to `most`; or none if the proxy cannot tell.

        Args:
            dear: beyond this width, the loss may rise less and less.
        """
        rise, at_ends = (tolerance * self.skill for tolerance in self.proxy.tolerances)
        rise = min(rise, _RISE_NATS + _RISE_SHARE * self.best.mean())
        free = [
            width
            for width, (unwarped, ends) in self.losses.items()
            if width <= most
            and np.mean(unwarped - self.best) * max(1, width / dear) ** 2 <= rise
            and np.mean(ends - self.best) <= at_ends
        ]
        return max(free) if free and self.can_tell else min(self.losses)


def standard_error(values: np.ndarray) -> float:
    """The standard error of their mean."""
    return float(values.std() / math.sqrt(len(values)))
