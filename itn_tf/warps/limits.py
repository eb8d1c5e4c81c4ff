"""Finds the classes that a warp would turn into one another, and how far those may be warped.

Classes are compared by their mean descriptors, so all pairs cost little more than one pass over
the images for each amount of each warp.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from scipy import sparse, stats
from scipy.spatial.distance import cdist

from itn_tf.data.batches import in_batches
from itn_tf.data.pixels import centred
from itn_tf.data.stored import Images
from itn_tf.warps.descriptors import SIDE, lighting_descriptors, shape_descriptors, working_size
from itn_tf.warps.families import Warp
from itn_tf.warps.lighting import Lighting
from itn_tf.warps.settings import EXTENTS, SWITCHES, WarpSettings

# A lighting range, in standard deviations within a class.
DEVIATIONS = 1.3
_RANGES = {parameter: name for name, own in EXTENTS.items() for parameter in own.parameters}
# How far one class may be from another, in units of the widest range.
_DISTANCES: dict[str, Sequence[float]] = dict.fromkeys(
    ("max_shear", "max_zoom", "max_shift"), (0.3, 0.6, 1, 1.5, 2)
)
_DISTANCES["max_rotation"] = tuple(np.array([5, 10, 15, 22, 30, *range(45, 181, 15)]) / 180)
_ALL_IMAGES, _FEWEST_EACH, _MOST_EACH = 1500, 8, 40
# Added to the covariance within classes, in units of its mean eigenvalue.
_SHRINKAGE = 1.0
# A warp turns one class into another if it leaves this share of their squared distance or less,
# and takes away this many standard errors of it.
_REMAINDER, _STANDARD_ERRORS = 0.4, 4
# Classes differ a little in these without being told apart by them.
_REMAINDERS = dict.fromkeys(("max_shear", "max_zoom", "max_shift"), 0.2)
# In standard deviations within a class: shapes this far apart are distinct, and so is lighting.
_DISTINCT_SHAPE, _DISTINCT_LIGHT = 3, 2
# The share of the gap in lighting between two classes that one parameter may always cross.
_CROSSED = 0.25


class ClassLimits:
    """How far each class may go in the named ranges, of which `widest` has the most.

    Args:
        images: uint8.
        labels: from 0, with no class missing.
    """

    def __init__(
        self, images: Images, labels: np.ndarray, widest: WarpSettings, names: list[str], seed: int
    ) -> None:
        self._count, self._widths = labels.max() + 1, dict[str, np.ndarray]()
        self._names = names = names if 1 < self._count < len(labels) else []
        if not names:
            return
        rows, size = _some_of_each(labels, seed), working_size(*images.shape[1:3])
        small = in_batches(lambda x: tf.image.resize(centred(x), size, "area"), images[rows])
        grey = tf.constant(small.mean(3, keepdims=True))
        self._tiny = tf.image.resize(small, (SIDE, SIDE), "area")
        self._shapes = _Shapes(shape_descriptors(grey), _Classes(labels[rows]))

        def are_turned(name: str, amounts: Sequence[float]) -> np.ndarray:
            warped = shape_descriptors(_warped(grey, widest, name, amounts))
            return self._shapes.are_turned(warped, _REMAINDERS.get(name, _REMAINDER))

        for name in SWITCHES.keys() & names:
            self._widths[name] = np.where(are_turned(name, [1]), 0, np.inf)
        for name in _DISTANCES.keys() & names:
            self._widths[name], extent = np.full(self._count, np.inf), EXTENTS[name]
            ways = [(1,)] if len(extent.parameters) == 1 else [(1, 0), (0, 1), (1, 1), (1, -1)]
            for distance in _DISTANCES[name][::-1]:
                turned = np.any([are_turned(name, [distance * v for v in w]) for w in ways], 0)
                # Both classes of a pair are warped, so each may go half of the way.
                self._widths[name][turned] = extent.scaled(widest.range(name), distance / 2)

    def widest(self, name: str) -> np.ndarray:
        """`[K]`, with infinity for no limit. That of lighting depends on all the ranges."""
        return self._widths.get(name, np.full(self._count, np.inf))

    def shares(self, ranges: WarpSettings) -> dict[str, np.ndarray]:
        """For parameters that may be limited, the share of its range that each class may take."""
        used = [name for name in self._names if ranges.range(name) != EXTENTS[name].rest]
        shares = {
            parameter: np.array(
                [min(1, EXTENTS[name].share(own, ranges.range(name))) for own in self.widest(name)]
            )
            for parameter, name in _RANGES.items()
            if name in used
        }
        if lights := [parameter for parameter in shares if parameter in Lighting.parameters]:
            found = _lighting_limits(self._tiny, self._shapes, ranges, lights)
            shares |= {name: np.minimum(shares[name], own) for name, own in found.items()}
        return shares


def _some_of_each(labels: np.ndarray, seed: int) -> np.ndarray:
    order, count = np.random.default_rng(seed).permutation(len(labels)), labels.max() + 1
    each, shuffled = np.clip(_ALL_IMAGES // count, _FEWEST_EACH, _MOST_EACH), labels[order]
    return np.concatenate([order[shuffled == label][:each] for label in range(count)])


class _Classes:
    """Moments of `[N, D]` values by class."""

    def __init__(self, labels: np.ndarray) -> None:
        self.labels, self.counts = labels, np.bincount(labels)
        self._members = sparse.csr_array((1 / self.counts[labels], (labels, range(len(labels)))))
        # The variance of the difference of two classes' means, over that of one image.
        self.pair_weights = np.add.outer(1 / self.counts, 1 / self.counts)
        self.pair_freedom = np.add.outer(self.counts - 1, self.counts - 1).clip(1)

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self._members @ values)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values - self.means(values)[self.labels])

    def pair_variances(self, squares: np.ndarray) -> np.ndarray:
        """`[K, K, D]`, pooled over each two classes, from the squares of residuals."""
        sums = self.means(squares) * self.counts[:, None]
        return np.asarray((sums[:, None] + sums) / self.pair_freedom[..., None])


class _Shapes:
    """Squared Mahalanobis distances between the classes' means, less what chance adds to them."""

    def __init__(self, descriptors: np.ndarray, classes: _Classes) -> None:
        self.classes, residuals = classes, classes.residuals(descriptors)
        freedom = len(residuals) - len(classes.counts)
        variances, axes = np.linalg.eigh(residuals.T @ residuals / freedom)
        self._whitening = axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-4)
        self._means = classes.means(descriptors) @ self._whitening
        squares = np.square(residuals @ self._whitening).sum(1)
        # The whitening was fitted to these residuals. This is their size had each been left out.
        counts = classes.counts[classes.labels]
        squares /= (1 - squares * counts / (counts - 1).clip(1) / freedom).clip(0.05)
        spread = classes.pair_variances(squares[:, None])[..., 0]
        spread[np.outer(classes.counts == 1, classes.counts == 1)] = squares.sum() / freedom
        self._chance = spread * classes.pair_weights
        self._error = np.sqrt(2 * spread + 1) * classes.pair_weights
        self.distances = self._distances(descriptors)

    def _distances(self, descriptors: np.ndarray) -> np.ndarray:
        means = self.classes.means(descriptors) @ self._whitening
        return np.asarray(cdist(means, self._means, "sqeuclidean") - self._chance)

    def are_turned(self, warped: np.ndarray, remainder: float) -> np.ndarray:
        """`[K]`: whether these descriptors make a class into another, or another into it."""
        before, after = self.distances, self._distances(warped)
        pairs = (after < remainder * before) & (before - after > _STANDARD_ERRORS * self._error)
        return np.asarray(pairs.any(0) | pairs.any(1))


