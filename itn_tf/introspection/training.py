"""One training run, from a data source to a finished run folder."""

import dataclasses
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from itn_tf.data.batches import batch_rows
from itn_tf.data.labelled import Labelled
from itn_tf.data.sources import Dataset, absolute, load_dataset
from itn_tf.errors import UserError
from itn_tf.files import write_text
from itn_tf.introspection.model import ITN
from itn_tf.introspection.report import training_report
from itn_tf.introspection.settings import TrainSettings
from itn_tf.networks.backbones import BACKBONES
from itn_tf.runs.classifier_run import finish_run, finished_metrics
from itn_tf.runs.folder import RUN
from itn_tf.runs.loop import run_training
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.runs.replicas import make_strategy

_MONITORED_IMAGES = 1000


def train_classifier(**flags: Any) -> dict[str, Any]:
    """Does what `python -m itn_tf.train` does, with its flags as keywords, and returns the metrics.

    Example:
        >>> train_classifier(data="sample", out="runs/digits")["test_error"]
    """
    settings = TrainSettings.create(**flags)
    run, seed = Path(settings.out).expanduser(), settings.itn.seed
    RUN.refuse_foreign(run)
    data = load_dataset(settings.source, seed)
    if len(data.train.class_names) < 2:
        raise UserError(
            f"{settings.source.data} has one class, {data.train.class_names[0]}. Give two or more."
        )
    settings = _resolved(settings, len(data.train))
    identity = {"command": "train"} | settings.flat(locations=False)
    identity |= {f"{name} images": split.digest() for name, split in data._asdict().items()}

    with RUN.claim(run, identity):
        if metrics := finished_metrics(run):
            return metrics
        write_text(run / "config.flags", settings.flagfile())
        model = build_model(settings, data.train)

        def batch_at(step: int) -> tuple[np.ndarray, np.ndarray]:
            batch = data.train[batch_rows(len(data.train), settings.batch_size, seed, step)]
            return batch.images, batch.labels

        with bfloat16_convolutions(settings.bfloat16):
            progress = run_training(
                model, batch_at, settings.steps, run, lambda: _monitor(model, data)
            )
        metrics = {"steps": progress.step, "train_seconds": round(progress.seconds, 1)}
        predictions = {}
        for name, split in data._asdict().items():
            metrics[f"{name}_images"] = len(split)
            if name != "train" and len(split):
                predictions[name] = model.classifier.probabilities(split.images).argmax(1)
                metrics[f"{name}_error"] = float(np.mean(predictions[name] != split.labels))
        report = training_report(model, settings, data, progress.history, metrics, predictions)
        finish_run(run, model.classifier, report, metrics)
    return metrics


def build_model(settings: TrainSettings, train: Labelled) -> ITN:
    """The run's model, seeded, built and compiled under its strategy."""
    keras.utils.set_random_seed(settings.itn.seed)
    tf.config.experimental.enable_op_determinism()
    with make_strategy(settings.strategy).scope():
        model = ITN(
            BACKBONES[settings.backbone](train.shape), train.class_names, **settings.itn.flat()
        )
        model.build((None, *train.shape))
        warm_up = settings.steps // 20
        rate = keras.optimizers.schedules.CosineDecay(
            0.0 if warm_up else settings.learning_rate,
            settings.steps - warm_up,
            warmup_target=settings.learning_rate,
            warmup_steps=warm_up,
        )
        optimizer = keras.optimizers.Adam(rate, weight_decay=settings.weight_decay)
        optimizer.exclude_from_weight_decay(var_names=["gamma", "beta", "bias"])
        model.compile(optimizer)
    return model


def _resolved(settings: TrainSettings, images: int) -> TrainSettings:
    """The settings with nothing left to the working directory or to a default rule."""
    steps = settings.steps or int(np.clip(20 * images // settings.batch_size, 1500, 10000))
    source = dataclasses.replace(
        settings.source,
        data=absolute(settings.source.data),
        test_data=absolute(settings.source.test_data),
    )
    out = str(Path(settings.out).expanduser().absolute())
    return dataclasses.replace(settings, steps=steps, source=source, out=out)


def _monitor(model: ITN, data: Dataset) -> dict[str, float]:
    """A held-out error for the learning curve. Nothing is chosen by it."""
    name, split = ("validation", data.validation) if len(data.validation) else ("test", data.test)
    if not len(split):
        return {}
    split = split[:: -(-len(split) // _MONITORED_IMAGES)]
    predicted = model.classifier.probabilities(split.images).argmax(1)
    return {f"{name}_error": float(np.mean(predicted != split.labels))}
