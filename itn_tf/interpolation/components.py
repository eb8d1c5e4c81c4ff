"""A component: the BN parameters and head that make the template detect one class."""

import math
from typing import NamedTuple

import numpy as np

from itn_tf.interpolation.fitting import BATCH, FineTuner, Task
from itn_tf.interpolation.settings import BankSettings

_EPOCHS = 6
_EXEMPLARS = 6
_DRIFT_IMAGES = 64
_DRIFT_STEP = 0.25


class Component(NamedTuple):
    """All that a bank keeps of a class."""

    affine: np.ndarray  # [2, C]
    head: np.ndarray  # [D + 1], the logit of the class against the rest
    drift: np.ndarray  # How the mean embedding changes on the way from the template to `affine`.
    embeddings: np.ndarray  # [n, E], of the class's pictures under the template
    exemplars: np.ndarray  # A few of those pictures, as negatives for later classes.


def binarised(positives: np.ndarray, negatives: np.ndarray, feature_size: int) -> Task:
    """One class, labelled 0, against others, labelled 1 (eq. 2), with a head that knows nothing."""
    labels = np.repeat([0, 1], [len(positives), len(negatives)])
    head = np.zeros((feature_size + 1, 2), np.float32)
    return Task(np.concatenate([positives, negatives]), labels, head)


def train_component(
    tuner: FineTuner, positives: np.ndarray, negatives: np.ndarray, settings: BankSettings
) -> Component:
    """Fine-tunes γ, β and a head. The template's statistics stay, so components can be mixed."""
    network = tuner.network
    task = binarised(positives, negatives, network.feature_size)
    steps = min(settings.steps, max(_EPOCHS, math.ceil(_EPOCHS * len(task.labels) / BATCH)))
    (tuned,) = tuner([task], "bn", settings.learning_rate, steps, settings.seed)
    nearby = network.affine + _DRIFT_STEP * (tuned.affine - network.affine)
    before, after = (network.run(negatives[:_DRIFT_IMAGES], a).embeddings for a in (None, nearby))
    return Component(
        tuned.affine,
        tuned.head[:, 0] - tuned.head[:, 1],
        (after - before).mean(0) / _DRIFT_STEP,
        network.run(positives).embeddings.astype(np.float16),
        positives[:_EXEMPLARS],
    )
