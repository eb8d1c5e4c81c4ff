"""Learns how far each warp may go, from how labelled images resemble one another.

The network cannot judge this: it soon fits a few images under any warp, 6 and 9 included. So a
nearest-neighbour proxy does, which has nothing to memorise. Each image is left out in turn, and
labelled by how much its edges resemble those of the other images' warps.
"""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from scipy.stats import qmc

from itn_tf.warps.descriptors import SIDE, edges_and_shades, working_size
from itn_tf.warps.families import Warp
from itn_tf.warps.lighting import TINTS
from itn_tf.warps.sampler import sample
from itn_tf.warps.settings import EXTENTS, SWITCHES, WarpSettings

_CANDIDATES = {
    "max_rotation": (0, 5, 10, 15, 22, 30, 45, 65, 90, 180),
    "max_shear": (0, 0.07, 0.15, 0.22, 0.3),
    "max_zoom": (1, 1.07, 1.15, 1.22, 1.3),
    "max_shift": (0.02, 0.05, 0.07, 0.1, 0.14, 0.18, 0.25),
    "max_deformation": (0, 0.3, 0.6, 0.9),
}
_AMOUNTS = {"max_rotation": [0], "max_shear": [1], "max_zoom": [2, 3], "max_shift": [4, 5]}
_MOST_IMAGES, _MOST_CLASSES = 400, 20
_DRAWS = 16
_SHARPNESS = np.geomspace(5, 60, 6, dtype=np.float32)
# A range is as good as the best if it loses no more than this share of the proxy's skill.
_TOLERANCE = 0.02
# How useful changed images must be to the proxy, beside the originals. Some mirrored digits are
# still themselves; but negatives say nothing at all, unless the data has both kinds.
_SYMMETRY = {"mirror_share": 0.7, "inversion_share": 0.3}
# A lighting range, in standard deviations within a class.
DEVIATIONS = 1.3


