"""From a trained or frozen network to the classifier that is served."""

import json
from dataclasses import replace

import numpy as np

from itn_tf.backbones.embedder import Embedder
from itn_tf.data.labelled import Labelled
from itn_tf.data.sources import Dataset
from itn_tf.data.splits import at_most
from itn_tf.evaluation.measures import error_rate
from itn_tf.heads.calibration import calibrate
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.linear import Linear
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.introspection.model import ITN
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.training.settings import TrainSettings
from itn_tf.warps.families import Warp
from itn_tf.warps.settings import WarpSettings

FEWEST_HELD_OUT = 5
_MOST_HELD_OUT = 1000
# Views of each picture, and of all together; a pretrained network's cost more.
_VIEWS, _ALL_VIEWS, _ALL_PRETRAINED_VIEWS = 6, 6000, 1800
# Label smoothing leaves logits about this much too small.
_SMOOTHED_SCALE = 1.5


def fit_classifier(
    model: ITN, settings: TrainSettings, data: Dataset
) -> tuple[Classifier, ClassStatistics, dict[str, float]]:
    """The classifier, its statistics and any validation error."""
    is_frozen, seed, train = settings.train_layers == "none", settings.itn.seed, data.train
    embed, held = Embedder(model.classifier.backbone.copy()), _spread(data.validation)
    if not is_frozen:
        train = at_most(train, max(20, _ALL_VIEWS // 2 // len(train.class_names)), seed)
    budget = _ALL_PRETRAINED_VIEWS if settings.is_pretrained else _ALL_VIEWS
    views = int(np.clip(budget // len(train), 1 if is_frozen else 2, _VIEWS))
    # Validation pictures that training only lent join the means, each left out in its fold.
    joins = not settings.has_own_head and data.is_spared and not settings.source.per_class
    statistics = ClassStatistics(learned=data.train.marks(), ranges=json.dumps(model.ranges.flat()))
    with bfloat16_convolutions(settings.bfloat16):
        seen = embed.views(train.images, model.warp, views, seed)
        statistics = statistics.with_pictures(train, seen, is_query=is_frozen)
        if len(held):
            seen = embed.views(held.images, model.warp, views if joins else 1, seed)
            statistics = statistics.with_pictures(held, seen, weight=int(joins))
        if len(statistics.held_out_cosines[0]) < FEWEST_HELD_OUT:
            held = _stand_ins(_spread(train), seed)
            statistics = statistics.with_pictures(
                held, embed(held.images)["embeddings"][None], weight=0
            )
    heads = []
    if settings.has_own_head:
        head = Linear(np.vstack(model.classifier.head.get_weights()))
        expected = _SMOOTHED_SCALE if settings.itn.label_smoothing else 1.0
        logits = head.logits(embed(held.images)["features"])
        heads.append((head, calibrate(logits, held.labels, expected)))
    classifier = Classifier.of(embed.backbone, statistics, settings.source.resize, heads)
    cosines, rows = statistics.held_out_cosines
    wrong = (cosines.argmax(1) != rows["label"])[np.isin(rows["digest"], data.validation.marks())]
    if not len(wrong):
        return classifier, statistics, {}
    error = float(wrong.mean()) if joins else error_rate(classifier.probabilities, data.validation)
    return classifier, statistics, {"validation_error": error}


def _spread(data: Labelled) -> Labelled:
    return data[:: max(1, -(-len(data) // _MOST_HELD_OUT))]


def _stand_ins(train: Labelled, seed: int) -> Labelled:
    """With next to nothing held out, training pictures at the ends of wide warps must do."""
    warp = Warp(WarpSettings(warp=("affine",), max_rotation=20, max_zoom=1.25))
    amounts = np.random.default_rng(seed).choice([-1, 1], (len(train), len(warp.parameters)))
    return replace(train, images=warp.pixels(train.images, amounts), files=None)
