"""Batches: shuffled ones for training, and ones of a bounded size for everything else."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from itn_tf.data.stored import Images
from itn_tf.threads import side_by_side

_PIXELS_AT_ONCE = 128 * 32 * 32


def most_at_once(image_shape: Sequence[int]) -> int:
    return max(4, _PIXELS_AT_ONCE // (image_shape[0] * image_shape[1]))


def in_batches(
    function: Callable[..., Any], images: Images, *others: np.ndarray, in_pairs: bool = False
) -> Any:
    """`function(images, *others)`, an array or a dict of them, computed a few rows at a time.

    Args:
        in_pairs: whether it may be called from two threads at once.
    """
    size = most_at_once(images.shape[1:])

    def part(start: int) -> Any:
        return function(*(own[start : start + size] for own in (images, *others)))

    found = list((side_by_side if in_pairs else map)(part, range(0, len(images), size)))
    if isinstance(found[0], dict):
        return {name: np.concatenate([own[name] for own in found]) for name in found[0]}
    return np.concatenate(found)


def batch_rows(count: int, batch_size: int, seed: int, step: int) -> np.ndarray:
    """The rows of a step's batch. Batches are always full: they run on into the next epoch.

    They are a function of the step alone, so a resumed run needs no reader's state.
    """
    epochs, places = np.divmod(np.arange(step * batch_size, (step + 1) * batch_size), count)
    return np.concatenate(
        [_order(count, seed, int(e))[places[epochs == e]] for e in np.unique(epochs)]
    )


def balanced_rows(labels: np.ndarray) -> np.ndarray:
    """All rows, with those of each class repeated until it is as large as the largest."""
    counts = np.bincount(labels)
    each = (np.resize(np.flatnonzero(labels == label), counts.max()) for label in np.unique(labels))
    return np.sort(np.concatenate(list(each)))


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
