"""The classifiers that `train` compares, and those of them that are heads on frozen networks."""

from collections.abc import Sequence

import numpy as np

from itn_tf.heads.linear import Head
from itn_tf.heads.refitting import POOLED_HEADS, Voter, patch_voter, pooled_voter
from itn_tf.heads.statistics import FOLDS, ClassStatistics
from itn_tf.heads.whitened_means import WhitenedMeans
from itn_tf.training.networks import Network

SAMPLE = 1000  # Pictures that a large set is screened on.
# The patch heads' names, with the settings of `fit_patch`.
PATCHES = {"patches, decay 0.1": (0.1, 0), "patches, decay 0.25": (0.25, 0)}
PATCHES["patches, with warps"] = (0.1, 1)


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


class Frozen(Candidate):
    """A head on frozen networks."""

    def __init__(self, name: str, voter: Voter, networks: Sequence[Network]) -> None:
        self.name, self.networks = f"{' + '.join(n.name for n in networks)}: {name}", networks
        self.voter, self.scale, self.folds = voter, voter.usual_scale, networks[0].folds
        self.fold_work = 40 + 0.05 * len(self.folds.data) * self.folds.views

    def statistics(self, count: int | None = None) -> ClassStatistics:
        """Of the first pictures."""
        each = [network.first_views(count) if count else network.views for network in self.networks]
        tokens = {"tokens": each[0]["0.tokens"]} if self.voter.kind.reads == "tokens" else {}
        return self.folds.statistics(np.concatenate([x["embeddings"] for x in each], 2), **tokens)

    def held_out(self, fold: int, count: int | None = None) -> np.ndarray:
        every = self.statistics(count)
        held = self.folds.numbers[: len(every.rows) // self.folds.views] == fold
        known = every.subset(np.tile(~held, self.folds.views))
        return self.voter.logits(known, every.subset(np.flatnonzero(held)))

    def final(self) -> list[tuple[Head, Sequence[Network]]]:
        return [(self.voter.fit(self.statistics()), self.networks)]


def pooled(networks: Sequence[Network], kind: type[Head] = WhitenedMeans) -> Frozen:
    return Frozen(POOLED_HEADS[kind][0], pooled_voter(kind), networks)


def frozen_candidates(networks: Sequence[Network]) -> list[Frozen]:
    found = [pooled([network], kind) for kind in POOLED_HEADS for network in networks]
    if len(networks) > 1:
        found.insert(len(networks), pooled(networks))
    for name, (decay, warped) in PATCHES.items() if networks and networks[0].has_tokens else ():
        if not warped or networks[0].folds.views > 1:
            found.append(Frozen(name, patch_voter(decay, warped), networks[:1]))
    return found
