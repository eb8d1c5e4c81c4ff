"""Pictures to learn from, with what the bank makes of each computed at most once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from itn_tf.data.stored import Images
from itn_tf.fewshot.bank import Bank
from itn_tf.heads.linear import dense


class Support(NamedTuple):
    """A few-shot task. Against the rest, the class is 0 and the rest is 1."""

    rows: np.ndarray  # of the `Pictures`
    labels: np.ndarray
    against_rest: bool

    def own_labels(self) -> range:
        """Those of all classes but the rest."""
        return range(1 if self.against_rest else self.labels.max() + 1)


class Pictures:
    """Episodes draw on the same pictures again and again, so they name them by row."""

    def __init__(self, bank: Bank, images: Images) -> None:
        self.bank, self.images = bank, images
        self._known: dict[tuple[str, int], np.ndarray] = {}

    def readout(self, name: str, rows: np.ndarray) -> np.ndarray:
        """The template's `features` or `embeddings`."""
        return self._recall(name, rows, self.bank.embed)

    def moved(self, rows: np.ndarray) -> np.ndarray:
        """The embeddings under the bank's `moved` origin."""
        affine = self.bank.moved.affine
        return self._recall(
            "moved", rows, lambda x: {"moved": self.bank.embed(x, affine)["embeddings"]}
        )

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """`[N, J]`: each component's logit for its own class."""

        def compute(images: np.ndarray) -> dict[str, np.ndarray]:
            pairs = zip(self.bank.affines, self.bank.heads, strict=True)
            each = [dense(self.bank.embed(images, a)["features"], head) for a, head in pairs]
            return {"scores": np.stack(each, 1)}

        return self._recall("scores", rows, compute)

    def _recall(
        self, name: str, rows: np.ndarray, compute: Callable[..., dict[str, np.ndarray]]
    ) -> np.ndarray:
        if new := [row for row in dict.fromkeys(rows) if (name, row) not in self._known]:
            for key, values in compute(self.images[new]).items():
                self._known.update(zip([(key, row) for row in new], values, strict=True))
        return np.stack([self._known[name, row] for row in rows])
