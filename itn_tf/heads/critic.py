"""Introspection in feature space: a small critic, trained against its own Langevin samples.

The chains move in a few dozen dimensions and never touch a picture, so this takes a tenth of a
second and works on a frozen backbone.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from itn_tf.heads.linear import dense

# Chosen on validation pictures.
_HIDDEN, _STEPS, _BATCH, _RATE = 128, 100, 128, 0.01
_LANGEVIN_STEPS, _STEP_SIZE, _NOISE = 3, 0.04, 0.05


def unit(x: Any, ops: Any = np) -> Any:
    return x / ops.sqrt(ops.sum(x * x, 1, keepdims=True) + 1e-12)


def critic_scores(points: Any, hidden: Any, output: Any, ops: Any = np) -> Any:
    """`[N]` logits that the directions of `[N, D]` points are real, by one hidden layer."""
    return (ops.maximum(dense(unit(points, ops), hidden), 0.0) @ output)[:, 0]


def fit_critic(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `hidden` and `output` weights, by Adam. Chains start from a Gaussian like the points."""
    random, points, size = np.random.default_rng(0), unit(points), points.shape[1]
    hidden = np.vstack([random.standard_normal((size, _HIDDEN), "f"), np.zeros(_HIDDEN, "f")])
    output = random.standard_normal((_HIDDEN, 1), "f") / _HIDDEN
    moments = [np.zeros((2, *weights.shape), "f") for weights in (hidden, output)]
    is_real = np.repeat(np.array([[1], [0]], "f"), _BATCH, 0)
    for _ in range(_STEPS):
        fake = random.standard_normal((_BATCH, size), "f") * points.std(0)
        for _ in range(_LANGEVIN_STEPS):
            ascent = (dense(fake, hidden) > 0) * output.T @ hidden[:-1].T
            noise = random.standard_normal(fake.shape, "f") * (_NOISE / size**0.5)
            fake += _STEP_SIZE * unit(ascent) + noise
        x = np.vstack([points[random.integers(len(points), size=_BATCH)], unit(fake)])
        active = np.maximum(dense(x, hidden), 0)
        errors = expit(active @ output) - is_real
        inner = errors * output.T * (active > 0)
        gradients = np.vstack([x.T @ inner, inner.sum(0)]), active.T @ errors
        for weights, moment, gradient in zip((hidden, output), moments, gradients, strict=True):
            moment[0] += 0.1 * (gradient - moment[0])
            moment[1] += 0.01 * (gradient**2 - moment[1])
            weights -= _RATE * moment[0] / (np.sqrt(moment[1]) + 1e-6)
    return hidden, output
