"""From a trained ITN to the classifier that is served: calibrated, and with familiarity."""

import keras
import numpy as np

from itn_tf.data.batches import in_batches
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import centred
from itn_tf.data.sources import Dataset
from itn_tf.data.splits import at_most
from itn_tf.introspection.model import ITN
from itn_tf.introspection.settings import TrainSettings
from itn_tf.knowledge.calibration import fit_temperature
from itn_tf.knowledge.statistics import Knowledge
from itn_tf.knowledge.views import VIEWS, Viewer
from itn_tf.networks.backbones import plain_copy
from itn_tf.networks.classifier import Classifier
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.warps.families import Warp
from itn_tf.warps.pixels import warp_pixels
from itn_tf.warps.settings import WarpSettings

_MOST_VIEWS = 6000
_MOST_PROBES = 1000
FEWEST_PROBES = 5
# Label smoothing leaves logits about this much too small.
_SMOOTHED_SCALE = 1.5


def finish(model: ITN, settings: TrainSettings, data: Dataset) -> tuple[Classifier, Knowledge]:
    """A pretrained network answers by its prototypes, and any other by its own head."""
    trained, seed, held = model.classifier, settings.itn.seed, _spread(data.validation)
    backbone = plain_copy(trained.backbone)
    viewer, classes = Viewer(backbone, model.ranges, seed), len(trained.class_names)
    some = at_most(data.train, max(20, _MOST_VIEWS // 2 // classes), seed)
    views = int(np.clip(_MOST_VIEWS // len(some), 2, VIEWS))
    with bfloat16_convolutions(settings.bfloat16):
        each = (viewer.views(some[some.labels == c].images, views) for c in range(classes))
        knowledge = Knowledge.of(each, model.ranges, data.train.marks())
        if len(held) and _joins(settings, data):
            knowledge = knowledge.with_pictures(
                viewer.views(held.images), held.labels, held.marks()
            )
        elif len(held):
            knowledge = knowledge.with_probes(viewer.clean(held.images), held.labels)
        if len(held) < FEWEST_PROBES:
            held = _stand_ins(_spread(some), seed)
            knowledge = knowledge.with_probes(viewer.clean(held.images), held.labels)
    head = None if settings.is_pretrained else _calibrated(backbone, trained.head, held, settings)
    classifier = Classifier(
        backbone, head, trained.class_names, knowledge.prototypes(), resize=settings.source.resize
    )
    classifier.build((None, *data.train.shape))
    return classifier, knowledge


def held_out_error(
    classifier: Classifier, knowledge: Knowledge, settings: TrainSettings, data: Dataset
) -> float:
    """The validation error. A picture that joined its class's mean is first left out of it."""
    held = data.validation
    if _joins(settings, data):
        cosines, labels = (part[: len(held)] for part in knowledge.held_out())
        return float(np.mean(cosines.argmax(1) != labels))
    return error_on(classifier, held)


def validation_error(model: ITN, settings: TrainSettings, data: Dataset) -> float:
    """`held_out_error`, without the work that cannot change it."""
    if settings.is_pretrained:
        return held_out_error(*finish(model, settings, data), settings, data)
    return error_on(model.classifier, data.validation)


def error_on(classifier: Classifier, split: Labelled) -> float:
    return float(np.mean(classifier.probabilities(split.images).argmax(1) != split.labels))


def _joins(settings: TrainSettings, data: Dataset) -> bool:
    """Whether the prototypes take in validation pictures, which training only lent."""
    return settings.is_pretrained and data.is_spared and not settings.source.per_class


def _spread(data: Labelled) -> Labelled:
    return data[:: max(1, -(-len(data) // _MOST_PROBES))]


def _stand_ins(train: Labelled, seed: int) -> Labelled:
    """With next to nothing held out, training pictures at the ends of wide warps must do."""
    warp = Warp(WarpSettings(warp=("affine",), max_rotation=20, max_zoom=1.25))
    amounts = np.random.default_rng(seed).choice([-1, 1], (len(train), len(warp.parameters)))
    return Labelled(warp_pixels(warp, train.images, amounts), train.labels, train.class_names)


def _calibrated(
    backbone: keras.Model, trained: keras.Layer, held: Labelled, settings: TrainSettings
) -> keras.Layer:
    kernel, bias = trained.get_weights()
    features = in_batches(lambda batch: backbone(centred(batch), training=False), held.images)
    expected = _SMOOTHED_SCALE if settings.itn.label_smoothing else 1.0
    scale = fit_temperature(features @ kernel + bias, held.labels, expected)
    head = keras.layers.Dense(len(bias), name="head")
    head.build((None, len(kernel)))
    head.set_weights([scale * kernel, scale * bias])
    return head
