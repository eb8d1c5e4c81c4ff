"""How much harder new pictures are when they are unlike all training ones."""

import numpy as np
from sklearn.cluster import AgglomerativeClustering

from itn_tf.data.splits import turns
from itn_tf.heads.statistics import FOLDS, ClassStatistics

_MOST_PICTURES = 2000  # More would only take longer.


def shift(statistics: ClassStatistics) -> float:
    """How much more often whitened means err when a picture's nearest kin are held out with it.

    Args:
        statistics: under a network that has learned from none of the pictures.
    """
    own, most = statistics.pictures().own(), max(10, _MOST_PICTURES // len(statistics.class_names))
    own = own.subset(turns(own.rows["label"]) < most)
    numbers, labels = own.fold_numbers, own.rows["label"]

    def wrong(held: np.ndarray) -> np.ndarray:
        return own.subset(~held).means.logits(own.points[held]).argmax(1) != labels[held]

    if np.all(numbers < 0):
        return 0.0
    hard, usual = (
        np.hstack([wrong(each == fold) for fold in np.unique(each[each >= 0])]).mean()
        for each in (_hard_numbers(own), numbers)
    )
    return max(0.0, float(hard - usual))


def _hard_numbers(pictures: ClassStatistics) -> np.ndarray:
    """Folds that each hold the most alike pictures of each class, as another day's would be."""
    numbers, rows, points = pictures.fold_numbers.copy(), pictures.rows, pictures.points
    for label in np.unique(rows["label"][numbers >= 0]):
        own = np.flatnonzero(rows["label"] == label)
        places = np.unique(rows["group"][own], return_inverse=True)[1]
        means = [points[own[places == i]].mean(0) for i in range(places.max() + 1)]
        if len(means) > FOLDS:
            clusters = AgglomerativeClustering(FOLDS).fit_predict(np.stack(means))
            numbers[own] = (clusters[places] + label) % FOLDS
    return numbers
