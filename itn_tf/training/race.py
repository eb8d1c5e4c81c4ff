"""Runs candidates fold by fold, and drops those that are clearly behind (racing)."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from itn_tf.training.candidates import SAMPLE, Candidate, Frozen
from itn_tf.training.folds import Folds

# A candidate is clearly behind if its log loss is this many times another's, and the gap is this
# many standard errors. One that is nearer can still improve a combination.
_RATIO, _STANDARD_ERRORS = 1.7, 2.0
# Nor may the gap be what one surprising picture could undo, whose loss is about this.
_SURPRISE = 4.0
_FINAL_WORK = 1000  # For the progress bar: roughly what the final fit takes.


class Race:
    """Every candidate that has begun.

    Attributes:
        logits: each candidate's `[N, K]` held-out logits; NaN where it has not been asked.
    """

    def __init__(self, folds: Folds) -> None:
        self.folds, self.logits = folds, dict[Candidate, np.ndarray]()
        self.folds_run: dict[Candidate, list[int]] = defaultdict(list)
        self._seconds, self._dropped = defaultdict[Any, float](float), set[Candidate]()
        self._numbers = np.unique(folds.numbers[folds.numbers >= 0]).tolist()

    def run(self, candidates: Sequence[Candidate]) -> None:
        bar = self.folds.bar
        for number, candidate in enumerate(candidates):
            waiting = candidates[number:]
            networks = {n for c in waiting if isinstance(c, Frozen) for n in c.networks}
            bar.total = (
                bar.n
                + sum(c.work() for c in waiting)
                + sum(n.work() for n in networks)
                + _FINAL_WORK
            )
            self._begin(candidate)
            for fold in self._numbers:
                if candidate not in self._dropped and fold not in self.folds_run[candidate]:
                    self._step(candidate, fold)
                    self._drop_if_behind(candidate, self.finished())
        for candidate in self.finished():  # An early one may be far behind a later one.
            self._drop_if_behind(candidate, self.finished())

    def screen(self, candidate: Frozen, rival: Candidate) -> bool:
        """Whether it keeps up with a rival on the first fold, given only a sample."""
        if not self.folds_run[rival]:
            self._begin(rival)
            self._step(rival, self._numbers[0])
        self._begin(candidate)
        found = candidate.held_out(self._numbers[0], SAMPLE)
        self.logits[candidate][
            np.flatnonzero(self.folds.numbers == self._numbers[0])[: len(found)]
        ] = found
        self._drop_if_behind(candidate, [rival])
        if candidate not in self._dropped:
            del self.logits[candidate]
        return candidate not in self._dropped

    def finished(self) -> list[Candidate]:
        done = (c for c in self.logits if len(self.folds_run[c]) == len(self._numbers))
        return [candidate for candidate in done if candidate not in self._dropped]

    def describe(self, candidate: Candidate) -> dict[str, Any]:
        """Its row in `metrics.json`. Errors and losses count each class the same."""
        rows = ~np.isnan(self.logits[candidate][:, 0])
        held = self.folds.held.subset(rows)
        wrong = self.logits[candidate][rows].argmax(1) != held.labels
        return {
            "name": candidate.name,
            "error": held.mean(wrong)[0] if rows.any() else None,
            "loss": held.mean(self._losses(candidate, rows))[0] if rows.any() else None,
            "images": int(rows.sum()),
            "dropped": candidate in self._dropped,
            "seconds": round(
                self._seconds[candidate] + sum(n.seconds for n in candidate.networks), 1
            ),
            "megabytes": round(candidate.parameters() * 4 / 1e6, 1),
        }

    def _begin(self, candidate: Candidate) -> None:
        data = self.folds.data
        self.folds.bar.set_postfix_str(candidate.name, refresh=False)
        self.logits.setdefault(candidate, np.full((len(data), len(data.class_names)), np.nan, "f"))

    def _step(self, candidate: Candidate, fold: int) -> None:
        started = time.monotonic() - sum(network.seconds for network in candidate.networks)
        self.logits[candidate][self.folds.numbers == fold] = candidate.held_out(fold)
        ended = time.monotonic() - sum(network.seconds for network in candidate.networks)
        self._seconds[candidate] += ended - started
        self.folds_run[candidate].append(fold)
        self.folds.bar.update(candidate.fold_work)

    def _losses(self, candidate: Candidate, rows: np.ndarray) -> np.ndarray:
        held, logits = self.folds.held.subset(rows), self.logits[candidate][rows]
        return held.losses(logits * held.scale(logits, candidate.scale))

    def _drop_if_behind(self, candidate: Candidate, rivals: Sequence[Candidate]) -> None:
        rows = ~np.isnan(self.logits[candidate][:, 0])
        held = self.folds.held.subset(rows)
        own, least = self._losses(candidate, rows), _SURPRISE / max(1, len(np.unique(held.groups)))
        for theirs in (self._losses(rival, rows) for rival in rivals):
            gap, error = held.mean(own - theirs)
            if gap > max(least, _STANDARD_ERRORS * error, (_RATIO - 1) * held.mean(theirs)[0]):
                self._dropped.add(candidate)
