"""A component: the γ, β and head that make the template detect one class."""

import math
from typing import NamedTuple

import numpy as np

from itn_tf.backbones.embedder import Embedder
from itn_tf.interpolation.finetuning import BATCH, FineTuner, Task

_EPOCHS = 6
_EXEMPLARS = 6
_DRIFT_IMAGES = 24
_DRIFT_STEP = 0.25


class Component(NamedTuple):
    """All that a bank keeps of a class."""

    affine: np.ndarray  # [2, C]
    head: np.ndarray  # [D + 1], the logit of the class against the rest
    drift: np.ndarray  # How the mean embedding changes on the way from the template to `affine`.
    embeddings: np.ndarray  # [n, E], of the class's pictures under the template
    exemplars: np.ndarray  # A few of those pictures, as negatives for later classes.


def binarised(positives: np.ndarray, negatives: np.ndarray) -> Task:
    """One class, labelled 0, against others, labelled 1 (eq. 2)."""
    labels = np.repeat([0, 1], [len(positives), len(negatives)])
    return Task(np.concatenate([positives, negatives]), labels)


def train_component(
    tuner: FineTuner, embed: Embedder, task: Task, rate: float, most_steps: int, seed: int
) -> Component:
    """From a `binarised` task. The template's statistics stay, so components can be mixed."""
    steps = min(most_steps, max(_EPOCHS, math.ceil(_EPOCHS * len(task.labels) / BATCH)))
    (head, affine, _), template = tuner(task, "bn", rate, steps, seed), tuner.affine
    positives, negatives = (task.images[task.labels == label] for label in range(2))
    nearby = template + _DRIFT_STEP * (affine - template)
    before, after = (embed(negatives[:_DRIFT_IMAGES], a)["embeddings"] for a in (None, nearby))
    return Component(
        np.asarray(affine),
        head.weights[:, 0] - head.weights[:, 1],
        (after - before).mean(0) / _DRIFT_STEP,
        embed(positives)["embeddings"].astype(np.float16),
        positives[:_EXEMPLARS],
    )
