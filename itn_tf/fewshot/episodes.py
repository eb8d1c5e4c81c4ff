"""Draws few-shot episodes among classes that a bank has not seen, and runs a method on them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from itn_tf.fewshot.learner import Learned, Learner
from itn_tf.fewshot.methods import Method
from itn_tf.fewshot.settings import LearnSettings
from itn_tf.fewshot.support import Support
from itn_tf.heads.calibration import outcomes
from itn_tf.interpolation.selection import component_accuracies
from itn_tf.threads import side_by_side


class Outcome(NamedTuple):
    confidence: np.ndarray  # for each query
    correct: np.ndarray
    components: list[float]  # Under `:threshold`, the accuracy of each chosen component by itself.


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


def run_episodes(
    learner: Learner, method: Method, episodes: Sequence[Episode], settings: LearnSettings
) -> Iterator[Outcome | None]:
    """An outcome for each; `None` where too few components pass the threshold."""
    bounds: dict[bytes, Learned] = {}  # Max learns once from each set of training pictures.

    def run(number: int) -> Outcome | None:
        (support, queries, oracle), scores = episodes[number], learner.pictures.scores
        seen = _first_shots(oracle, method.selection_shots, number) if method.is_oracle else support
        chosen, alone = learner.choose(method, seen, settings), []
        if not all(map(len, chosen)):
            return None
        if method.family == "single":
            logits = scores(queries.rows)[:, np.concatenate(chosen)]
            logits = np.pad(logits, [(0, 0), (0, int(queries.against_rest))])
        elif method.family == "max":
            if (key := oracle.rows.tobytes()) not in bounds:
                bounds[key] = learner.learn(method, oracle, settings, [])
            logits = learner.logits(bounds[key], queries.rows)
        else:
            logits = learner.logits(learner.learn(method, support, settings, chosen), queries.rows)
        if method.selection == "threshold" and queries.against_rest:
            alone = [*component_accuracies(scores(queries.rows)[:, chosen[0]], queries.labels == 0)]
        return Outcome(*outcomes(np.nan_to_num(logits), queries.labels), alone)

    return side_by_side(run, range(len(episodes)))


def _first_shots(support: Support, shots: int, seed: int) -> Support:
    """`shots` random pictures of each class, or with 0 all of them."""
    order = np.random.default_rng(seed).permutation(len(support.rows))
    each = [order[support.labels[order] == c][: shots or None] for c in np.unique(support.labels)]
    return Support(support.rows[np.hstack(each)], support.labels[np.hstack(each)], support[2])
