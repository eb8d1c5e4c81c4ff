"""The held-out error against the number of training pictures: would more help?"""

from typing import Any

import numpy as np

from itn_tf.data.splits import turns
from itn_tf.evaluation.held_out import Answers
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.refitting import pooled_voter, voter_of
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.heads.whitened_means import WhitenedMeans

_SHARES = (0.125, 0.25, 0.5, 1.0)


def learning_curve(classifier: Classifier, statistics: ClassStatistics) -> list[dict[str, Any]]:
    """Of the weightiest head that can be fitted again, on a share of each class's groups."""
    if not len(statistics.queries.rows) or statistics.has_sums:
        return []
    spans, members = classifier.backbone.spans(), classifier.head.members()[1:]
    members.sort(key=lambda member: -member.scale / member.head.usual_scale)
    voters = (voter_of(member, statistics, spans) for member in members)
    voter, points = next(filter(None, voters), pooled_voter(WhitenedMeans)), {}
    for share in _SHARES:
        sizes: list[float] = []

        def ask(known: ClassStatistics, asked: ClassStatistics) -> np.ndarray:
            sizes.append((some := _part(known, share)).own().rows["weight"].sum())  # noqa: B023
            return voter.logits(some, asked)

        answers = Answers(statistics.held_out(ask), statistics.queries).real()
        if len(answers.labels):
            error, spread = answers.held.mean(answers.wrong)
            points[round(np.mean(sizes))] = {"error": error, "standard_error": spread}
    return [{"pictures": count} | own for count, own in points.items()]


def _part(statistics: ClassStatistics, share: float) -> ClassStatistics:
    """At least one group of each class. Groups are named by digests, so their order is random."""
    if share == 1:
        return statistics
    rows = statistics.rows
    own = np.flatnonzero((rows["label"] >= 0) & (rows["weight"] > 0))
    pairs, places = np.unique(rows[["label", "group"]][own], return_inverse=True)
    is_taken = turns(pairs["label"]) < share * np.bincount(pairs["label"])[pairs["label"]]
    return statistics.subset(np.r_[own[is_taken[places]], np.flatnonzero(rows["label"] < 0)])
