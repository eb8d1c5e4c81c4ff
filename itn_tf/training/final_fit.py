"""From one trained or frozen network to the classifier that is served."""

from dataclasses import replace
from typing import Any

import numpy as np

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.data.labelled import Labelled, concatenate
from itn_tf.data.sources import Dataset
from itn_tf.data.splits import at_most
from itn_tf.evaluation.held_out import Answers, Fitted, measure
from itn_tf.evaluation.shift import shift
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.frequencies import class_frequencies
from itn_tf.heads.layer import Member
from itn_tf.heads.linear import Linear
from itn_tf.heads.stacking import HeldOut, fit_stack
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.introspection.model import ITN
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.training.settings import EFFORTS, TrainSettings
from itn_tf.warps.families import Warp
from itn_tf.warps.settings import WarpSettings

_FEWEST_HELD_OUT, _MOST_STAND_INS = 5, 200
# For a network that was trained: views of each picture, and of all together.
_VIEWS, _ALL_VIEWS = 6, 6000
# Label smoothing leaves logits about this much too small.
SMOOTHED_SCALE = 1.5


def fit_classifier(model: ITN, settings: TrainSettings, data: Dataset) -> Fitted:
    is_frozen, seed, train = settings.train_layers == "none", settings.itn.seed, data.train
    embed, held = Embedder(model.classifier.backbone.copy()), data.validation
    if not is_frozen:
        train = at_most(train, max(20, _ALL_VIEWS // 2 // len(train.class_names)), seed)
    views = int(np.clip(_ALL_VIEWS // len(train), 2, _VIEWS))
    views = EFFORTS[settings.effort].views_of(len(train)) if is_frozen else views
    # Validation pictures that training only lent join the means, each left out in its fold.
    joins = not settings.has_own_head and data.is_spared and not settings.source.per_class
    counts = data.train.counts()
    frequencies = class_frequencies(settings.class_frequencies, train.class_names, counts)
    known: dict[str, Any] = {"learned": data.train.marks(), "frequencies": frequencies}
    statistics = ClassStatistics(train.class_names, ranges=model.policy.to_json(), **known)
    with bfloat16_convolutions(settings.bfloat16):
        seen = embed.views(train, model.policy, views, seed)["embeddings"]
        statistics = statistics.with_pictures(train, seen, is_query=is_frozen)
        rise = shift(statistics) if is_frozen else 0.0
        if len(held):
            seen = embed.views(held, model.policy, views if joins else 1, seed)["embeddings"]
            statistics = statistics.with_pictures(held, seen, weight=int(joins))
    statistics, heads = statistics.naming(train, held), []
    bias = prior = np.log(frequencies)
    if settings.has_own_head:
        head = Linear(np.vstack(model.classifier.head.get_weights()))
        own = concatenate([held, _stand_ins(train)]) if len(held) < _FEWEST_HELD_OUT else held
        each = {"own": head.logits(embed(own.images)["features"])}
        expected = {"own": SMOOTHED_SCALE if settings.itn.label_smoothing else 1.0}
        # A network that drew the classes as they are has their frequencies in its logits.
        sizes = counts * 0 + 1 if settings.keeps_imbalance else counts
        stack = fit_stack(each, expected, HeldOut(own.labels, own.groups()), sizes)
        heads = [Member(head, stack.scales["own"])]
        bias = stack.bias + bias * (not settings.keeps_imbalance)
        votes = (heads[0].scale * each["own"] + bias - prior)[: len(held)].astype(np.float32)
        statistics = statistics.noting(held.marks(), votes=votes)
    statistics = with_stand_ins(statistics, embed.backbone, train)
    classifier = Classifier.of(embed.backbone, statistics, settings.source.resize, heads, bias=bias)
    if heads:
        validated = statistics.subset(statistics.rows["is_query"])
        answers = Answers(validated.columns["votes"] + prior, validated).real()
    else:
        logits = classifier.head.members()[0].scale * statistics.held_out_cosines + bias
        answers = Answers(logits, statistics.queries).real()
    metrics = measure(answers, shift=rise)
    if len(wrong := answers.wrong[np.isin(answers.pictures.rows["digest"], held.marks())]):
        metrics["validation_error"] = float(wrong.mean())
    return Fitted(classifier, statistics, answers, metrics)


def with_stand_ins(
    statistics: ClassStatistics, backbone: Backbone, train: Labelled
) -> ClassStatistics:
    """With enough held-out pictures to calibrate on, or failing that with `_stand_ins`."""
    if len(statistics.queries.rows) >= _FEWEST_HELD_OUT:
        return statistics
    held = _stand_ins(train)
    seen = Embedder(backbone)(held.images)["embeddings"][None]
    return statistics.with_pictures(held, seen, weight=0, is_stand_in=np.ones(seen.shape[:2], bool))


def _stand_ins(train: Labelled) -> Labelled:
    """Training pictures at the ends of wide warps."""
    warp = Warp(WarpSettings(warp=("affine",), max_rotation=20, max_zoom=1.25))
    some = train[:: -(-len(train) // _MOST_STAND_INS)]
    amounts = np.random.default_rng(0).choice([-1, 1], (len(some), len(warp.parameters)))
    return replace(some, images=warp.pixels(some.images, amounts), files=None, group_ids=None)
