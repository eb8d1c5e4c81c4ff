"""The training pictures in folds, and what each backbone makes of them, computed once."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from itn_tf.backbones.embedder import Embedder
from itn_tf.data.labelled import Labelled
from itn_tf.data.splits import folds, turns
from itn_tf.files import read_arrays, reading, write_arrays
from itn_tf.heads.stacking import HeldOut
from itn_tf.heads.statistics import FOLDS, ClassStatistics
from itn_tf.runs.progress import progress_bar
from itn_tf.warps.policy import WarpPolicy

CHUNK = 125  # Pictures that are embedded and stored at once.
Arrays = dict[str, np.ndarray]


class Folds:
    """The pictures, ordered so that classes take turns; any first part is a balanced sample.

    Attributes:
        numbers: their folds. A picture in none has −1, and is always trained on.
        policy: of the frozen networks.
        bar: the progress of all work, in units of a pass of a ResNet-18 over one picture.
    """

    def __init__(
        self, data: Labelled, policy: WarpPolicy, views: int, seed: int, cache: Path
    ) -> None:
        order = np.random.default_rng(seed).permutation(len(data))
        self.data = data = data[
            np.argsort(turns(data.labels[order])[order.argsort()], kind="stable")
        ]
        self.held, self.cache = HeldOut(data.labels, data.groups()), cache
        self.numbers = _fold_numbers(data, seed)
        self.policy, self.seed, self.views = policy, seed, views if policy.warp.parameters else 1
        self.bar = progress_bar("Comparing", 1, unit="")

    def kept(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        """What `compute` gives, from disk if a run that was killed got that far."""
        if not (path := self.cache / f"{name}.npz").exists():
            write_arrays(path, compute())
        with reading(path, "Delete it, and run the command again."):
            return read_arrays(path)

    def chunks(
        self, name: str, embed: Callable[[], Embedder], policy: WarpPolicy, end: int | None = None
    ) -> Iterator[Arrays]:
        """The `Embedder.views` of the first `end` pictures."""

        def compute(start: int) -> Arrays:
            some, seed = self.data[start : start + CHUNK], [self.seed, start]
            found = embed().views(some, policy, self.views, seed)
            seen = found["embeddings"]  # There is one view, if the policy has no warp.
            found["embeddings"] = np.resize(seen, (self.views, *seen.shape[1:]))
            return {key: own.astype(np.float16) for key, own in found.items()}

        for start in range(0, min(len(self.data), end or len(self.data)), CHUNK):
            yield self.kept(f"views-{name}-{start}", partial(compute, start))

    def statistics(self, views: np.ndarray, **columns: np.ndarray) -> ClassStatistics:
        """Of the first pictures, which have these views."""
        return ClassStatistics().with_pictures(self.data[: views.shape[1]], views, **columns)


def _fold_numbers(data: Labelled, seed: int) -> np.ndarray:
    """Each picture's fold, or −1 in a class whose pictures all fall in one fold."""
    numbers = folds(data.labels, data.groups(), FOLDS, seed)
    for own in (data.labels == label for label in range(len(data.class_names))):
        if len(np.unique(numbers[own])) == 1:
            numbers[own] = -1
    return numbers
