"""A classifier of new classes alone, made from a bank."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from itn_tf.data.sources import read_support
from itn_tf.errors import DivergenceError, UserError
from itn_tf.interpolation.familiarity import bank_knowledge
from itn_tf.interpolation.learning import Learned, Learner
from itn_tf.interpolation.methods import parse_method
from itn_tf.interpolation.pictures import Pictures, Support
from itn_tf.interpolation.reports import adaptation_report
from itn_tf.interpolation.settings import AdaptSettings
from itn_tf.interpolation.store import Bank
from itn_tf.knowledge.statistics import Knowledge
from itn_tf.networks.classifier import Classifier
from itn_tf.runs.report import Section

REST = "other"
_FEWEST_NEGATIVES = 16


class FromBank:
    """The work of `adapt` without `--model`. Making it reads and checks the pictures."""

    def __init__(self, settings: AdaptSettings) -> None:
        self.settings, self.method = settings, parse_method(settings.method)
        self.bank = bank = Bank(settings.bank)
        self.identity: dict[str, Any] = {"bank": bank.digest()}
        self.support, test = read_support(
            settings.support, settings.test_data, bank.network.image_shape, bank.resize
        )
        names = self.support.class_names
        if names == (REST,):
            raise UserError(
                f'A class alone is told from "{REST}", so rename {settings.support}/{REST}.'
            )
        self.is_alone = len(names) == 1
        if self.is_alone:
            renamed = tuple(name if name in names else REST for name in test.class_names)
            test, names = replace(test, class_names=renamed), (*names, REST)
        self.test = test.renumbered(names, settings.test_data or settings.support)

    def learn(self) -> tuple[Classifier, Knowledge, dict[str, Any]]:
        """The results, and their own metrics."""
        bank, learned = self.bank, self._learned()
        metrics: dict[str, Any] = {
            "steps": self.settings.learning.steps_of(self.method),
            "components": {bank.names[j]: weight for j, weight in learned.weights.items()},
        }
        expected = bank.calibration.at(self.support.counts())
        error = expected.rest_error if self.is_alone else expected.ways_error
        if learned.head.projection is not None and np.isfinite(error):
            metrics["bank_calibration_error"] = float(error)
        knowledge = bank_knowledge(bank, learned, self.support)
        classifier = Classifier(
            bank.network.with_parameters(learned.affine, learned.kernels),
            learned.head.layer(),
            self.test.class_names,
            knowledge.prototypes(),
            learned.head.reads,
            bank.resize,
        )
        return classifier, knowledge, metrics

    def report(self, _: Knowledge, metrics: Mapping[str, Any], judged: Sequence[Section]) -> str:
        return adaptation_report(self.settings, self.bank, self.support, metrics, judged)

    def _learned(self) -> Learned:
        images, labels = self.support.images[:], self.support.labels
        if self.is_alone:
            count = max(_FEWEST_NEGATIVES, len(images))
            negatives = self.bank.exemplars(count, without=self.support.class_names)
            images = np.concatenate([images, negatives])
            labels = np.concatenate([labels, np.ones(len(negatives), int)])
        support = Support(np.arange(len(labels)), labels, against_rest=self.is_alone)
        learner = Learner(Pictures(self.bank, images))
        (learned,) = learner.learn(self.method, [support], self.settings.learning)
        if not np.isfinite(learned.logits(images)).all():
            raise DivergenceError(
                "The result is not finite. Use a lower --learning_rate and a new --out."
            )
        return learned
