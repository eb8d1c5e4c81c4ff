"""How much harder new pictures are when they are unlike all training ones."""

import numpy as np
from sklearn.cluster import AgglomerativeClustering

from itn_tf.data.labelled import Labelled
from itn_tf.heads.statistics import FOLDS, ClassStatistics

_MOST_PICTURES = 2000  # More would only take longer.


def shift(data: Labelled, embeddings: np.ndarray, numbers: np.ndarray) -> float:
    """How much more often whitened means err when a picture's nearest kin are held out with it.

    Args:
        numbers: the ordinary folds, or −1 for a picture that is never held out.
    """
    most = max(10, _MOST_PICTURES // len(data.class_names))
    rows = np.hstack([np.flatnonzero(data.labels == c)[:most] for c in np.unique(data.labels)])
    data, embeddings, numbers = data[rows], embeddings[rows], numbers[rows]

    def wrong(held: np.ndarray) -> np.ndarray:
        head = (
            ClassStatistics().with_pictures(data[~held], embeddings[None, ~held]).whitened_means()
        )
        return head.logits(embeddings[held].astype("f")).argmax(1) != data.labels[held]

    if np.all(numbers < 0):
        return 0.0
    hard, usual = (
        np.hstack([wrong(own == fold) for fold in np.unique(own[own >= 0])]).mean()
        for own in (_hard_numbers(data, embeddings, numbers), numbers)
    )
    return max(0.0, float(hard - usual))


def _hard_numbers(data: Labelled, embeddings: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Folds that each hold the most alike pictures of each class, as another day's would be."""
    numbers, groups = numbers.copy(), data.groups()
    for label in np.unique(data.labels[numbers >= 0]):
        own = np.flatnonzero(data.labels == label)
        places = np.unique(groups[own], return_inverse=True)[1]
        means = [embeddings[own[places == i]].mean(0, "f") for i in range(places.max() + 1)]
        if len(means) > FOLDS:
            clusters = AgglomerativeClustering(FOLDS).fit_predict(np.stack(means))
            numbers[own] = (clusters[places] + label) % FOLDS
    return numbers
