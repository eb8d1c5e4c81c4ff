"""The proxy by which a frozen network judges the ranges of its views."""

import math
from collections.abc import Sequence

import numpy as np

from itn_tf.backbones.catalog import architecture_of, make_backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import conform_array
from itn_tf.data.splits import folds
from itn_tf.heads.stacking import HeldOut
from itn_tf.heads.whitened_means import USUAL_SCALE, fit_whitened_means
from itn_tf.warps.families import Warp

_SIDE, _FOLDS, _RANK = 112, 4, 96


class FrozenProxy:
    """A `Proxy`: whitened means on the named network itself, at a small size."""

    # It has one view of each width to learn from, where the head that is served has several.
    tolerances = 0.07, 0.25

    def __init__(self, network: str, data: Labelled, seed: int, rows: np.ndarray) -> None:
        some, patch = data[rows], architecture_of(network).patch
        scale = _SIDE / math.sqrt(data.shape[0] * data.shape[1]) / patch
        height, width = (max(1, round(side * scale)) * patch for side in data.shape[:2])
        self._images = conform_array(some.images, (height, width, 3))
        self._embed = Embedder(make_backbone(network, (height, width, 3)), ["embeddings"])
        self.labels, self.plain = some.labels, self._embed(self._images)["embeddings"]
        self._held = HeldOut(np.unique(some.labels, return_inverse=True)[1], some.groups())
        self._folds = folds(*self._held, _FOLDS, seed)
        self._random = np.random.default_rng(seed)
        self.chance = math.log(self._held.labels.max() + 1)

    def views(self, warp: Warp, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        amounts = np.zeros((len(self.labels), len(warp.parameters)))
        shape = len(amounts), len(columns)
        signs = 1 if warp.parameters == ["mirror"] else self._random.choice([-1, 1], shape)
        amounts[:, columns] = signs * self._random.uniform(0.5, 1, shape)
        found = self._embed(self._images, warp=(warp, amounts))["embeddings"]
        return found[None], found

    def losses(self, views: np.ndarray, queries: np.ndarray) -> np.ndarray:
        labels, classes = self._held.labels, range(self._held.labels.max() + 1)
        logits = np.zeros((*queries.shape[:2], len(classes)))
        for held in (self._folds == fold for fold in np.unique(self._folds)):
            if (known := np.unique(labels[~held])).size:
                means = np.stack([views[:, ~held & (labels == c)].mean((0, 1)) for c in known])
                residuals = np.vstack(views[:, ~held] - means[known.searchsorted(labels[~held])])
                head = fit_whitened_means(means, means, residuals / len(residuals) ** 0.5, _RANK)
                logits[np.ix_(np.arange(len(queries)), held, known)] = [
                    head.logits(own[held]) for own in queries
                ]
        return np.stack([self._held.losses(z * self._held.scale(z, USUAL_SCALE)) for z in logits])
