"""Corrects PLDA's confidence, by episodes among a bank's own classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from itn_tf.interpolation.plda import PLDA, fit_plda
from itn_tf.knowledge.calibration import calibration_error, fit_scale, outcomes

SHOTS = (1, 2, 5, 10, 20, 50)
_FOLDS = 3
_TRIALS = 120
_QUERIES = 10
_MOST_WAYS = 5
# On new classes, the log densities of a bank of J are worth about this × (5 + J) dimensions.
_DIMENSIONS_TRUSTED = 12


class Calibration(NamedTuple):
    """Corrections to PLDA's log densities, with an entry for each of `SHOTS`."""

    rest_scale: np.ndarray  # For one class against the rest: logit = scale·ratio + bias.
    rest_bias: np.ndarray
    rest_error: np.ndarray  # The calibration error that is left; NaN where it is unknown.
    ways_scale: np.ndarray  # For several classes.
    ways_error: np.ndarray

    def at(self, shots: np.ndarray | int) -> "Calibration":
        """The entries for any number of shots; for one number a class, at their geometric mean."""
        place = np.mean(np.log(shots))
        return Calibration(*(np.asarray(np.interp(place, np.log(SHOTS), v)) for v in self))


def leave_one_out(
    plda: PLDA, points: np.ndarray, labels: np.ndarray, means: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Log densities and labels of the pictures, each left out of a class that has others."""
    rows = np.flatnonzero(counts[labels] > 1)
    logits = plda.score(points[rows], means, counts)
    for logit, row in zip(logits, rows, strict=True):
        label, others = labels[row], counts[labels[row]] - 1
        mean = (means[label] * counts[label] - points[row]) / others
        logit[label] = plda.score(points[row, None], mean[None], np.array([others]))[0, 0]
    return logits, labels[rows]


def calibrate(classes: Sequence[np.ndarray], seed: int) -> Calibration:
    """Fits the corrections on episodes among bank classes that the PLDA in use has not seen."""
    if len(classes) < 2 * _FOLDS:
        # Too few to spare any: what they would fit is far too confident on new classes.
        scale = min(_DIMENSIONS_TRUSTED * (5 + len(classes)) / classes[0].shape[1], 0.3)
        return Calibration(*np.outer([scale, 0, np.nan, scale, np.nan], np.ones(len(SHOTS))))
    random = np.random.default_rng(seed)
    order, folds = random.permutation(len(classes)), []
    for held in np.array_split(order, _FOLDS):
        plda = fit_plda([classes[i] for i in order if i not in held])
        folds.append((plda, [plda.project(classes[i].astype(np.float32)) for i in held]))
    ways = min(_MOST_WAYS, *(len(points) for _, points in folds))
    entries = []
    for shots in SHOTS:
        trials = [_episode(*folds[i % _FOLDS], ways, shots, random) for i in range(_TRIALS)]
        ratios, is_rest, logits, labels = map(np.concatenate, zip(*trials, strict=True))
        scale, bias = _fit_logistic(ratios, is_rest)
        rest = np.stack([scale * ratios + bias, np.zeros(len(ratios))], 1)
        factor = fit_scale(logits, _smoothed(labels, ways))
        errors = [
            calibration_error(*outcomes(*pair))
            for pair in ((rest, is_rest), (factor * logits, labels))
        ]
        entries.append((scale, bias, errors[0], factor, errors[1]))
    return Calibration(*np.array(entries).T)


def _episode(
    plda: PLDA, classes: Sequence[np.ndarray], ways: int, shots: int, random: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Likelihood ratios of the first class against the rest, and log densities of all the ways."""
    means, counts, queries = [], [], []
    for index in random.choice(len(classes), ways, replace=False):
        points = classes[index][random.permutation(len(classes[index]))]
        counts.append(min(shots, max(1, len(points) - 1)))
        means.append(points[: counts[-1]].mean(0))
        rest = points[min(counts[-1], len(points) - 1) :]
        queries.append(rest[np.arange(_QUERIES) % len(rest)])
    scores = plda.score(
        np.concatenate(queries), np.stack([*means, means[0]]), np.array([*counts, 0])
    )
    rows = np.r_[
        :_QUERIES, random.choice(np.arange(_QUERIES, len(scores)), _QUERIES, replace=False)
    ]
    labels = np.repeat(np.arange(ways), _QUERIES)
    return scores[rows, 0] - scores[rows, -1], rows >= _QUERIES, scores[:, :-1], labels


def _smoothed(labels: np.ndarray, classes: int) -> np.ndarray:
    """One-hot targets with a little doubt, which keeps the scale finite where nothing is wrong."""
    return 0.998 * np.eye(classes)[labels.astype(int)] + 0.002 / classes


def _fit_logistic(ratios: np.ndarray, is_rest: np.ndarray) -> tuple[float, float]:
    targets, spread = _smoothed(is_rest, 2)[:, 0], float(ratios.std()) + 1e-6

    def loss(point: np.ndarray) -> float:
        logits = point[0] * ratios / spread + point[1]
        return float(np.mean(np.logaddexp(0, logits) - targets * logits))

    scale, bias = optimize.minimize(loss, [1.0, 0.0], bounds=[(1e-3, None), (None, None)]).x
    return scale / spread, bias
