"""Fits an edited run's heads again, and weighs them on held-out pictures as `train` does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from itn_tf.evaluation.held_out import Answers, Fitted, measure
from itn_tf.evaluation.shift import shift
from itn_tf.heads.calibration import calibrate
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.layer import Edits, Member, completed
from itn_tf.heads.refitting import Voter
from itn_tf.heads.stacking import HeldOut, Stack, cross_validated, fit_stack
from itn_tf.heads.statistics import FOLDS, ClassStatistics
from itn_tf.heads.whitened_means import USUAL_SCALE

_KEPT = "kept"
_NO_VOTES = (
    "The run that this was made from stored no held-out answers of its own head, so the expected "
    "error is that of whitened means on its network."
)


class KeptHeads(NamedTuple):
    """Those that learned from more than the statistics hold, and so go on voting as they are."""

    members: Sequence[Member]
    columns: Sequence[Sequence[int]]  # As in `Edits`.
    bias: np.ndarray

    def share_network(self, voter: Voter) -> bool:
        """Whether it reads a network that was trained with them."""
        trained = {n for own in self.members if own.head.reads == "features" for n in own.sources}
        return not voter.sources or bool(trained & set(voter.sources))


def restacked(
    old: Classifier, statistics: ClassStatistics, voters: Sequence[Voter], kept: KeptHeads | None
) -> Fitted:
    """A classifier on the `old` one's backbone."""
    scale = calibrate(statistics.held_out_cosines, statistics.queries.rows["label"], USUAL_SCALE)
    wide, named = _with_voted_queries(statistics), {str(n): own for n, own in enumerate(voters)}
    queries, logits = wide.queries, {n: wide.held_out(own.logits) for n, own in named.items()}
    held, warnings = HeldOut(queries.rows["label"], queries.rows["group"]), []
    is_unseen = np.isin(queries.rows["digest"], statistics.queries.rows["digest"])
    if kept:
        votes, means = queries.column("votes", kept.bias[None]), scale * wide.held_out_cosines
        has_votes = np.asarray(votes.any(1))
        rows, alike = (
            has_votes & (held.labels < len(kept.columns)),
            0 * means[:, : len(kept.columns)],
        )
        sharpness = held.subset(rows).scale(completed(votes, kept.columns, alike)[rows], 1.0)
        voted = completed(sharpness * votes, kept.columns, means)
        logits[_KEPT] = np.where(has_votes[:, None], voted, means)
        warnings += [_NO_VOTES] * bool(np.any(~has_votes & (queries.column("is_stand_in") == 0)))
        # On pictures that its network was trained on, a head is taken to do as the kept ones do.
        for name in (name for name, own in named.items() if kept.share_network(own)):
            own = held.subset(is_unseen).scale(logits[name][is_unseen], named[name].usual_scale)
            logits[name][~is_unseen] = logits[_KEPT][~is_unseen] / own
    counts, prior = statistics.moments()[0][: len(statistics.class_names)], statistics.frequencies
    expected = {_KEPT: 1.0} | {name: own.usual_scale for name, own in named.items()}
    needs = {_KEPT: (-1,)} | {name: own.sources for name, own in named.items()}

    def choose(rows: np.ndarray) -> Stack:
        some = {name: own[rows] for name, own in logits.items()}
        return fit_stack(some, expected, held.subset(rows), counts, needs, is_cautious=True)

    stack = choose(np.arange(len(held.labels)))
    heads = [Member(x.fit(statistics), stack.scales.get(n, 0), x.sources) for n, x in named.items()]
    parts: dict[str, Any] = {"heads": heads, "bias": stack.bias + np.log(prior), "scale": scale}
    answers = Answers(cross_validated(choose, logits, wide.query_folds) + np.log(prior), queries)
    if kept:
        weight, bias = float(stack.scales.get(_KEPT, 0)), parts["bias"].tolist()
        parts["edits"] = Edits(len(kept.members), kept.columns, sharpness, weight, bias)
        parts |= {"heads": [*kept.members, *heads], "bias": kept.bias}
        # A network seldom takes a picture that it was trained on for one of a later class.
        answers = answers.subset(is_unseen | (len(kept.columns) == len(counts)))
    elif len(heads) == 1 and heads[0].head is statistics.means:
        parts |= {"heads": (), "scale": heads[0].scale}
    is_frozen = statistics.pictures().rows["is_query"].all() and not statistics.has_sums
    metrics = measure(answers.real(), 1 - 1 / FOLDS, shift(statistics) if is_frozen else 0.0)
    metrics["warnings"] += warnings
    classifier = Classifier.of(old.backbone, statistics, old.resize, **parts)
    return Fitted(classifier, statistics, answers.real(), metrics)


def _with_voted_queries(statistics: ClassStatistics) -> ClassStatistics:
    """A picture that the first network was trained on may have been held out from another."""
    rows, first = statistics.rows.copy(), np.unique(statistics.rows["digest"], return_index=True)[1]
    rows["is_query"][first] |= statistics.column("votes", [[0]])[first].any(1)
    is_same = np.array_equal(rows["is_query"], statistics.rows["is_query"])
    return statistics if is_same else replace(statistics, rows=rows)
