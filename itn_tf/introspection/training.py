"""One training run, from a data source to a finished run folder."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from itn_tf.data.batches import batch_rows, in_batches
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import Shape, centred, choose_shape, is_large, resize_mode
from itn_tf.data.settings import parse_size
from itn_tf.data.sources import Dataset, absolute, load_dataset
from itn_tf.data.splits import at_most
from itn_tf.errors import UserError
from itn_tf.files import write_text
from itn_tf.introspection.finishing import error_on, finish, held_out_error
from itn_tf.introspection.model import ITN
from itn_tf.introspection.report import training_report
from itn_tf.introspection.settings import PHOTOGRAPH_BACKBONE, TrainSettings
from itn_tf.networks.backbones import BACKBONES
from itn_tf.networks.classifier import Classifier
from itn_tf.networks.pretrained import find_weights, load_resnet
from itn_tf.runs.checkpoint import Progress
from itn_tf.runs.classifier_run import finish_run, finished_metrics
from itn_tf.runs.folder import RUN
from itn_tf.runs.judging import judge
from itn_tf.runs.loop import run_training
from itn_tf.runs.optimizer import FusedAdam, warm_cosine
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.runs.report import Section
from itn_tf.runs.team import Team, make_strategy
from itn_tf.settings import Settings

_MONITORED_PIXELS = 1000 * 40 * 40
_ADVERSARY_RATE = 2e-3
# The first head of a pretrained network: pictures of each class, and the length of its logits.
_HEAD_PICTURES, _HEAD_SCALE = 6, 8.0


def train_classifier(**flags: Any) -> dict[str, Any]:
    """Does what `python -m itn_tf.train` does, with its flags as keywords, and returns the metrics.

    Example:
        >>> train_classifier(data="sample", out="runs/digits")["test_error"]
    """
    settings = TrainSettings.create(**flags)
    RUN.refuse_foreign(Path(settings.out).expanduser())
    team = Team(make_strategy(settings.strategy))
    settings, data = prepare(settings)
    run = Path(settings.out)
    with team.claim(RUN, run, {"command": "train"} | identity(settings, data)):
        if finished := team.chiefs(finished_metrics(run)):
            return dict(finished)
        if team.is_chief:
            write_text(run / "config.flags", settings.flagfile())
        model, progress = fit(settings, data, run, partial(_monitored_error, data))
        return dict(team.chiefs(_finish(model, progress, settings, data) if team.is_chief else {}))


def prepare(settings: TrainSettings) -> tuple[TrainSettings, Dataset]:
    """The data, and the settings with nothing left to the working directory or a default rule."""
    source, size = settings.source, parse_size(settings.source.image_size)

    def shape_for(shapes: Sequence[Sequence[int]]) -> Shape:
        nonlocal settings
        if settings.backbone == "auto":
            are_photographs = is_large(np.median(shapes, 0)) and min(size or (64,)) >= 64
            backbone = PHOTOGRAPH_BACKBONE if are_photographs else "bcnn"
            settings = replace(settings, backbone=backbone)
            if are_photographs:
                print(
                    f"These are photographs, so training starts from {backbone}.", file=sys.stderr
                )
        if settings.is_pretrained:
            find_weights(settings.backbone)  # Before the long work of decoding.
        return choose_shape(shapes, size, settings.is_pretrained)

    data = load_dataset(source, settings.itn.seed, shape_for)
    if len(data.train.class_names) < 2:
        raise UserError(
            f"{source.data} has one class, {data.train.class_names[0]}. Give two or more."
        )
    places = {"data": absolute(source.data), "test_data": absolute(source.test_data)}
    places["out"] = str(Path(settings.out).expanduser().absolute())
    if settings.is_pretrained and Path(settings.backbone).expanduser().is_file():
        places["backbone"] = absolute(settings.backbone)
    chosen = settings.filled(len(data.train), is_large(data.train.shape))
    chosen["resize"] = resize_mode(source.resize, data.train.shape)
    return TrainSettings.create(**chosen | places), data


def identity(settings: Settings, data: Dataset) -> dict[str, Any]:
    """All that decides the result."""
    digests = {f"{name} images": split.digest() for name, split in data.splits().items()}
    return settings.flat(locations=False) | digests


def fit(
    settings: TrainSettings,
    data: Dataset,
    run: Path,
    monitor: Callable[[ITN], dict[str, float]] = lambda _: {},
) -> tuple[ITN, Progress]:
    """Trains prepared settings to the last step, from the checkpoint in `run` if there is one."""
    model, train = build_model(settings, data.train), data.train

    def batch_at(step: int) -> tuple[np.ndarray, np.ndarray]:
        rows = batch_rows(len(train), settings.batch_size, settings.itn.seed, step)
        return train.images[rows], train.labels[rows]

    with bfloat16_convolutions(settings.bfloat16):
        return model, run_training(model, batch_at, settings.steps, run, lambda: monitor(model))


def make_backbone(settings: TrainSettings, shape: Shape) -> keras.Model:
    if settings.is_pretrained:
        backbone = load_resnet(find_weights(settings.backbone), shape)
    else:
        backbone = BACKBONES[settings.backbone](shape)
    for layer in backbone.layers:
        if isinstance(layer, keras.layers.Conv2D):
            layer.trainable = settings.train_layers == "all"
    return backbone


def build_model(settings: TrainSettings, train: Labelled) -> ITN:
    """The model of prepared settings, seeded, built and compiled under their strategy."""
    keras.utils.set_random_seed(settings.itn.seed)
    tf.config.experimental.enable_op_determinism()
    with make_strategy(settings.strategy).scope():
        model = ITN(make_backbone(settings, train.shape), train.class_names, **settings.itn.flat())
        model.learn_ranges(train.images, train.labels)
        model.build((None, *train.shape))
        if settings.is_pretrained:
            _aim_head(model.classifier, at_most(train, _HEAD_PICTURES, settings.itn.seed))
        optimizer = FusedAdam(
            warm_cosine(settings.learning_rate or 0.0, settings.steps),
            settings.momentum,
            settings.second_momentum,
            kernel_decay=settings.weight_decay,
        )
        model.compile(optimizer, FusedAdam(_ADVERSARY_RATE))
    return model


def _aim_head(classifier: Classifier, some: Labelled) -> None:
    """Points each logit at its class's mean. A random head's gradients would spoil the features."""
    features = in_batches(lambda x: classifier.backbone(centred(x), training=False), some.images)
    centre, length = features.mean(0), np.sqrt(features.var(0).sum()) + 1e-6
    means = np.stack([features[some.labels == c].mean(0) for c in np.unique(some.labels)]) - centre
    kernel = means.T / (np.linalg.norm(means, axis=1) + 1e-6) * _HEAD_SCALE / length
    classifier.head.set_weights([kernel, -centre @ kernel])


def _finish(
    model: ITN, progress: Progress, settings: TrainSettings, data: Dataset
) -> dict[str, Any]:
    classifier, knowledge = finish(model, settings, data)
    metrics: dict[str, Any] = {"steps": progress.step, "train_seconds": round(progress.seconds, 1)}
    metrics |= {f"{name}_images": len(split) for name, split in data.splits().items()}
    metrics["ranges"] = model.ranges.ranges()
    sections: list[Section] = []
    if len(data.validation):
        metrics["validation_error"] = held_out_error(classifier, knowledge, settings, data)
    if len(data.test):
        judged, sections = judge(data.test, classifier.probabilities(data.test.images))
        metrics |= judged
    report = training_report(model, settings, data, progress.history, metrics, sections)
    finish_run(Path(settings.out), classifier, knowledge, report, metrics)
    return metrics


def _monitored_error(data: Dataset, model: ITN) -> dict[str, float]:
    """A held-out error for the learning curve. Nothing is chosen by it."""
    name, split = ("validation", data.validation) if len(data.validation) else ("test", data.test)
    if not len(split):
        return {}
    count = int(np.clip(_MONITORED_PIXELS // np.prod(split.shape[:2]), 32, 1000))
    return {f"{name}_error": error_on(model.classifier, split[:: -(-len(split) // count)])}
