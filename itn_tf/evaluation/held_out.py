"""What a classifier's answers for held-out training pictures say of it, and of their labels."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from itn_tf.evaluation.expected_error import expected_error, too_few
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.linear import log_odds
from itn_tf.heads.stacking import HeldOut
from itn_tf.heads.statistics import FOLDS, ClassStatistics


class Answers(NamedTuple):
    """Calibrated `[N, K]` logits, each of a classifier that had not learned from that picture."""

    logits: np.ndarray
    pictures: ClassStatistics  # A row for each.

    @property
    def labels(self) -> np.ndarray:
        return self.pictures.rows["label"]

    @property
    def wrong(self) -> np.ndarray:
        return np.asarray(self.logits.argmax(1) != self.labels)

    @property
    def held(self) -> HeldOut:
        return HeldOut(self.labels, self.pictures.rows["group"])

    def subset(self, rows: np.ndarray) -> "Answers":
        return Answers(self.logits[rows], self.pictures.subset(rows))

    def real(self) -> "Answers":
        """Without stand-ins, which would flatter."""
        return self.subset(self.pictures.column("is_stand_in") == 0)

    def suspects(self) -> "Answers":
        """The pictures for which another class is likelier than their label, by most first."""
        own = self.logits[np.arange(len(self.labels)), self.labels]
        order = np.argsort(own - self.logits.max(1), kind="stable")
        return self.subset(order[(self.wrong & (self.pictures.column("name", [""]) != ""))[order]])

    def noted_in(self, statistics: ClassStatistics) -> ClassStatistics:
        answer = np.array(statistics.class_names)[self.logits.argmax(1)]
        digests, folds = self.pictures.rows["digest"], statistics.fold_numbers
        # Pictures keep their folds, so that an edit's gains and losses are not the luck of a deal.
        dealt = (folds >= 0) & (folds < FOLDS)
        statistics = statistics.noting(statistics.rows["digest"][dealt], fold=folds[dealt] + 1)
        return statistics.noting(digests, answer=answer, sureness=log_odds(self.logits))


class Fitted(NamedTuple):
    """What `train` and `adapt` make."""

    classifier: Classifier
    statistics: ClassStatistics
    answers: Answers
    metrics: dict[str, Any]


def changes(answers: Answers) -> dict[str, Any]:
    """Beside the held-out answers that the pictures had before the classifier was edited."""
    names, before = np.array(answers.pictures.class_names), answers.pictures.column("answer", [""])
    shared = answers.subset(before != "")
    was_wrong, classes = before[before != ""] != names[shared.labels], dict[str, Any]()
    for label in np.unique(shared.labels):
        old, new = (1 - wrong[shared.labels == label].mean() for wrong in (was_wrong, shared.wrong))
        classes |= {str(names[label]): [float(old), float(new)]} if old != new else {}
    return {
        "pictures": len(was_wrong),
        "better": shared.pictures.column("name", [""])[was_wrong & ~shared.wrong].tolist(),
        "worse": shared.pictures.column("name", [""])[shared.wrong & ~was_wrong].tolist(),
        "recall": dict(sorted(classes.items(), key=lambda item: item[1][1] - item[1][0])),
    }


def measure(answers: Answers, trained_share: float = 1.0, shift: float = 0.0) -> dict[str, Any]:
    """Its arguments are those of `expected_error`."""
    names, labels, wrong = answers.pictures.class_names, answers.labels, answers.wrong
    suspects, frequencies = answers.suspects(), answers.pictures.frequencies
    return expected_error(wrong, answers.held, frequencies, trained_share, shift) | {
        "expected_recall": {
            names[c]: float(1 - wrong[labels == c].mean()) for c in np.unique(labels)
        },
        "warnings": too_few(answers.held, names),
        "suspect_labels": suspects.pictures.column("name", [""]).tolist(),
        "likelier_classes": [
            [names[own.argmax()], float(special.softmax(own).max())] for own in suspects.logits
        ],
    }
