"""How well a run tells pictures of classes that it has not seen from those of its own."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import itn_tf
from itn_tf.backbones.embedder import Embedder
from itn_tf.data.sources import read_source
from itn_tf.heads.calibration import calibrate
from itn_tf.heads.familiarity import FamiliarMeans, familiarity_scores, fit_familiarity
from itn_tf.heads.linear import log_odds
from itn_tf.heads.logistic import fit_logistic
from itn_tf.heads.whitened_means import USUAL_SCALE
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.runs.run import load_statistics

_CHOICES = 10


def aurocs(source: Path, run: Path) -> dict[str, float]:
    """Means over choices of a fifth of the classes, and at least two, which the heads then lack.

    The run's networks must be frozen, so that they have learned nothing from those classes.
    """
    classifier, whole = itn_tf.load_classifier(run), load_statistics(run)
    test = read_source(str(source), lambda _: classifier.image_shape, classifier.resize)["test"]
    with bfloat16_convolutions(True):
        x = Embedder(classifier.backbone, ["embeddings"])(test.images)["embeddings"]
    found = []
    for seed in range(_CHOICES):
        names = np.random.default_rng(seed).permutation(whole.class_names)
        statistics = whole.with_classes(names[max(2, len(names) // 5) :].tolist())
        head, _ = fit_familiarity(statistics)
        assert isinstance(head, FamiliarMeans)
        cosines, labels = head.logits(x), statistics.queries.rows["label"]
        means = cosines * calibrate(statistics.held_out_cosines, labels, USUAL_SCALE)
        without = replace(head, weights=head.weights * [1, 0, 1])
        scores = {
            "Familiarity": familiarity_scores(head, x, cosines),
            "Without the critic": familiarity_scores(without, x, cosines),
            "Top probability, whitened means": log_odds(means),
            "Top probability, logistic": log_odds(fit_logistic(statistics).logits(x)),
        }
        is_known = np.isin(np.array(test.class_names)[test.labels], statistics.class_names)
        found.append([roc_auc_score(is_known, own) for own in scores.values()])
    return dict(zip(scores, np.mean(found, 0).tolist(), strict=True))
