"""Weighs several heads by their logits for held-out pictures (stacking)."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from itn_tf.heads.calibration import calibrate, doubtful_targets

# The prior's deviations: of a head's weight about an equal share, and of a class's bias for each
# factor of e by which its size is unusual.
_WEIGHT_DOUBT, _BIAS_DOUBT = 0.25, 1.0
# On validation pictures, classes that were added gained nearly all that they could by this, and
# the old ones lost half as much.
_CAUTION = 0.4
_LEAST_WEIGHT = 0.03
# A network stays if it lowers the loss by this many standard errors, and by this many nats.
_TIE_ERRORS, _TIE_NATS = 0.4, 0.003


class HeldOut(NamedTuple):
    """Pictures that logits are scored on."""

    labels: np.ndarray
    groups: np.ndarray

    def subset(self, rows: np.ndarray) -> "HeldOut":
        return HeldOut(self.labels[rows], self.groups[rows])

    def weights(self) -> np.ndarray:
        """Each class has the same, and together they weigh as much as the independent pictures."""
        shares = 1 / np.bincount(self.labels)[self.labels]
        return shares / max(shares.sum(), 1e-9) * len(np.unique(self.groups))

    def losses(self, logits: np.ndarray) -> np.ndarray:
        """Each picture's cross-entropy."""
        return -special.log_softmax(logits.astype(float), 1)[range(len(logits)), self.labels]

    def scale(self, logits: np.ndarray, expected: float) -> float:
        return calibrate(logits, self.labels, expected, self.weights())

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """The weighted mean, and its standard error. Pictures of one group err together."""
        weights, places = self.weights(), np.unique(self.groups, return_inverse=True)[1]
        mean, count = weights @ values / max(weights.sum(), 1e-9), weights.sum()
        totals = np.bincount(places, weights * (values - mean))
        return float(mean), float(np.sqrt(totals @ totals / max(count * (count - 1), 1e-9)))


class Stack(NamedTuple):
    """A weighted sum of logits."""

    scales: dict[str, float]  # For each head that it uses, the factor on its raw logits.
    shares: dict[str, float]  # The same for its calibrated logits.
    bias: np.ndarray  # [K]

    def logits(self, each: Mapping[str, np.ndarray]) -> np.ndarray:
        return sum(scale * each[name] for name, scale in self.scales.items()) + self.bias


def fit_stack(
    logits: Mapping[str, np.ndarray],
    expected: Mapping[str, float],
    held: HeldOut,
    counts: np.ndarray,
    needs: Mapping[str, Sequence[Hashable]] | None = None,
    is_cautious: bool = False,
) -> Stack:
    """The likeliest weights, under a prior that favours the plain average of calibrated heads.

    A head memorises a rare class and so finds too few new pictures of it. The bias corrects that.

    Args:
        expected: each head's usual scale.
        counts: of each class's training pictures.
        needs: the networks that each head reads. Heads that read the same share one vote.
        is_cautious: whether a class that is only a little smaller gets less of a bias.
    """
    names, size = list(logits), len(logits)
    scales = np.array([held.scale(logits[name], expected[name]) for name in names])
    each = np.stack([logits[name] for name in names], 2) * scales
    targets = doubtful_targets(each.mean(2), held.labels, held.weights())
    rarity = np.abs(np.log(counts) - np.log(counts).mean())
    rarity *= np.minimum(1, _CAUTION * rarity) if is_cautious else 1
    doubts = np.r_[[_WEIGHT_DOUBT] * size, _BIAS_DOUBT * rarity + 1e-2]
    reads = [tuple(needs[name]) if needs else name for name in names]
    start = np.r_[[1 / reads.count(own) / len(set(reads)) for own in reads], np.zeros(len(counts))]

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        values = start + doubts * z
        found = special.log_softmax(each @ values[:size] + values[size:], 1)
        errors = np.exp(found) * targets.sum(1, keepdims=True) - targets
        gradient = np.r_[np.tensordot(errors, each, 2), errors.sum(0)]
        return z @ z / 2 - np.sum(targets * found), z + doubts * gradient

    bounds = [(-share / _WEIGHT_DOUBT, None) for share in start[:size]]
    bounds += [(None, None)] * len(counts)
    values = start + doubts * optimize.minimize(loss, 0 * start, jac=True, bounds=bounds).x
    least = min(_LEAST_WEIGHT, values[:size].max())
    shares = {name: share for name, share in zip(names, values, strict=False) if share >= least}
    return Stack({n: w * scales[names.index(n)] for n, w in shares.items()}, shares, values[size:])


def cross_validated(
    choose: Callable[[np.ndarray], Stack], logits: Mapping[str, np.ndarray], folds: np.ndarray
) -> np.ndarray:
    """Each fold's logits by a stack that is chosen on the other rows, to allow for that choice."""
    found = np.zeros(next(iter(logits.values())).shape)
    for rows in (folds == fold for fold in np.unique(folds)):
        found[rows] = choose(~rows).logits({name: own[rows] for name, own in logits.items()})
    return found


def choose_stack(
    logits: Mapping[str, np.ndarray],
    expected: Mapping[str, float],
    held: HeldOut,
    counts: np.ndarray,
    needs: Mapping[str, Sequence[Hashable]],
    dearest_first: Sequence[Hashable],
) -> Stack:
    """`fit_stack`, without each network that the others do about as well without."""
    best = fit_stack(logits, expected, held, counts, needs)
    for network in dearest_first if len(held.labels) else ():
        if rest := {name: own for name, own in logits.items() if network not in needs[name]}:
            cheaper = fit_stack(rest, expected, held, counts, needs)
            gain, error = held.mean(
                held.losses(cheaper.logits(rest)) - held.losses(best.logits(logits))
            )
            if gain < max(_TIE_ERRORS * error, _TIE_NATS):
                best, logits = cheaper, rest
    return best
