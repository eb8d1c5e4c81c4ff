"""Finds copies of a picture: the same pixels, or the picture resized or saved again."""

import hashlib
from functools import cache

import numpy as np
from scipy.spatial import KDTree

from itn_tf.data.linkage import first_equal, isolated_clusters, neighbour_pairs
from itn_tf.data.stored import Images
from itn_tf.data.thumbnails import SIDE

FINGERPRINT = 64
# Copies differ, in root mean square, by at most these levels and this share of their contrast,
_LEVELS, _SHARE = 2.0, 0.08
# and are this many times closer to each other than to any other picture.
_GAP = 2.5
# More than this share of a class is a uniform kind of picture, not copies of one.
_MOST_OF_CLASS = 0.8
_NEIGHBOURS, _SEARCHED_AXES, _AT_ONCE = 6, 10, 1024


def fingerprints(thumbnails: Images) -> np.ndarray:
    """`[N, FINGERPRINT]` random projections, whose distance is that of the pictures in small.

    The first is about the mean level. They are too few to show the picture, so runs store them.
    """
    projection = _projection(thumbnails.shape[3])
    prints = np.zeros((len(thumbnails), FINGERPRINT), np.float32)
    for start in range(0, len(prints), _AT_ONCE):
        batch = thumbnails[start : start + _AT_ONCE]
        prints[start : start + _AT_ONCE] = batch.reshape(len(batch), -1) @ projection
    return np.round(prints * 64) / 64  # Equal pictures get equal values, in any batch.


def exposed_alike(prints: np.ndarray) -> np.ndarray:
    """The fingerprints at one brightness and contrast, where other exposures are copies."""
    contrast = np.linalg.norm(prints[:, 1:], axis=1, keepdims=True)
    scaled = np.c_[np.zeros(len(prints)), prints[:, 1:] * 50 / np.maximum(contrast, 1)]
    return np.where(contrast > _LEVELS, scaled, prints)  # Plain pictures have only their level.


def find_copies(
    prints: np.ndarray, labels: np.ndarray, thumbnails: Images | None = None
) -> np.ndarray:
    """For each picture, the row of the first that it is a copy of, which may be its own.

    Args:
        thumbnails: tell a copy in another class from a picture that differs by a small defect.
    """
    if not len(prints):
        return np.zeros(0, int)
    first = first_equal(np.unique(prints, axis=0, return_inverse=True)[1].ravel())
    distinct = np.unique(first)
    values, classes = prints[distinct], labels[distinct]
    tolerance = _LEVELS + _SHARE * np.linalg.norm(values[:, 1:], axis=1)
    centred = values - values.mean(0)
    leading = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -_SEARCHED_AXES:]

    def links(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, nearest = KDTree(leading[rows]).query(
            leading[rows], _NEIGHBOURS + 1, eps=1, distance_upper_bound=_GAP * tolerance.max()
        )
        pairs = neighbour_pairs(nearest)
        a, b = rows[pairs].T
        distance = np.linalg.norm(values[a] - values[b], axis=1)
        likeness = np.minimum(tolerance[a], tolerance[b]) / distance
        if thumbnails is not None:
            for k in np.flatnonzero((likeness >= 1) & (classes[a] != classes[b])):
                if _differ_locally(thumbnails[distinct[a[k]]], thumbnails[distinct[b[k]]]):
                    likeness[k] = 0
        return pairs, likeness

    most = np.maximum(3, _MOST_OF_CLASS * np.bincount(classes))[classes]
    found = isolated_clusters(links, most, _GAP, _NEIGHBOURS)
    return distinct[found][np.searchsorted(distinct, first)]


def _differ_locally(one: np.ndarray, other: np.ndarray) -> bool:
    """Compression and resizing spread their errors; a defect's stand out in one place."""
    difference = np.abs(one.astype(np.float32) - other).mean(2)
    return bool(difference.max() > 8 * max(1, np.sqrt(np.mean(difference**2))))


@cache
def _projection(channels: int) -> np.ndarray:
    """It sees luma at 16×16, and colour at 4×4, because JPEG keeps little of its detail."""

    def signs(side: int, name: bytes) -> np.ndarray:
        # Stored fingerprints outlive any version of NumPy's generators.
        bits = np.frombuffer(hashlib.shake_256(name).digest(side**2 * FINGERPRINT), np.uint8)
        coarse = np.where(bits % 2, 1.0, -1.0).reshape(side, side, 1, FINGERPRINT)
        fine = coarse.repeat(SIDE // side, 0).repeat(SIDE // side, 1)
        return fine * side / (SIDE**2 * np.sqrt(FINGERPRINT - 1))

    axes = signs(16, b"luma")
    axes -= axes.mean((0, 1))
    axes[..., 0] = 1 / SIDE**2
    if channels == 3:
        luma, (red, _, blue) = np.array([[0.299], [0.587], [0.114]]), np.eye(3)[..., None]
        axes = (
            axes * luma + (signs(4, b"red") * (red - luma) + signs(4, b"blue") * (blue - luma)) / 2
        )
    return axes.reshape(-1, FINGERPRINT)
