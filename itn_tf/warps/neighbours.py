"""The nearest-neighbour proxy for a network that has yet to be trained.

That network cannot judge a range: it soon fits a few images under any warp, 6 and 9 included. The
proxy has nothing to memorise. It leaves out each image in turn, and labels it by how much it
resembles the nearest warp of each other image.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import tensorflow as tf

from itn_tf.warps.descriptors import SIDE, edges_and_shades, working_size
from itn_tf.warps.families import Warp
from itn_tf.warps.lighting import Lighting
from itn_tf.warps.ranges import standard_error
from itn_tf.warps.sampler import sample

_DRAWS = 8  # Of a range that has more than two parameters.
_SHARPNESS = np.geomspace(5, 60, 6, dtype=np.float32)


class NeighbourProxy:
    """A `Proxy` by a kernel on the edges, shades and any colours of small copies of the images."""

    tolerances = 0.02, 0.05

    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        """From `[N, H, W, C]` values from 0 to 255, with at least two of each class."""
        self.labels, self._size = labels, working_size(*images.shape[1:3])
        small = tf.image.resize(images, self._size, "gaussian", antialias=True) / 127.5 - 1
        # The images lie along the channels, so that one resampling warps them all.
        self._pictures = tf.reshape(tf.transpose(small, [1, 2, 0, 3]), [1, *self._size, -1])
        self._others = 1 - np.eye(len(labels), dtype=np.float32)
        self._kin = self._others * (labels[:, None] == labels)
        self._guess = self._kin.sum(1) / self._others.sum(1)
        self.chance = float(-np.log(self._guess).mean())
        sides = (np.linspace(-0.5, 0.5, SIDE, dtype="f") * (side - 2) for side in self._size)
        self._y, self._x = np.meshgrid(*sides, indexing="ij")
        self._unwarped = self._sampled(self._x[None], self._y[None])
        parts = [part[0] for part in _parts(self._unwarped)]
        self._centre = np.concatenate([part.mean(0) for part in parts])
        # Edges count twice as much as shades, and those twice as much as colours.
        weights = [0.5**i / (np.sqrt(part.var(0).sum()) + 1e-3) for i, part in enumerate(parts)]
        self._weights = np.repeat(weights, [part.shape[1] for part in parts]).astype("f")
        self.plain = self._described(self._unwarped)[0]

    def views(self, warp: Warp, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Its descriptors suit one pose only, so it is tested on images that are warped and then
        warped back. Those lack what went out of the frame, or out of the range of levels."""
        ends = np.array([end for end in product((-1, 0, 1), repeat=len(columns[:2])) if any(end)])
        if len(columns) > 2:
            ends = np.random.default_rng(0).uniform(-1, 1, (_DRAWS, len(columns)))
        amounts = np.zeros((len(ends), len(warp.parameters)), np.float32)
        amounts[:, columns] = ends
        rows = np.arange(len(self.labels))
        there, back = (
            self._relit(warp, amounts)
            if warp.parameters == list(Lighting.parameters)
            else self._moved(warp, tf.constant(amounts))
        )
        return self._described(there), self._described(back[None, rows % len(ends), rows])[0]

    def losses(self, views: np.ndarray, queries: np.ndarray) -> np.ndarray:
        return np.stack([self._losses((views @ own.T).max(0)) for own in queries])

    def is_symmetry(self, parameter: str, share: float) -> bool:
        """Whether `mirror` images or negatives alone keep this `share` of its skill."""
        changed = self._unwarped[:, :, :, ::-1] if parameter == "mirror" else -self._unwarped
        skill, kept = (
            -np.log(self._guess) - self.losses(views, self.plain[None])[0]
            for views in (self.plain[None], self._described(changed))
        )
        return bool(kept.mean() > max(share * skill.mean(), 3 * standard_error(kept)))

    def _losses(self, likeness: np.ndarray) -> np.ndarray:
        found = []
        for sharpness in _SHARPNESS:
            kernel = np.exp(sharpness * (likeness - 1)) + 1e-30
            share = (kernel * self._kin).sum(0) / (kernel * self._others).sum(0)
            found.append(-np.log(0.98 * share + 0.02 * self._guess))
        return _at_lowest(found)

    def _moved(self, warp: Warp, amounts: tf.Tensor) -> list[np.ndarray]:
        x, y = points = [tf.tile(v[None], [len(amounts), 1, 1]) for v in (self._x, self._y)]
        x, y = warp.source(-amounts, x, y, self._size)
        height, width = ((side - 1) / 2 for side in self._size)
        inside = [tf.clip_by_value(x, -width, width), tf.clip_by_value(y, -height, height)]
        return [self._sampled(*warp.source(amounts, x, y, self._size)) for x, y in (points, inside)]

    def _relit(self, warp: Warp, amounts: np.ndarray) -> list[np.ndarray]:
        images = self._unwarped.repeat(len(amounts), 0)
        each = tf.constant(amounts.repeat(len(self.labels), 0))
        there = warp(tf.constant(images.reshape(-1, *images.shape[2:])), each)
        return [own.numpy().reshape(images.shape) for own in (there, warp(there, -each))]

    def _sampled(self, x: tf.Tensor, y: tf.Tensor) -> np.ndarray:
        """`[V, N, side, side, C]`, at `[V, side, side]` points."""
        rows, columns = (
            tf.reshape(v + (side - 1) / 2, [1, -1, SIDE])
            for v, side in zip((y, x), self._size, strict=True)
        )
        shape = len(x), SIDE, SIDE, len(self.labels), -1
        return sample(self._pictures, rows, columns).numpy().reshape(shape).transpose(0, 3, 1, 2, 4)

    def _described(self, sampled: np.ndarray) -> np.ndarray:
        joined = (np.concatenate(_parts(sampled), 2) - self._centre) * self._weights
        return np.asarray(joined / (np.linalg.norm(joined, axis=2, keepdims=True) + 1e-6))


def _parts(sampled: np.ndarray) -> list[np.ndarray]:
    """Edges, shades, and how far each channel's mean is from grey."""
    channels = sampled.shape[-1]
    means = sampled.reshape(*sampled.shape[:2], -1, channels).swapaxes(2, 3).mean(3)
    grey = sampled @ np.full(channels, 1 / channels, "f")
    return [*map(np.asarray, edges_and_shades(grey)), means - means.mean(2, keepdims=True)]


def _at_lowest(losses: Sequence[np.ndarray]) -> np.ndarray:
    """Losses at evenly spaced settings, interpolated by a parabola to where their mean is least."""
    middle = int(np.clip(np.argmin(np.mean(losses, 1)), 1, len(losses) - 2))
    before, at, after = losses[middle - 1 : middle + 2]
    slope, curve = (after - before) / 2, before + after - 2 * at
    move = np.clip(-slope.mean() / max(curve.mean(), 1e-9), -1, 1)
    return np.asarray(at + move * slope + move**2 * curve / 2)
