"""Makes probabilities mean what they say, and measures whether they do."""

import numpy as np
from scipy import optimize, special

# How far held-out pictures may move a scale from the expected one: a deviation of its logarithm.
_SCALE_DOUBT = 0.5


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 10) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width (ECE)."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, correct - confidence)).sum() / len(confidence))


def outcomes(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each prediction's confidence, and whether it is correct."""
    return special.softmax(logits.astype(float), 1).max(1), logits.argmax(1) == labels


def fit_scale(logits: np.ndarray, targets: np.ndarray, expected: float | None = None) -> float:
    """The factor on `[N, K]` logits under which `[N, K]` target probabilities are likeliest.

    Args:
        expected: the centre of a prior, for when there are too few targets to go by.
    """

    def loss(log_scale: float) -> float:
        prior = 0 if expected is None else ((log_scale - np.log(expected)) / _SCALE_DOUBT) ** 2 / 2
        return float(prior - (targets * special.log_softmax(np.exp(log_scale) * logits, 1)).sum())

    logits = logits.astype(float)
    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-12, 7), method="bounded").x))


def doubtful_targets(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted one-hot rows, with the doubt that so many held-out pictures leave.

    After N right answers, the next is wrong with probability 1/(N + 2), as Laplace reckoned.
    """
    classes, doubt = np.arange(logits.shape[1]), 1 / (weights.sum() + 2)
    truth = classes == labels[:, None]
    runners_up = classes == np.where(truth, -np.inf, logits).argmax(1)[:, None]
    return weights[:, None] * ((1 - doubt) * truth + doubt * runners_up)


def calibrate(
    logits: np.ndarray, labels: np.ndarray, expected: float, weights: np.ndarray | None = None
) -> float:
    """`fit_scale` for held-out pictures."""
    weights = np.ones(len(labels)) if weights is None else weights
    return fit_scale(logits, doubtful_targets(logits, labels, weights), expected)
