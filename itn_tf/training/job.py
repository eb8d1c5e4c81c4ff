"""One training run, from a data source to a finished run folder."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.backbones.catalog import architecture_of
from itn_tf.data.pixels import Shape, choose_shape, is_large, resize_mode
from itn_tf.data.settings import parse_size
from itn_tf.data.sources import Dataset, load_dataset, with_absolute_paths
from itn_tf.errors import UserError
from itn_tf.evaluation.recall import assess
from itn_tf.runs.folder import Metrics, Output
from itn_tf.runs.report import Report
from itn_tf.runs.run import RUN, save_run
from itn_tf.settings import Settings
from itn_tf.training.descent import descend, monitored_error
from itn_tf.training.final_fit import fit_classifier
from itn_tf.training.report import training_report
from itn_tf.training.settings import RESNET, TrainSettings


def train_classifier(**flags: Any) -> Metrics:
    """Does what `python -m itn_tf.train` does, with its flags as keywords; returns the metrics."""
    settings = TrainSettings.create(**flags)
    output = Output(RUN, settings.out, settings.strategy)
    settings, data = prepare(settings)

    def work() -> tuple[Metrics, Report] | None:
        monitor = partial(monitored_error, data)
        model, progress = descend(settings, data, output.path, output.cluster, monitor)
        if not output.cluster.is_chief:
            return None
        classifier, statistics, validated = fit_classifier(model, settings, data)
        tested, sections = assess(data.test, classifier.probabilities)
        metrics: Metrics = {**progress.metrics(), "ranges": model.ranges.ranges()}
        metrics |= {f"{name}_images": len(split) for name, split in data.splits().items()}
        metrics |= validated | tested
        save_run(output.path, classifier, statistics)
        return metrics, training_report(model, settings, data, progress.history, metrics, sections)

    return output.produce(settings, {"command": "train"} | identity(settings, data), work)


def prepare(settings: TrainSettings) -> tuple[TrainSettings, Dataset]:
    """The data, and the settings with nothing left to the working directory or a default rule."""
    source, size = settings.source, parse_size(settings.source.image_size)

    def shape_for(shapes: Sequence[Sequence[int]]) -> Shape:
        nonlocal settings
        if settings.backbone == "auto":
            are_photographs = is_large(np.median(shapes, 0)) and min(size or (64,)) >= 64
            settings = settings.having(backbone=RESNET if are_photographs else "bcnn")
            if are_photographs:
                print(f"These are photographs, so training starts from {RESNET}.", file=sys.stderr)
        architecture = architecture_of(settings.backbone)  # Before the long work of decoding.
        shape = choose_shape(shapes, size, settings.is_pretrained)
        return architecture.fitted(shape) if settings.is_pretrained and not size else shape

    data = load_dataset(source, settings.itn.seed, shape_for)
    if len(names := data.train.class_names) < 2:
        raise UserError(f"{source.data} has one class, {names[0]}. Give two or more.")
    architecture_of(settings.backbone).check(data.train.shape)
    if settings.is_pretrained and (path := Path(settings.backbone).expanduser()).is_file():
        settings = settings.having(backbone=path.absolute())
    settings = settings.filled(len(data.train), is_large(data.train.shape))
    settings = settings.having(resize=resize_mode(source.resize, data.train.shape))
    return with_absolute_paths(settings), data


def identity(settings: Settings, data: Dataset) -> dict[str, Any]:
    """All that decides the result."""
    digests = {f"{name} images": split.digest() for name, split in data.splits().items()}
    return settings.flat(locations=False) | digests
