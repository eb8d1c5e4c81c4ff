"""Draws few-shot episodes among classes that a bank has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from itn_tf.interpolation.pictures import Support


class Episode(NamedTuple):
    support: Support
    queries: Support
    oracle: Support  # Every training picture of the classes, which a few-shot user does not have.


class EpisodeSampler:
    """Support comes from the training split and queries from the test split, so they never meet.

    Args:
        labels: the class of each picture.
        is_test: whether each picture is in the test split.
        classes: those to draw on.
        ways: how many in an episode; 1 is one class against the other `classes`.
    """

    def __init__(
        self, labels: np.ndarray, is_test: np.ndarray, classes: Sequence[int], ways: int, seed: int
    ) -> None:
        self.classes, self.ways, self.seed = list(classes), ways, seed
        self._train = {c: np.flatnonzero((labels == c) & ~is_test) for c in classes}
        self._test = {c: np.flatnonzero((labels == c) & is_test) for c in classes}

    def episode(self, number: int, shots: int, queries: int) -> Episode:
        """The same episode whenever it is asked for. Classes take turns to come first."""
        random = np.random.default_rng([self.seed, number, shots])
        first = self.classes[number % len(self.classes)]
        others = [c for c in self.classes if c != first]
        if self.ways == 1:
            groups = [[first], others]
        else:
            groups = [[first], *([c] for c in random.choice(others, self.ways - 1, replace=False))]

        def draw(split: dict[int, np.ndarray], count: int, random: np.random.Generator) -> Support:
            pools = [np.concatenate([split[c] for c in group]) for group in groups]
            count = min(count, *map(len, pools))
            rows = np.concatenate([random.choice(pool, count, replace=False) for pool in pools])
            return Support(rows, np.repeat(np.arange(len(groups)), count), self.ways == 1)

        oracle = draw(
            self._train, len(self._train[first]), np.random.default_rng([self.seed, first])
        )
        return Episode(draw(self._train, shots, random), draw(self._test, queries, random), oracle)


def first_shots(support: Support, shots: int, seed: int) -> Support:
    """`shots` random pictures of each class of a larger support."""
    order = np.random.default_rng(seed).permutation(len(support.rows))
    kept = np.concatenate(
        [order[support.labels[order] == c][:shots] for c in range(support.classes)]
    )
    return Support(support.rows[kept], support.labels[kept], support.against_rest)
