"""The classifiers that `train` compares, and those of them that are heads on frozen networks."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from itn_tf.heads.linear import Head
from itn_tf.heads.logistic import fit_logistic
from itn_tf.heads.patch import fit_patch
from itn_tf.heads.statistics import FOLDS, ClassStatistics
from itn_tf.heads.whitened_means import USUAL_SCALE
from itn_tf.training.networks import Network

SAMPLE = 1000  # Pictures that the patch head learns from, and that a large set is screened on.
PATCH_DECAYS = (0.1, 0.25)


class Candidate:
    """Anything that gives logits for the pictures of a fold, having learned from the others.

    Attributes:
        networks: the frozen ones that it reads, or the one that it trains.
        scale: the usual factor that calibrates its logits.
        fold_work: roughly, for the progress bar.
    """

    name: str
    networks: Sequence[Network]
    scale, fold_work = 1.0, 100.0

    def work(self) -> float:
        """Of all its folds and its final fit, without embedding."""
        return (FOLDS + 1) * self.fold_work

    def parameters(self) -> int:
        return sum(network.backbone.count_params() for network in self.networks)

    def held_out(self, fold: int) -> np.ndarray:
        raise NotImplementedError

    def final(self) -> list[tuple[Head, Sequence[Network]]]:
        """Heads whose mean is its answer after learning from all folds, with what they read."""
        raise NotImplementedError


class Pooled(Candidate):
    """A head on the embeddings of frozen networks."""

    def __init__(self, kind: str, networks: Sequence[Network]) -> None:
        self.name, self.networks = f"{' + '.join(n.name for n in networks)}: {kind}", networks
        self.fit, self.scale = POOLED_HEADS[kind]
        self.folds = networks[0].folds
        self.fold_work = 40 + 0.05 * len(self.folds.data) * self.folds.views

    def views(self, count: int | None = None) -> np.ndarray:
        return np.concatenate(
            [n.first_views(count) if count else n.views for n in self.networks], 2
        )

    def logits(self, views: np.ndarray, held: np.ndarray) -> np.ndarray:
        return self.fit(self.folds.statistics(views, ~held)).logits(views[0, held].astype("f"))

    def held_out(self, fold: int) -> np.ndarray:
        return self.logits(self.views(), self.folds.numbers == fold)

    def final(self) -> list[tuple[Head, Sequence[Network]]]:
        return [(self.fit(self.folds.statistics(self.views())), self.networks)]


# How each is fitted to class statistics, and its usual scale.
POOLED_HEADS: dict[str, tuple[Callable[[ClassStatistics], Head], float]] = {
    "whitened means": (ClassStatistics.whitened_means, USUAL_SCALE),
    "logistic": (fit_logistic, 1.5),
}


class Patches(Candidate):
    """The patch head on a frozen network's tokens."""

    scale = 3.0

    def __init__(self, network: Network, decay: float) -> None:
        self.name = f"{network.name}: patches, decay {decay}"
        self.networks, self.decay, self.folds = [network], decay, network.folds
        classes = len(self.folds.data.class_names)
        self.fold_work = min(len(self.folds.data), SAMPLE) * (0.4 + classes / 30)

    def _tokens(self, end: int | None = None) -> Iterator[np.ndarray]:
        return (own["0.tokens"] for own in self.networks[0].chunks(end))

    def _fit(self, fold: int) -> Head:
        tokens = np.concatenate(list(self._tokens(SAMPLE)))
        rows = np.flatnonzero(self.folds.numbers[: len(tokens)] != fold)
        return fit_patch(tokens[rows], self.folds.data.labels[rows], self.decay)

    def held_out(self, fold: int) -> np.ndarray:
        head, is_held = self._fit(fold), iter(self.folds.numbers == fold)
        held = (own[[next(is_held) for _ in own]].astype("f") for own in self._tokens())
        return np.concatenate([head.logits(tokens) for tokens in held])

    def final(self) -> list[tuple[Head, Sequence[Network]]]:
        return [(self._fit(FOLDS), self.networks)]
