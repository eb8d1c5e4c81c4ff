"""Seeded, stratified subsets."""

import hashlib

import numpy as np

from itn_tf.data.labelled import Labelled


def hold_out(data: Labelled, share: float, seed: int) -> tuple[Labelled, Labelled]:
    """`(kept, held)`, where `held` has about `share` of each class, but never all of it.

    Copies of one image stay on one side.
    """
    keys = _keys(data, seed)
    held = np.zeros(len(data), bool)
    for label in np.unique(data.labels):
        distinct = np.unique(keys[data.labels == label])
        count = min(max(1, round(share * len(distinct))), len(distinct) - 1)
        held |= (data.labels == label) & np.isin(keys, distinct[:count])
    return data[~held], data[held]


def at_most(data: Labelled, per_class: int, seed: int) -> Labelled:
    """Up to `per_class` random images of each class."""
    order = np.argsort(_keys(data, seed), kind="stable")
    rows = [order[data.labels[order] == label][:per_class] for label in np.unique(data.labels)]
    return data[np.sort(np.concatenate(rows))]


def _keys(data: Labelled, seed: int) -> np.ndarray:
    """A random number for each image that depends on its pixels, not on its place."""
    salt = str(seed).encode()
    digests = [hashlib.sha256(salt + image.tobytes()).digest()[:8] for image in data.images]
    return np.frombuffer(b"".join(digests), "<u8")
