"""A head for evidence that is a small part of the picture: multiple-instance learning."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from itn_tf.heads.linear import Head, log_sum_exp
from itn_tf.heads.statistics import ClassStatistics

# Chosen on validation pictures. Fuller whitening magnifies directions that are only noise.
_STEPS, _RATE, _RIDGE = 40, 0.03, 3.0
_MOST_VIEWS = 3000


@dataclass(frozen=True)
class Patch(Head):
    """One linear score for each token and class, pooled over the picture by log-mean-exp."""

    reads, usual_scale = "tokens", 3.0
    kernel: np.ndarray  # [D, K]
    bias: np.ndarray  # [K]
    recipe: np.ndarray = field(default_factory=lambda: np.zeros(2))  # `fit_patch`'s settings

    def logits(self, x: Any, ops: Any = np) -> Any:
        shape = -1, x.shape[1] * x.shape[2], self.kernel.shape[1]
        scores = ops.reshape(ops.reshape(x, (-1, x.shape[3])) @ self.kernel, shape)
        return log_sum_exp(scores, ops, 1) - math.log(shape[1]) + self.bias

    def condensed_logits(self, tokens: np.ndarray) -> np.ndarray:
        """Nearly the same, from `condensed` tokens."""
        scores = (tokens := tokens.astype(np.float32))[..., :-1] @ self.kernel
        return special.logsumexp(scores, 1, tokens[..., -1:]) + self.bias


def fit_patch(statistics: ClassStatistics, decay: float, warped: float = 0) -> Patch:
    """Descends the class-balanced cross-entropy on the statistics' tokens, whitened.

    Args:
        decay: the weight of ‖kernel‖²/2. The bias is free.
        warped: 1 to learn from warped views too, although a warp may cut the evidence out.
    """
    own = statistics if warped else statistics.pictures()
    own = own.subset(own.columns["tokens"][:, 0, -1] > 0).own(_MOST_VIEWS)
    places = np.unique(own.rows["digest"], return_inverse=True)[1]
    parts = 1 / np.bincount(places)[places]  # A picture's views weigh 1 together.
    tokens, labels = own.columns["tokens"].astype(np.float32), own.rows["label"]
    x, shares = tokens[..., :-1].reshape(-1, tokens.shape[2] - 1).copy(), tokens[..., -1:]
    x -= (centre := shares.ravel() @ x / len(labels))
    some = (x * np.sqrt(shares * shares.shape[1]).reshape(-1, 1))[:: 1 + len(x) // 10000 * 2]
    variances, axes = np.linalg.eigh(some.T @ some / len(some))
    gains = 1 / (variances.clip(0) + _RIDGE * variances.mean() + 1e-9)
    whitening = axes * np.sqrt(gains / (np.mean(gains * variances) + 1e-9))
    counts, offsets = np.bincount(labels, parts), np.log(shares + 1e-30)
    targets = np.eye(len(counts), dtype=np.float32)[labels]
    weights = (parts / counts[labels] / len(counts)).astype(np.float32)[:, None]
    kernel, first = np.zeros((2, len(centre), len(counts)), np.float32)
    bias, push, second = np.zeros((3, len(counts)), np.float32)
    for step in range(1, _STEPS + 1):
        scores = (x @ (whitening @ kernel)).reshape(len(labels), -1, len(counts)) + offsets
        scores -= (top := scores.max(1, keepdims=True))
        totals = np.exp(scores, out=scores).sum(1, keepdims=True)
        logits = (np.log(totals) + top)[:, 0] + bias
        errors = (special.softmax(logits, 1) - targets) * weights
        scores *= errors[:, None] / totals
        gradient = whitening.T @ (x.T @ scores.reshape(len(x), -1)) + decay * kernel
        # Adam, with one second moment for each class, so that the whitening keeps its meaning.
        first, second = 0.8 * first + 0.2 * gradient, 0.95 * second + 0.05 * (gradient**2).mean(0)
        push, pace = 0.8 * push + errors.sum(0), 1 - (step - 1) / _STEPS
        kernel -= (
            pace * _RATE * first / (1 - 0.8**step) / np.sqrt(second / (1 - 0.95**step) + 1e-18)
        )
        bias -= pace * push
    return Patch(whitening @ kernel, bias - centre @ whitening @ kernel, np.array([decay, warped]))
