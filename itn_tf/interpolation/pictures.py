"""Pictures to learn from, with what the bank makes of each computed at most once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from itn_tf.data.stored import Images
from itn_tf.interpolation.heads import dense
from itn_tf.interpolation.network import Outputs
from itn_tf.interpolation.store import Bank


class Support(NamedTuple):
    """A few-shot task. Against the rest, the class is 0 and the rest is 1."""

    rows: np.ndarray  # of the `Pictures`
    labels: np.ndarray
    against_rest: bool

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1


class Pictures:
    """Episodes draw on the same pictures again and again, so they name them by row."""

    def __init__(self, bank: Bank, images: Images) -> None:
        self.bank, self.images = bank, images
        self._outputs: dict[int, np.ndarray] = {}
        self._scores: dict[int, np.ndarray] = {}

    def outputs(self, rows: np.ndarray) -> Outputs:
        """The template's outputs."""
        network = self.bank.network
        joined = self._recall(self._outputs, rows, lambda x: np.concatenate(network.run(x), 1))
        return Outputs(*np.split(joined, [network.feature_size], 1))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """`[N, J]`: each component's logit for its own class."""
        bank = self.bank

        def compute(images: np.ndarray) -> np.ndarray:
            pairs = zip(bank.affines, bank.heads, strict=True)
            return np.stack([dense(bank.network.run(images, a).features, h) for a, h in pairs], 1)

        return self._recall(self._scores, rows, compute)

    def _recall(
        self,
        known: dict[int, np.ndarray],
        rows: np.ndarray,
        compute: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        if new := [row for row in dict.fromkeys(rows) if row not in known]:
            known.update(zip(new, compute(self.images[new]), strict=True))
        return np.stack([known[row] for row in rows])
