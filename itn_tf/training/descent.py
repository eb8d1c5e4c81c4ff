"""Trains a backbone and its own head by ITN, or by one of the paper's baselines."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.backbones.catalog import make_backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.backbones.normalization import norms_of
from itn_tf.data.batches import balanced_rows, batch_rows
from itn_tf.data.labelled import Labelled
from itn_tf.data.sources import Dataset
from itn_tf.data.splits import at_most
from itn_tf.evaluation.measures import error_rate
from itn_tf.heads.classifier import Classifier
from itn_tf.introspection.model import ITN
from itn_tf.runs.checkpoint import Progress, variables_of
from itn_tf.runs.cluster import Cluster, make_strategy
from itn_tf.runs.loop import run_training
from itn_tf.runs.optimizer import FusedAdam, warm_cosine
from itn_tf.runs.seeds import seeded_weights
from itn_tf.training.policies import Policies
from itn_tf.training.settings import TrainSettings
from itn_tf.warps.policy import WarpPolicy

_MONITORED_PIXELS = 1000 * 40 * 40
_ADVERSARY_RATE = 2e-3
# The first head of a pretrained network: pictures of each class, and the length of its logits.
_HEAD_PICTURES, _HEAD_SCALE = 6, 8.0


def descend(
    settings: TrainSettings,
    data: Dataset,
    run: Path,
    cluster: Cluster,
    monitor: Callable[[ITN], dict[str, float]] = lambda _: {},
) -> tuple[ITN, Progress]:
    """Trains prepared settings to the last step, from the checkpoint in `run` if there is one."""
    model, train = build_model(settings, data.train), data.train
    order = np.arange(len(train)) if settings.keeps_imbalance else balanced_rows(train.labels)

    def batch_at(step: int) -> tuple[np.ndarray, np.ndarray]:
        rows = order[batch_rows(len(order), settings.batch_size, settings.itn.seed, step)]
        return train.images[rows], train.labels[rows]

    steps, logs = settings.steps * (settings.train_layers != "none"), partial(monitor, model)
    return model, run_training(model, batch_at, steps, run, cluster, settings.bfloat16, logs)


def monitored_error(data: Dataset, model: ITN) -> dict[str, float]:
    """A held-out error for the learning curve. Nothing is chosen by it."""
    name, held = ("validation", data.validation) if len(data.validation) else ("test", data.test)
    count = int(np.clip(_MONITORED_PIXELS // np.prod(held.shape[:2]), 32, 1000))
    some = held[:: max(1, -(-len(held) // count))]
    return {f"{name}_error": error_rate(model.classifier.probabilities, some)} if len(some) else {}


def build_model(settings: TrainSettings, train: Labelled, policy: WarpPolicy | None = None) -> ITN:
    """The model of prepared settings, seeded, built and compiled under their strategy.

    Args:
        policy: in the place of one that it would learn.
    """
    if is_frozen := settings.train_layers == "none":
        policy = policy or Policies(settings, train).for_frozen(settings.backbone)
    policy = policy or Policies(settings, train).for_training(settings.steps)
    with make_strategy(settings.strategy).scope(), seeded_weights(settings.itn.seed):
        backbone = make_backbone(settings.backbone, train.shape)
        norms = norms_of(backbone) if settings.train_layers == "bn" else []
        for layer in filter(lambda layer: layer.weights, backbone.layers):
            layer.trainable = settings.train_layers == "all" or layer in norms
        model = ITN(backbone, train.class_names, **settings.itn.flat())
        model.use_policy(policy)
        model.build((None, *train.shape))
        if settings.is_pretrained and not is_frozen:
            _aim_head(model.classifier, at_most(train, _HEAD_PICTURES, settings.itn.seed))
        rate: Any = settings.learning_rate or 0.0
        rate = warm_cosine(rate, settings.steps) if settings.schedule == "cosine" else rate
        betas = settings.momentum, settings.second_momentum
        model.compile(FusedAdam(rate, *betas, settings.weight_decay), FusedAdam(_ADVERSARY_RATE))
    return model


def restart(
    model: ITN, start: Mapping[str, np.ndarray], settings: TrainSettings, train: Labelled, seed: int
) -> None:
    """Takes a model back to the `start` of its `variables_of`, to train again without retracing."""
    for name, variable in variables_of(model).items():
        variable.assign(start[name])
    if settings.is_pretrained:
        _aim_head(model.classifier, at_most(train, _HEAD_PICTURES, seed))
    else:
        with seeded_weights(seed):
            fresh = make_backbone(settings.backbone, train.shape)
        for variable, values in zip(model.classifier.backbone.weights, fresh.weights, strict=True):
            variable.assign(values)


def _aim_head(classifier: Classifier, some: Labelled) -> None:
    """Points each logit at its class's mean. A random head's gradients would spoil the features."""
    features = Embedder(classifier.backbone, ["features"])(some.images)["features"]
    centre, length = features.mean(0), np.sqrt(features.var(0).sum()) + 1e-6
    means = np.stack([features[some.labels == c].mean(0) for c in np.unique(some.labels)]) - centre
    kernel = means.T / (np.linalg.norm(means, axis=1) + 1e-6) * _HEAD_SCALE / length
    classifier.head.set_weights([kernel, -centre @ kernel])
