"""A head for evidence that is a small part of the picture: multiple-instance learning."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from itn_tf.heads.linear import Head

# Chosen on validation pictures. Fuller whitening magnifies directions that are only noise.
_STEPS, _RATE, _RIDGE = 40, 0.03, 3.0


@dataclass(frozen=True)
class Patch(Head):
    """One linear score for each token and class, pooled over the picture by log-mean-exp."""

    reads = "tokens"
    kernel: np.ndarray  # [D, K]
    bias: np.ndarray  # [K]

    def logits(self, x: Any, ops: Any = np) -> Any:
        shape = -1, x.shape[1] * x.shape[2], self.kernel.shape[1]
        scores = ops.reshape(ops.reshape(x, (-1, x.shape[3])) @ self.kernel, shape)
        top = ops.max(scores, 1)
        return ops.log(ops.mean(ops.exp(scores - top[:, None]), 1)) + top + self.bias


def fit_patch(tokens: np.ndarray, labels: np.ndarray, decay: float) -> Patch:
    """Descends the class-balanced cross-entropy on whitened `[N, h, w, D]` tokens.

    Args:
        decay: the weight of ‖kernel‖²/2. The bias is free.
    """
    x = tokens.reshape(-1, tokens.shape[3]).astype(np.float32)
    x -= (centre := x.mean(0))
    some = x[:: 1 + len(x) // 30000]
    variances, axes = np.linalg.eigh(some.T @ some / len(some))
    gains = 1 / (variances.clip(0) + _RIDGE * variances.mean() + 1e-9)
    whitening = axes * np.sqrt(gains / (np.mean(gains * variances) + 1e-9))
    counts = np.bincount(labels)
    targets = np.eye(len(counts), dtype=np.float32)[labels]
    weights = (1 / counts[labels] / len(counts)).astype(np.float32)[:, None]
    kernel, first = np.zeros((2, len(centre), len(counts)), np.float32)
    bias, push, second = np.zeros((3, len(counts)), np.float32)
    for step in range(1, _STEPS + 1):
        scores = (x @ (whitening @ kernel)).reshape(len(labels), -1, len(counts))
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
    return Patch(whitening @ kernel, bias - centre @ whitening @ kernel)
