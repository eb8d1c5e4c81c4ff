"""Digests that recognise a picture whatever its file is called. Stored runs hold their values."""

import hashlib
from collections.abc import Sequence

import numpy as np
from PIL import Image

_MINIATURE = (12, 12)
# Miniatures of copies differ by at most one level and this share of their contrast.
_TOLERANCE = 0.06
# More than this many alike are a uniform kind of picture, not copies of one.
_MOST_COPIES = 12
_PAIRS_AT_ONCE = 2**21


def miniature(image: Image.Image) -> np.ndarray:
    """A decoded picture in a few flat values, which do not depend on the network's size."""
    if image.mode.endswith("A"):  # A band at a time, so that a large picture is not copied whole.
        bands = [
            image.getchannel(b).resize(_MINIATURE, Image.Resampling.BOX) for b in image.mode[:-1]
        ]
        image = Image.merge(image.mode[:-1], bands)
    return np.asarray(image.resize(_MINIATURE, Image.Resampling.BOX).convert("RGB")).ravel()


def mark(content: np.ndarray, salt: str = "") -> int:
    """A 64-bit digest."""
    return int.from_bytes(hashlib.sha256(salt.encode() + content.tobytes()).digest()[:8], "little")


def marks_of_class(miniatures: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """`[N, 2]`: each picture's own mark, and that of its original.

    Among copies, the original has the shortest name, as `a.jpg` has beside `a copy.jpg`. The
    splits of format version 1 follow these originals; later ones follow `Labelled.groups`.
    """
    order = np.array(sorted(range(len(names)), key=lambda i: (len(names[i]), names[i])), int)
    own = np.array([mark(miniatures[i]) for i in order], np.uint64)
    original = _first_alike(miniatures[order])
    while (original != original[original]).any():
        original = original[original]
    _, distinct = np.unique(own, return_index=True)
    sizes = np.bincount(original[distinct], minlength=len(own))[original]
    uniform = (sizes > _MOST_COPIES) | ((sizes == len(distinct)) & (sizes > 3))
    return np.stack([own, np.where(uniform, own, own[original])], 1)[np.argsort(order)]


def _first_alike(miniatures: np.ndarray) -> np.ndarray:
    values = miniatures.astype(np.float32) - 128
    squares = np.einsum("ij,ij->i", values, values)
    first, size = np.arange(len(values)), max(1, _PAIRS_AT_ONCE // max(1, len(values)))
    for start in range(0, len(values), size):
        rows, end = slice(start, start + size), start + size
        distances = squares[rows, None] - 2 * values[rows] @ values[:end].T + squares[:end]
        allowed = values.shape[1] * (1 + _TOLERANCE * values[rows].std(1, keepdims=True)) ** 2
        first[rows] = (distances <= allowed).argmax(1)
    return first
