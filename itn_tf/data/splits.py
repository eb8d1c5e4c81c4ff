"""Seeded, stratified subsets. Copies of one picture stay on one side."""

from collections.abc import Callable

import numpy as np

from itn_tf.data.copies import mark
from itn_tf.data.labelled import Labelled

_SPARE_SHARE = 0.1
_MOST_SPARED = 500


def hold_out(data: Labelled, share: float, seed: int) -> tuple[Labelled, Labelled]:
    """`(kept, held)`, where `held` has about `share` of each class, but never all of it."""
    return _split(data, seed, lambda keys: keys[: max(1, round(share * len(keys)))])


def hold_out_stably(data: Labelled, share: float, seed: int) -> tuple[Labelled, Labelled]:
    """As `hold_out`, but each picture draws its own lot, so that adding others does not move it.

    A class that draws nothing lends one picture, until it has one of its own to hold out.
    """
    limit = np.uint64(share * 2**64)
    return _split(data, seed, lambda keys: keys[: max(1, np.searchsorted(keys, limit))])


def spare(data: Labelled, seed: int, least: int) -> tuple[Labelled, Labelled]:
    """`(kept, held)`: a tenth of each class, from the pictures that `at_most` would take last.

    Args:
        least: how many a class of four to nine pictures gives.
    """
    most = max(1, _MOST_SPARED // len(data.class_names))

    def last(keys: np.ndarray) -> np.ndarray:
        count = min(most, max(int(_SPARE_SHARE * len(keys)), least * (len(keys) >= 4)))
        return keys[len(keys) - count :]

    return _split(data, seed, last)


def at_most(data: Labelled, per_class: int, seed: int) -> Labelled:
    """Up to `per_class` random images of each class."""
    order = np.argsort(_keys(data, seed), kind="stable")
    rows = [order[data.labels[order] == label][:per_class] for label in np.unique(data.labels)]
    return data[np.sort(np.concatenate(rows))]


def _split(
    data: Labelled, seed: int, choose: Callable[[np.ndarray], np.ndarray]
) -> tuple[Labelled, Labelled]:
    """`choose` picks what to hold out from a class's distinct keys, which are sorted."""
    keys, held = _keys(data, seed), np.zeros(len(data), bool)
    for label in np.unique(data.labels):
        own = data.labels == label
        distinct = np.unique(keys[own])
        held[own] = np.isin(keys[own], choose(distinct)[: len(distinct) - 1])
    return data[~held], data[held]


def _keys(data: Labelled, seed: int) -> np.ndarray:
    """A random number for each image that depends on what it shows, not on its place."""
    contents = data.images if data.files is None else data.files["original"]
    return np.array([mark(content, str(seed)) for content in contents], np.uint64)
