"""Shuffled batches as a function of the step, so that a resumed run needs no reader's state."""

from functools import lru_cache

import numpy as np


def batch_rows(count: int, batch_size: int, seed: int, step: int) -> np.ndarray:
    """The rows of a step's batch. Batches are always full: they run on into the next epoch."""
    epochs, places = np.divmod(np.arange(step * batch_size, (step + 1) * batch_size), count)
    return np.concatenate(
        [_order(count, seed, int(e))[places[epochs == e]] for e in np.unique(epochs)]
    )


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
