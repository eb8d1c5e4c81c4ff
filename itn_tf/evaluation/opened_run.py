"""What a run makes of picture files, beyond what its export says."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from itn_tf.backbones.embedder import Embedder
from itn_tf.data.marks import mark
from itn_tf.data.pictures import PictureReader
from itn_tf.data.pixels import conformer
from itn_tf.errors import UserError
from itn_tf.heads.critic import unit
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.runs.run import RUN, load_run

_BATCH = 32


class Batch(NamedTuple):
    paths: list[Path]
    images: np.ndarray
    digests: np.ndarray
    probabilities: np.ndarray
    directions: np.ndarray


def directions(statistics: ClassStatistics, embeddings: np.ndarray) -> np.ndarray:
    """Unit vectors in the space of the whitened means, where likeness is a dot product."""
    means = statistics.means
    return np.asarray(unit(means.whitened((embeddings - means.centre) / means.deviation)))


class OpenedRun:
    """For the option `flag`, which a mere export is not enough for."""

    def __init__(self, run: str | Path, flag: str) -> None:
        if not RUN.holds(run):
            raise UserError(
                f"{flag} needs what a run knows of its pictures. Give a run folder as --model."
            )
        self.classifier, self.statistics = load_run(run)
        self.reader = PictureReader(self.classifier.levels)

    def batches(self, files: Sequence[Path]) -> Iterator[Batch]:
        own, shape = self.classifier, self.classifier.image_shape
        embed = Embedder(own.backbone, own.head.reads(), condenses=False)
        for batch in self.reader.batches(files, shape, conformer(shape, own.resize), _BATCH):
            readouts = embed(images := np.stack([picture.pixels for _, picture in batch]))
            yield Batch(
                [path for path, _ in batch],
                images,
                np.array([mark(picture.miniature) for _, picture in batch], np.uint64),
                tf.nn.softmax(own.head(readouts)[0]).numpy(),
                directions(self.statistics, readouts["embeddings"]),
            )
