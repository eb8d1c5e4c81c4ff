"""How like the known classes a picture is."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from itn_tf.heads.critic import critic_scores, fit_critic, unit
from itn_tf.heads.linear import Head, dense
from itn_tf.heads.logistic import fit_logistic
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.heads.whitened_means import WhitenedMeans, principal_axes
from itn_tf.threads import one_blas_thread

# Chosen on validation pictures. The last two weights are in deviations of the rest of the score.
_SHARPNESS, _NEARNESS, _EXPLAINED, _CRITIC, _LOGIT = 40.0, 1 / 3, 0.75, 0.3, 0.5
_FEWEST_HELD_OUT, _CRITIC_SIZE, _MOST_POINTS = 30, 48, 1200


@dataclass(frozen=True)
class FamiliarMeans(WhitenedMeans):
    """Whitened means that also know where their pictures lie."""

    projection: np.ndarray  # [E, D], of standardised embeddings to the critic's space
    hidden: np.ndarray
    output: np.ndarray
    logistic: np.ndarray  # [E + 1, K]
    weights: np.ndarray  # [3], of the `terms`

    def terms(self, x: Any, ops: Any = np) -> Any:
        """`[N, 3]`: the share that the known axes explain, the critic's score and the top logit."""
        logit = ops.max(dense(x, self.logistic), 1)
        x = (x - self.centre) / self.deviation
        explained = ops.sum((x @ self.axes) ** 2, 1) / (ops.sum(x * x, 1) + 1e-12)
        critic = critic_scores(x @ self.projection, self.hidden, self.output, ops)
        return ops.stack([explained, critic, logit], 1)


def familiarity_scores(head: Head, x: Any, cosines: Any, ops: Any = np) -> Any:
    """For `[N, E]` embeddings and the head's `[N, K]` cosines of them."""
    if not isinstance(head, FamiliarMeans):
        return lead(cosines, ops)
    return lead(cosines, ops) + ops.sum(head.terms(x, ops) * head.weights, 1)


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
    if not len(leads) + len(statistics.borrowed):  # No class has two pictures.
        leads = lead(statistics.means.logits(statistics.own().points))
        return statistics.means, leads
    if len(statistics.borrowed) or len(leads) < _FEWEST_HELD_OUT:
        return statistics.means, np.concatenate([leads, statistics.borrowed])
    with one_blas_thread(), ThreadPoolExecutor(3) as pool:  # One fit cannot fill two cores.
        whole = pool.submit(_familiar, statistics)
        terms = statistics.held_out(lambda own, asked: _familiar(own).terms(asked.points), pool.map)
    deviation = np.std(leads + _EXPLAINED * terms[:, 0])
    others = np.multiply([_CRITIC, _LOGIT], deviation) / (terms[:, 1:].std(0) + 1e-6)
    weights = np.array([_EXPLAINED, *others], np.float32)
    return replace(whole.result(), weights=weights), leads + terms @ weights


def _familiar(statistics: ClassStatistics) -> FamiliarMeans:
    head, some = statistics.means, statistics.own(_MOST_POINTS)
    some = some.with_classes([some.class_names[label] for label in np.unique(some.rows["label"])])
    x = (some.embeddings - head.centre) / head.deviation
    logistic = np.zeros((x.shape[1] + 1, 1), "f")
    if len(some.class_names) > 1:  # More pictures give larger logits, which a fold must not show.
        logistic = fit_logistic(some).weights
        logistic /= dense(some.embeddings, logistic).max(1).mean() + 1e-6
    size = min(_CRITIC_SIZE, *x.shape)
    axes = principal_axes(unit(head.whitened(x)), size)[1]
    projection = head.whitened(axes).T  # The whitening is symmetric.
    hidden, output = fit_critic(x @ projection)
    own_fields = {"projection": projection, "hidden": hidden, "output": output}
    return FamiliarMeans(**vars(head) | own_fields, logistic=logistic, weights=np.zeros(3, "f"))
