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
from itn_tf.runs.checkpoint import Progress
from itn_tf.runs.classifier_run import finish_run, finished_metrics
from itn_tf.runs.folder import RUN
from itn_tf.runs.loop import run_training
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.runs.replicas import make_strategy
from itn_tf.settings import Settings

_MONITORED_IMAGES = 1000


def train_classifier(**flags: Any) -> dict[str, Any]:
    """Does what `python -m itn_tf.train` does, with its flags as keywords, and returns the metrics.

    Example:
        >>> train_classifier(data="sample", out="runs/digits")["test_error"]
    """
    settings = TrainSettings.create(**flags)
    RUN.refuse_foreign(Path(settings.out).expanduser())
    settings, data = prepare(settings)
    run = Path(settings.out)
    with RUN.claim(run, {"command": "train"} | identity(settings, data)):
        if metrics := finished_metrics(run):
            return metrics
        write_text(run / "config.flags", settings.flagfile())
        model, progress = fit(settings, data, run)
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


def prepare(settings: TrainSettings) -> tuple[TrainSettings, Dataset]:
    """The data, and the settings with nothing left to the working directory or a default rule."""
    source = settings.source
    data = load_dataset(source, settings.itn.seed)
    if len(data.train.class_names) < 2:
        raise UserError(
            f"{source.data} has one class, {data.train.class_names[0]}. Give two or more."
        )
    steps = settings.steps or int(np.clip(20 * len(data.train) // settings.batch_size, 1500, 10000))
    source = dataclasses.replace(
        source, data=absolute(source.data), test_data=absolute(source.test_data)
    )
    out = str(Path(settings.out).expanduser().absolute())
    return dataclasses.replace(settings, steps=steps, source=source, out=out), data


def identity(settings: Settings, data: Dataset) -> dict[str, Any]:
    """All that decides the result."""
    digests = {f"{name} images": split.digest() for name, split in data._asdict().items()}
    return settings.flat(locations=False) | digests


def fit(settings: TrainSettings, data: Dataset, run: Path) -> tuple[ITN, Progress]:
    """Trains to the last step, from the checkpoint in `run` if there is one."""
    model = build_model(settings, data.train)

    def batch_at(step: int) -> tuple[np.ndarray, np.ndarray]:
        batch = data.train[
            batch_rows(len(data.train), settings.batch_size, settings.itn.seed, step)
        ]
        return batch.images, batch.labels

    with bfloat16_convolutions(settings.bfloat16):
        return model, run_training(
            model, batch_at, settings.steps, run, lambda: _monitor(model, data)
        )


def error_on(model: ITN, split: Labelled) -> float:
    return float(np.mean(model.classifier.probabilities(split.images).argmax(1) != split.labels))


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


def _monitor(model: ITN, data: Dataset) -> dict[str, float]:
    """A held-out error for the learning curve. Nothing is chosen by it."""
    name, split = ("validation", data.validation) if len(data.validation) else ("test", data.test)
    if not len(split):
        return {}
    return {f"{name}_error": error_on(model, split[:: -(-len(split) // _MONITORED_IMAGES)])}
