"""From a folder of a few pictures to a finished run folder."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.sources import absolute, read_source, test_split, training_split
from itn_tf.errors import DivergenceError, UserError
from itn_tf.files import write_text
from itn_tf.interpolation.calibration import calibration_error, outcomes
from itn_tf.interpolation.learning import Learned, Learner
from itn_tf.interpolation.methods import parse_method
from itn_tf.interpolation.pictures import Pictures, Support
from itn_tf.interpolation.reports import adaptation_report
from itn_tf.interpolation.settings import AdaptSettings
from itn_tf.interpolation.store import Bank
from itn_tf.networks.classifier import Classifier
from itn_tf.runs.classifier_run import finish_run, finished_metrics
from itn_tf.runs.folder import RUN

REST = "other"
_FEWEST_NEGATIVES = 16


def adapt_classifier(**flags: Any) -> dict[str, Any]:
    """Does what `python -m itn_tf.adapt` does, with its flags as keywords, and returns the metrics.

    Example:
        >>> adapt_classifier(bank="banks/shop", support="new/", out="runs/new")
    """
    settings = AdaptSettings.create(**flags)
    run = Path(settings.out).expanduser()
    RUN.refuse_foreign(run)
    bank = Bank(settings.bank)
    pictures, names, test = _read(settings, bank)
    identity = {"command": "adapt", "bank": bank.digest(), "support": pictures.digest()}
    identity |= settings.flat(locations=False) | {"test images": test.digest()}

    with RUN.claim(run, identity):
        if metrics := finished_metrics(run):
            return metrics
        settings = dataclasses.replace(
            settings,
            bank=str(bank.folder.absolute()),
            support=absolute(settings.support),
            test_data=absolute(settings.test_data),
            out=str(run.absolute()),
        )
        write_text(run / "config.flags", settings.flagfile())
        started = time.monotonic()
        learned = _learn(settings, bank, pictures)
        metrics = {
            "steps": settings.learning.steps_of(parse_method(settings.method)),
            "train_seconds": round(time.monotonic() - started, 2),
            "train_images": len(pictures),
            "test_images": len(test),
            "components": {bank.names[j]: weight for j, weight in learned.weights.items()},
        }
        expected = bank.calibration.at(pictures.counts())
        error = expected.ways_error if len(pictures.class_names) > 1 else expected.rest_error
        if learned.head.projection is not None and np.isfinite(error):
            metrics["bank_calibration_error"] = float(error)
        predicted = test.labels
        if len(test):
            logits = learned.logits(test.images)
            predicted = logits.argmax(1)
            metrics["test_error"] = float(np.mean(predicted != test.labels))
            metrics["calibration_error"] = calibration_error(*outcomes(logits, test.labels))
        backbone = bank.network.folded(learned.head.reads, learned.affine, learned.kernels)
        classifier = Classifier(backbone, learned.head.layer(), names)
        classifier.build((None, *pictures.shape))
        report = adaptation_report(settings, bank, pictures, metrics, test, predicted)
        finish_run(run, classifier, report, metrics)
    return metrics


def _read(settings: AdaptSettings, bank: Bank) -> tuple[Labelled, tuple[str, ...], Labelled]:
    """The support, the new classifier's classes, and test pictures of those, if there are any."""
    shape = bank.network.image_shape
    splits = read_source(settings.support, lambda _: shape)
    pictures = training_split(splits, settings.support)
    if pictures.class_names == (REST,):
        raise UserError(
            f'A class alone is told from "{REST}", so rename {settings.support}/{REST}.'
        )
    alone = len(pictures.class_names) == 1
    names = (*pictures.class_names, REST) if alone else pictures.class_names
    test = splits.get("test", splits.get("validation", pictures[:0]))
    if settings.test_data:
        test = test_split(read_source(settings.test_data, lambda _: shape))
    if alone:
        renamed = tuple(name if name == names[0] else REST for name in test.class_names)
        test = Labelled(test.images, test.labels, renamed)
    return pictures, names, test.renumbered(names, settings.test_data or settings.support)


def _learn(settings: AdaptSettings, bank: Bank, pictures: Labelled) -> Learned:
    images, labels, alone = pictures.images, pictures.labels, len(pictures.class_names) == 1
    if alone:
        negatives = bank.exemplars(
            max(_FEWEST_NEGATIVES, len(images)), without=pictures.class_names
        )
        images = np.concatenate([images, negatives])
        labels = np.concatenate([labels, np.ones(len(negatives), int)])
    support = Support(np.arange(len(labels)), labels, against_rest=alone)
    learner = Learner(Pictures(bank, images))
    (learned,) = learner.learn(parse_method(settings.method), [support], settings.learning)
    if not np.isfinite(learned.logits(pictures.images)).all():
        raise DivergenceError(
            "The result is not finite. Use a lower --learning_rate and a new --out."
        )
    return learned