def _warped(images: tf.Tensor, ranges: WarpSettings, name: str, own: Sequence[float]) -> tf.Tensor:
    """By these amounts of one range's parameters."""
    warp = Warp(ranges.alone(name, ranges.range(name)))
    amounts = np.zeros((len(images), len(warp.parameters)), np.float32)
    amounts[:, list(map(warp.parameters.index, EXTENTS[name].parameters))] = own
    return warp(images, tf.constant(amounts))


def _lighting_limits(
    images: tf.Tensor, shapes: _Shapes, ranges: WarpSettings, parameters: list[str]
) -> dict[str, np.ndarray]:
    """Keeps apart, in at least one descriptor, each two classes that only lighting tells apart."""
    classes, plain = shapes.classes, lighting_descriptors(images.numpy())
    means = classes.means(plain)
    gaps = np.abs(means[:, None] - means)
    deviations = np.sqrt(classes.pair_variances(classes.residuals(plain) ** 2)) + 1 / 255
    # Bonferroni's correction: one class in a hundred differs from any other by chance.
    freedoms = np.arange(classes.pair_freedom.max() + 1).clip(1)
    critical = stats.t.isf(0.005 / means.size, freedoms)[classes.pair_freedom]
    least = np.maximum(_DISTINCT_LIGHT, critical * np.sqrt(classes.pair_weights))
    gaps *= gaps > least[..., None] * deviations
    before = np.square(gaps / deviations).max(2)
    are_alike = shapes.distances < np.minimum(_DISTINCT_SHAPE**2, _REMAINDER * before)
    first, second = np.nonzero(are_alike & (before > 0))
    limits = {parameter: np.ones(len(means)) for parameter in parameters}
    if "inversion" in limits:
        limits["inversion"][first] = 0
    graded = [parameter for parameter in parameters if parameter != "inversion"]
    if not (len(first) and graded):
        return limits
    gaps, deviations, before = (values[first, second] for values in (gaps, deviations, before))
    ways = ((_RANGES[p], [p == own for own in EXTENTS[_RANGES[p]].parameters]) for p in graded)
    relit = (_warped(images, ranges, *way).numpy() for way in ways)
    changes = np.stack([classes.means(np.abs(lighting_descriptors(x) - plain)) for x in relit])
    reach = np.maximum(changes[:, first], changes[:, second]) + 1e-6  # [parameters, pairs, D]
    after = gaps**2 / (deviations**2 + np.square(reach).sum(0) / 3)  # The amounts are uniform.
    pairs = np.flatnonzero(after.max(1) < _REMAINDER * before)
    safest = after[pairs].argmax(1)
    allowed = np.maximum(_CROSSED * gaps, DEVIATIONS * deviations)[pairs, safest]
    for parameter, own in zip(graded, reach[:, pairs, safest], strict=True):
        np.minimum.at(limits[parameter], first[pairs], allowed / own)
    return limits
