"""The heads of a classifier that its stored statistics are enough to fit again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from itn_tf.heads.layer import Member
from itn_tf.heads.linear import Head
from itn_tf.heads.logistic import Logistic, fit_logistic
from itn_tf.heads.patch import Patch, fit_patch
from itn_tf.heads.plda import PLDA
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.heads.whitened_means import WhitenedMeans

# For each kind of head that needs only embeddings, its name and how it is fitted.
POOLED_HEADS: dict[type[Head], tuple[str, Callable[[ClassStatistics], Head]]] = {
    WhitenedMeans: ("whitened means", lambda statistics: statistics.means),
    Logistic: ("logistic", fit_logistic),
}


@dataclass(frozen=True)
class Voter:
    """How a head is fitted, and what it reads."""

    kind: type[Head]
    fitter: Callable[[ClassStatistics], Head]
    usual_scale: float
    sources: tuple[int, ...] = ()
    span: Any = None  # Which of the embeddings' values those give, unless they give all.

    def fit(self, statistics: ClassStatistics) -> Head:
        return self.fitter(self._narrowed(statistics))

    def logits(self, known: ClassStatistics, asked: ClassStatistics) -> np.ndarray:
        """Of a head that has learned from the `known` pictures."""
        if isinstance(head := self.fit(known), Patch):
            return head.condensed_logits(asked.columns["tokens"])
        return np.asarray(head.logits(self._narrowed(asked).points))

    def _narrowed(self, statistics: ClassStatistics) -> ClassStatistics:
        if self.span is None:
            return statistics
        return replace(statistics, embeddings=statistics.embeddings[:, self.span])


def pooled_voter(kind: type[Head]) -> Voter:
    return Voter(kind, POOLED_HEADS[kind][1], kind.usual_scale)


def patch_voter(decay: float, warped: float) -> Voter:
    return Voter(Patch, partial(fit_patch, decay=decay, warped=warped), Patch.usual_scale)


def voter_of(
    member: Member, statistics: ClassStatistics, spans: Mapping[int, range]
) -> Voter | None:
    """`None` for a head that learned from more than the statistics hold.

    Args:
        spans: as `Backbone.spans` gives them.
    """
    head, sources = member.head, tuple(member.sources)
    if isinstance(head, PLDA) and head.between.size:
        return Voter(PLDA, head.of, float(member.scale))
    if isinstance(head, Patch) and "tokens" in statistics.columns:
        return replace(patch_voter(*head.recipe.tolist()), sources=sources)
    if type(head) not in POOLED_HEADS:
        return None
    is_whole = sources in ((), tuple(spans))
    span = None if is_whole else np.concatenate([spans[number] for number in sources])
    return replace(pooled_voter(type(head)), sources=sources, span=span)
