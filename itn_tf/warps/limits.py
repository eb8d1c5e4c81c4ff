"""Finds the classes that a warp would turn into one another, and how far those may be warped.

Classes are compared by their mean descriptors, so all pairs cost little more than one pass over
the images for each amount of each warp.
"""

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
from itn_tf.warps.ranges import DEVIATIONS
from itn_tf.warps.settings import EXTENTS, SWITCHES, WarpSettings

# For each parameter that can be limited, its range.
_RANGES = {
    "rotation": "max_rotation",
    "brightness": "max_brightness",
    "contrast": "max_contrast",
    **dict.fromkeys(("saturation", "warmth", "tint"), "max_colour"),
    **{parameter: name for name, parameter in SWITCHES.items()},
}
_DEGREES = np.array([5, 10, 15, 22, 30, *range(45, 181, 15)])
_ALL_IMAGES, _FEWEST_EACH, _MOST_EACH = 1500, 8, 40
# Added to the covariance within classes, in units of its mean eigenvalue.
_SHRINKAGE = 1.0
# A warp turns one class into another if it leaves this share of their squared distance or less,
# and takes away this many standard errors of it.
_REMAINDER, _STANDARD_ERRORS = 0.4, 4
# In standard deviations within a class: shapes this far apart are distinct, and so is lighting.
_DISTINCT_SHAPE, _DISTINCT_LIGHT = 3, 2
# The share of the gap in lighting between two classes that one parameter may always cross.
_CROSSED = 0.25


def class_limits(
    images: Images, labels: np.ndarray, ranges: WarpSettings, names: list[str], seed: int
) -> dict[str, np.ndarray]:
    """For parameters of the named ranges: the share of its range that each class may take.

    Args:
        images: uint8.
        labels: from 0, with no class missing.
    """
    used = [name for name in names if ranges.range(name) != EXTENTS[name].rest]
    parameters = [parameter for parameter, name in _RANGES.items() if name in used]
    if not parameters or not 1 < labels.max() + 1 < len(labels):
        return {}
    rows, size = _some_of_each(labels, seed), working_size(*images.shape[1:3])
    small = in_batches(lambda x: tf.image.resize(centred(x), size, "area"), images[rows])
    grey = tf.constant(small.mean(3, keepdims=True))
    shapes = _Shapes(shape_descriptors(grey), _Classes(labels[rows]))
    limits = {parameter: np.ones(labels.max() + 1) for parameter in parameters}

    def are_turned(parameter: str, amount: float) -> np.ndarray:
        return shapes.are_turned(shape_descriptors(_warped(grey, ranges, parameter, amount)))

    for parameter in limits.keys() & SWITCHES.values():
        limits[parameter][are_turned(parameter, 1)] = 0
    if "rotation" in limits:
        # Both classes of a pair are rotated, so each may go half of the way.
        amounts = _DEGREES / ranges.range("max_rotation")
        for amount in amounts[amounts < 2][::-1]:
            limits["rotation"][are_turned("rotation", amount)] = amount / 2
    if lights := [parameter for parameter in parameters if parameter in Lighting.parameters]:
        tiny = tf.image.resize(small, (SIDE, SIDE), "area")
        for parameter, found in _lighting_limits(tiny, shapes, ranges, lights).items():
            limits[parameter] = np.minimum(limits[parameter], found)
    return limits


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

    def are_turned(self, warped: np.ndarray) -> np.ndarray:
        """`[K]`: whether these descriptors make a class into another, or another into it."""
        before, after = self.distances, self._distances(warped)
        pairs = (after < _REMAINDER * before) & (before - after > _STANDARD_ERRORS * self._error)
        return np.asarray(pairs.any(0) | pairs.any(1))


def _warped(images: tf.Tensor, ranges: WarpSettings, parameter: str, amount: float) -> tf.Tensor:
    warp = Warp(ranges.alone(_RANGES[parameter], ranges.range(_RANGES[parameter])))
    amounts = np.zeros((len(images), len(warp.parameters)), np.float32)
    amounts[:, warp.parameters.index(parameter)] = amount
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
    relit = (_warped(images, ranges, parameter, 1).numpy() for parameter in graded)
    changes = np.stack([classes.means(np.abs(lighting_descriptors(x) - plain)) for x in relit])
    reach = np.maximum(changes[:, first], changes[:, second]) + 1e-6  # [parameters, pairs, D]
    after = gaps**2 / (deviations**2 + np.square(reach).sum(0) / 3)  # The amounts are uniform.
    pairs = np.flatnonzero(after.max(1) < _REMAINDER * before)
    safest = after[pairs].argmax(1)
    allowed = np.maximum(_CROSSED * gaps, DEVIATIONS * deviations)[pairs, safest]
    for parameter, own in zip(graded, reach[:, pairs, safest], strict=True):
        np.minimum.at(limits[parameter], first[pairs], allowed / own)
    return limits
