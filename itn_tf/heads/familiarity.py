"""How like the known classes a picture is."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from itn_tf.heads.critic import critic_scores, fit_critic, unit
from itn_tf.heads.linear import Head
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.heads.whitened_means import WhitenedMeans

# Chosen on validation pictures. The critic's weight is in deviations of the rest of the score.
_SHARPNESS, _NEARNESS, _EXPLAINED, _CRITIC = 40.0, 1 / 3, 0.75, 0.3
_FEWEST_HELD_OUT, _CRITIC_SIZE, _MOST_POINTS = 30, 48, 2000


@dataclass(frozen=True)
class FamiliarMeans(WhitenedMeans):
    """Whitened means that also know where their pictures lie."""

    projection: np.ndarray  # [E, D], of standardised embeddings to the critic's space
    hidden: np.ndarray
    output: np.ndarray

    def terms(self, x: Any, ops: Any = np) -> tuple[Any, Any]:
        """The share of each embedding that the known pictures' axes explain, and the critic's."""
        x = (x - self.centre) / self.deviation
        explained = ops.sum((x @ self.axes) ** 2, 1) / (ops.sum(x * x, 1) + 1e-12)
        return explained, critic_scores(x @ self.projection, self.hidden, self.output, ops)


def familiarity_scores(head: Head, x: Any, cosines: Any, ops: Any = np) -> Any:
    """For `[N, E]` embeddings and the head's `[N, K]` cosines of them."""
    if not isinstance(head, FamiliarMeans):
        return lead(cosines, ops)
    explained, critic = head.terms(x, ops)
    return lead(cosines, ops) + _EXPLAINED * explained + critic


def lead(cosines: Any, ops: Any = np) -> Any:
    """From `[N, K]` cosines: the nearest class's lead over its rivals, and a part of its nearness.

    The lead tells a stranger between two classes, and the nearness one that is far from all.
    """
    ranked = ops.sort(cosines, 1)
    rivals = 1 + ops.sum(ops.exp(_SHARPNESS * ranked[:, :-1]), 1)  # The 1 is "anything else".
    return (1 + _NEARNESS) * ranked[:, -1] - ops.log(rivals) / _SHARPNESS


def familiarity(scores: Any, reference: Any, ops: Any = np) -> Any:
    """The share of `reference` scores below each picture's; soft, so the lowest stay in order."""
    softness = 0.3 * ops.std(reference) * reference.shape[0] ** -0.2 + 1e-3
    gaps = (scores[:, None] - reference) / softness
    return ops.mean(1 / (1 + ops.exp(ops.minimum(-gaps, 80.0))), 1)


def fit_familiarity(statistics: ClassStatistics) -> tuple[WhitenedMeans, np.ndarray]:
    """The statistics' whitened means, and the reference scores of their held-out pictures.

    With too few of those, or with scores that are borrowed, the score is the `lead` alone.
    """
    leads = lead(statistics.held_out_cosines)
    if len(statistics.borrowed) or len(leads) < _FEWEST_HELD_OUT:
        return statistics.means, np.concatenate([leads, statistics.borrowed])
    explained, critic = statistics.held_out(lambda own, x: np.stack(_familiar(own).terms(x), 1)).T
    scores, head = leads + _EXPLAINED * explained, _familiar(statistics)
    weight = _CRITIC * scores.std() / (critic.std() + 1e-6)
    return replace(head, output=np.float32(weight) * head.output), scores + weight * critic


def _familiar(statistics: ClassStatistics) -> FamiliarMeans:
    head, rows = statistics.means, statistics.rows
    own = np.flatnonzero((rows["label"] >= 0) & (rows["weight"] > 0))
    some = np.random.default_rng(0).permutation(own)[:_MOST_POINTS]
    x = (statistics.embeddings[some] - head.centre) / head.deviation

    def whitened(values: np.ndarray) -> np.ndarray:
        shrinkage = np.sqrt(1 + head.gains[:-1]) - 1
        return np.asarray(values + values @ head.axes * shrinkage @ head.axes.T)

    size = min(_CRITIC_SIZE, *x.shape)
    axes = randomized_svd(unit(whitened(x)), size, n_iter=2, random_state=0)[2]
    projection = whitened(axes).T  # The whitening is symmetric.
    hidden, output = fit_critic(x @ projection)
    return FamiliarMeans(**vars(head), projection=projection, hidden=hidden, output=output)
