"""From a folder of a few pictures to a finished run folder."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from itn_tf.data.labelled import Labelled
from itn_tf.data.sources import absolute, read_support
from itn_tf.errors import DivergenceError, UserError
from itn_tf.files import write_text
from itn_tf.interpolation.extending import extend_run
from itn_tf.interpolation.familiarity import bank_knowledge
from itn_tf.interpolation.learning import Learned, Learner
from itn_tf.interpolation.methods import parse_method
from itn_tf.interpolation.pictures import Pictures, Support
from itn_tf.interpolation.reports import adaptation_report
from itn_tf.interpolation.settings import AdaptSettings
from itn_tf.interpolation.store import Bank
from itn_tf.networks.classifier import Classifier
from itn_tf.runs.classifier_run import finish_run, finished_metrics
from itn_tf.runs.folder import RUN
from itn_tf.runs.judging import judge
from itn_tf.runs.report import Section

REST = "other"
_FEWEST_NEGATIVES = 16


def adapt_classifier(**flags: Any) -> dict[str, Any]:
    """Does what `python -m itn_tf.adapt` does, with its flags as keywords, and returns the metrics.

    Example:
        >>> adapt_classifier(bank="banks/shop", support="new/", out="runs/new")
    """
    settings = AdaptSettings.create(**flags)
    places = {name: absolute(getattr(settings, name)) for name in ("support", "test_data")}
    for name in ("model", "bank", "out"):
        places[name] = getattr(settings, name) and str(
            Path(getattr(settings, name)).expanduser().absolute()
        )
    settings, run = AdaptSettings.create(**settings.flat() | places), Path(places["out"])
    RUN.refuse_foreign(run)
    if settings.model:
        return extend_run(settings)
    bank = Bank(settings.bank)
    pictures, names, test = _read(settings, bank)
    identity = {"command": "adapt", "bank": bank.digest(), "support": pictures.digest()}
    identity |= settings.flat(locations=False) | {"test images": test.digest()}

    with RUN.claim(run, identity):
        if metrics := finished_metrics(run):
            return metrics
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
        sections: list[Section] = []
        if len(test):
            probabilities = softmax(learned.logits(test.images[:]), 1)
            judged, sections = judge(test, probabilities)
            metrics |= judged
        knowledge = bank_knowledge(bank, learned, pictures)
        classifier = Classifier(
            bank.network.with_parameters(learned.affine, learned.kernels),
            learned.head.layer(),
            names,
            knowledge.prototypes(),
            learned.head.reads,
            bank.resize,
        )
        classifier.build((None, *pictures.shape))
        report = adaptation_report(settings, bank, pictures, metrics, sections)
        finish_run(run, classifier, knowledge, report, metrics)
    return metrics


def _read(settings: AdaptSettings, bank: Bank) -> tuple[Labelled, tuple[str, ...], Labelled]:
    """The support, the new classifier's classes, and test pictures of those, if there are any."""
    shape = bank.network.image_shape
    pictures, test = read_support(settings.support, settings.test_data, shape, bank.resize)
    if pictures.class_names == (REST,):
        raise UserError(
            f'A class alone is told from "{REST}", so rename {settings.support}/{REST}.'
        )
    alone = len(pictures.class_names) == 1
    names = (*pictures.class_names, REST) if alone else pictures.class_names
    if alone:
        renamed = tuple(name if name == names[0] else REST for name in test.class_names)
        test = dataclasses.replace(test, class_names=renamed)
    return pictures, names, test.renumbered(names, settings.test_data or settings.support)


def _learn(settings: AdaptSettings, bank: Bank, pictures: Labelled) -> Learned:
    images, labels, alone = pictures.images[:], pictures.labels, len(pictures.class_names) == 1
    if alone:
        negatives = bank.exemplars(
            max(_FEWEST_NEGATIVES, len(images)), without=pictures.class_names
        )
        images = np.concatenate([images, negatives])
        labels = np.concatenate([labels, np.ones(len(negatives), int)])
    support = Support(np.arange(len(labels)), labels, against_rest=alone)
    learner = Learner(Pictures(bank, images))
    (learned,) = learner.learn(parse_method(settings.method), [support], settings.learning)
    if not np.isfinite(learned.logits(images)).all():
        raise DivergenceError(
            "The result is not finite. Use a lower --learning_rate and a new --out."
        )
    return learned
