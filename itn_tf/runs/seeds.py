"""Repeatable initial weights."""

import random
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def seeded_weights(seed: int) -> Iterator[None]:
    """Keras seeds each initialiser from Python's generator. This borrows it, and gives it back."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
