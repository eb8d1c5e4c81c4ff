"""Calibrates PLDA by episodes among a bank's own classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from itn_tf.heads.calibration import calibrate, calibration_error, outcomes
from itn_tf.heads.plda import PLDA, fit_plda

SHOTS = (1, 2, 5, 10, 20, 50)
_FOLDS, _TRIALS, _QUERIES, _MOST_WAYS = 3, 120, 10, 5
# On new classes, the log densities of a bank of J are worth about this × (5 + J) dimensions.
_DIMENSIONS_TRUSTED = 12


class BankCalibration(NamedTuple):
    """Corrections to PLDA's log densities, with an entry for each of `SHOTS`."""

    rest_scale: np.ndarray  # For one class against the rest: logit = scale·ratio + bias.
    rest_bias: np.ndarray
    rest_error: np.ndarray  # The calibration error that is left; NaN where it is unknown.
    ways_scale: np.ndarray  # For several classes.
    ways_error: np.ndarray

    def at(self, shots: np.ndarray | int) -> "BankCalibration":
        """The entries for any number of shots; for one number a class, at their geometric mean."""
        place = np.mean(np.log(shots))
        return BankCalibration(*(np.asarray(np.interp(place, np.log(SHOTS), v)) for v in self))


def calibrate_bank(classes: Sequence[np.ndarray], seed: int) -> BankCalibration:
    """Fits the corrections on episodes among bank classes that the PLDA in use has not seen."""
    cautious = min(_DIMENSIONS_TRUSTED * (5 + len(classes)) / classes[0].shape[1], 0.3)
    if len(classes) < 2 * _FOLDS:  # What so few would fit is far too confident on new classes.
        return BankCalibration(*np.outer([cautious, 0, np.nan, cautious, np.nan], [1] * len(SHOTS)))
    random, folds, entries = np.random.default_rng(seed), [], []
    for held in np.array_split(order := random.permutation(len(classes)), _FOLDS):
        plda = fit_plda([classes[i] for i in order if i not in held])
        folds.append((plda, [plda.project(classes[i].astype(np.float32)) for i in held]))
    ways = min(_MOST_WAYS, *(len(points) for _, points in folds))
    for shots in SHOTS:
        trials = [_episode(*folds[i % _FOLDS], ways, shots, random) for i in range(_TRIALS)]
        ratios, is_rest, logits, labels = map(np.concatenate, zip(*trials, strict=True))
        spread, factor = ratios.std() + 1e-6, calibrate(logits, labels, cautious)
        platt = LogisticRegression().fit(ratios[:, None] / spread, ~is_rest)
        scale, bias = max(1e-3, platt.coef_.item()) / spread, platt.intercept_.item()
        pairs = (np.outer(scale * ratios + bias, [1, 0]), is_rest), (factor * logits, labels)
        errors = [calibration_error(*outcomes(*pair)) for pair in pairs]
        entries.append((scale, bias, errors[0], factor, errors[1]))
    return BankCalibration(*np.array(entries).T)


def _episode(
    plda: PLDA, classes: Sequence[np.ndarray], ways: int, shots: int, random: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Likelihood ratios of the first class against the rest, and log densities of all the ways."""
    means, counts, queries = [], [], []
    for index in random.choice(len(classes), ways, replace=False):
        points = random.permutation(classes[index])
        counts.append(min(shots, len(points) - 1))
        means.append(points[: counts[-1]].mean(0))
        queries.append(np.resize(points[counts[-1] :], (_QUERIES, points.shape[1])))
    head = plda.given(np.stack([*means, means[0]]), np.array([*counts, 0]))
    scores, labels = head.log_densities(np.vstack(queries)), np.arange(ways).repeat(_QUERIES)
    rows = np.r_[:_QUERIES, random.choice(np.flatnonzero(labels), _QUERIES, replace=False)]
    return scores[rows, 0] - scores[rows, -1], rows >= _QUERIES, scores[:, :-1], labels