def proxy_rows(labels: np.ndarray, seed: int) -> np.ndarray:
    """The rows to learn from: as many of each of some classes, and none that is alone in one."""
    random = np.random.default_rng(seed)
    classes = random.permutation(np.flatnonzero(np.bincount(labels) > 1))[:_MOST_CLASSES]
    order = random.permutation(len(labels))
    rows = [order[labels[order] == label][: _MOST_IMAGES // len(classes)] for label in classes]
    return np.concatenate(rows) if len(rows) > 1 else order[:0]


def learn_ranges(images: np.ndarray, labels: np.ndarray, settings: WarpSettings) -> WarpSettings:
    """The settings with every open range filled in, from the `proxy_rows` of uint8 images."""
    wanted = settings.open_ranges()
    if not (wanted and len(images)):
        return settings.having(**settings.ranges())
    ranges = _lighting_spread(images, labels)
    proxy = _Proxy(images, labels)
    for name in wanted:
        if name in _CANDIDATES:
            ranges[name] = _best_range(proxy, name, settings)
        elif name in SWITCHES:
            pictures = proxy.pictures[:, :, ::-1] if name == "mirror_share" else -proxy.pictures
            ranges[name] = 0.5 * _is_symmetry(proxy, pictures, _SYMMETRY[name])
    return settings.having(**{name: ranges[name] for name in wanted})


def _lighting_spread(images: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Lighting may change about as much as it differs among the images of one class."""
    step = max(1, min(images.shape[1:3]) // 32)
    pixels = images[:, ::step, ::step] / np.float32(255)

    def spread(values: np.ndarray) -> float:
        variances = [values[labels == label].var(0, ddof=1) for label in np.unique(labels)]
        return DEVIATIONS * float(np.sqrt(np.mean(variances)))

    colour = 0.0
    if pixels.shape[3] == 3:
        colour = spread(2 * pixels.mean((1, 2)) @ np.linalg.pinv(TINTS))
    return {
        "max_brightness": round(min(spread(pixels.mean((1, 2, 3))), 0.3), 2),
        "max_contrast": round(min(math.exp(spread(np.log(pixels.std((1, 2, 3)) + 0.02))), 2), 2),
        "max_colour": round(min(colour, 0.5), 2),
    }


class _Proxy:
    """A leave-one-out kernel classifier on small grey copies of the images."""

    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self.size = working_size(*images.shape[1:3])
        grey = images.mean(3, np.float32, keepdims=True) / 127.5 - 1
        small = tf.image.resize(grey, self.size, "gaussian", antialias=True)
        # The images lie along the channels, so that one resampling warps them all.
        self.pictures = tf.transpose(small, [3, 1, 2, 0])
        self._others = 1 - np.eye(len(labels), dtype=np.float32)
        self._kin = self._others * (labels[:, None] == labels)
        self.chance = -np.log(self._kin.sum(1) / self._others.sum(1))
        self._y, self._x = np.meshgrid(
            *(np.linspace(-0.5, 0.5, SIDE, dtype="f") * (side - 2) for side in self.size),
            indexing="ij",
        )
        parts = [part[0].numpy() for part in edges_and_shades(self._sampled(self.pictures))]
        self._centre = np.concatenate([part.mean(0) for part in parts])
        # Edges count twice as much as shades.
        edges, shades = (np.sqrt(part.var(0).sum()) + 1e-6 for part in parts)
        self._weights = np.repeat([2 / edges, 1 / shades], [p.shape[1] for p in parts]).astype("f")
        self._queries = self._descriptions(self._sampled(self.pictures))[0]

    def losses(
        self, pictures: tf.Tensor, warp: Warp | None = None, amounts: np.ndarray | None = None
    ) -> np.ndarray:
        """Each image's −log probability of its class, given these warps of the other `pictures`."""
        likeness = self._descriptions(self._sampled(pictures, warp, amounts)) @ self._queries.T - 1
        found = []
        for sharpness in _SHARPNESS:
            kernel = np.exp(sharpness * likeness).mean(0) + 1e-30
            share = (kernel * self._kin).sum(0) / (kernel * self._others).sum(0)
            found.append(-np.log(0.98 * share + 0.02 * np.exp(-self.chance)))
        return _at_lowest(found)

    def _sampled(
        self, pictures: tf.Tensor, warp: Warp | None = None, amounts: np.ndarray | None = None
    ) -> tf.Tensor:
        """`[S, N, side, side]`."""
        x, y = self._x[None], self._y[None]
        if warp and amounts is not None:
            x, y = (tf.tile(v, [len(amounts), 1, 1]) for v in (x, y))
            x, y = warp.source(tf.constant(amounts, tf.float32), x, y, self.size)
        rows, columns = (
            tf.reshape(v + (side - 1) / 2, [1, -1, SIDE])
            for v, side in zip((y, x), self.size, strict=True)
        )
        sampled = tf.reshape(sample(pictures, rows, columns), [len(x), SIDE, SIDE, -1])
        return tf.transpose(sampled, [0, 3, 1, 2])

    def _descriptions(self, sampled: tf.Tensor) -> np.ndarray:
        joined = (np.concatenate(edges_and_shades(sampled), 2) - self._centre) * self._weights
        return np.asarray(joined / (np.linalg.norm(joined, axis=2, keepdims=True) + 1e-6))


def _at_lowest(losses: Sequence[np.ndarray]) -> np.ndarray:
    """Losses at evenly spaced settings, interpolated by a parabola to where their mean is least."""
    middle = int(np.clip(np.argmin(np.mean(losses, 1)), 1, len(losses) - 2))
    before, at, after = losses[middle - 1 : middle + 2]
    slope, curve = (after - before) / 2, before + after - 2 * at
    move = np.clip(-slope.mean() / max(curve.mean(), 1e-9), -1, 1)
    return np.asarray(at + move * slope + move**2 * curve / 2)


def _standard_error(values: np.ndarray) -> float:
    return float(values.std() / math.sqrt(len(values)))


def _best_range(proxy: _Proxy, name: str, settings: WarpSettings) -> float:
    """Of the ranges that are about as good as the best, the one nearest to the usual."""
    extent, candidates = EXTENTS[name], _CANDIDATES[name]
    losses = []
    for value in candidates:
        warp = Warp(settings.alone(name, value))
        columns = _AMOUNTS.get(name, list(range(len(warp.parameters))))
        amounts = np.zeros((_DRAWS, len(warp.parameters)))
        points = qmc.Sobol(len(columns), scramble=False).random(_DRAWS)
        amounts[:, columns] = 2 * points - 1 + 1 / _DRAWS
        losses.append(proxy.losses(proxy.pictures, warp, amounts))
    best = min(losses, key=np.mean)
    allowed = _TOLERANCE * max(0, np.mean(proxy.chance - best))
    good = [
        value
        for value, loss in zip(candidates, losses, strict=True)
        if np.mean(loss - best) <= max(allowed, _standard_error(loss - best))
    ]
    return float(min(good, key=lambda value: abs(value - extent.usual)))


def _is_symmetry(proxy: _Proxy, changed: tf.Tensor, share: float) -> bool:
    """Whether the `changed` pictures keep this `share` of the proxy's skill."""
    skill, kept = (proxy.chance - proxy.losses(pictures) for pictures in (proxy.pictures, changed))
    return bool(kept.mean() > max(share * skill.mean(), 3 * _standard_error(kept)))
