"""Adds classes to a run. Its network stays as it is, so what it knew does not move."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import conform_array
from itn_tf.data.sources import read_support
from itn_tf.errors import UserError
from itn_tf.interpolation.reports import extension_report
from itn_tf.interpolation.settings import AdaptSettings
from itn_tf.interpolation.store import Bank, read_component
from itn_tf.interpolation.templates import weights_digest
from itn_tf.knowledge.statistics import Knowledge
from itn_tf.knowledge.views import Viewer
from itn_tf.networks.classifier import Classifier
from itn_tf.runs.classifier_run import load_classifier
from itn_tf.runs.report import Section

_MOST_BANK_CLASSES = 50


class Extension:
    """The work of `adapt --model`. Making it reads and checks the pictures."""

    def __init__(self, settings: AdaptSettings) -> None:
        self.settings, self.old = settings, load_classifier(settings.model)
        self.known = Knowledge.load(Path(settings.model))
        self.bank = Bank(settings.bank) if settings.bank else None
        if len(self.known.counts) != len(self.old.class_names):
            raise UserError(
                f"{settings.model} tells one class from the rest, so it cannot take more. "
                "Run `adapt --bank` on all the classes together."
            )
        self.support, self.test = _read(settings, self.old)
        self.identity: dict[str, Any] = {
            "model": weights_digest(self.old.backbone, self.known.sums),
            "bank": self.bank and self.bank.digest(),
        }

    def learn(self) -> tuple[Classifier, Knowledge, dict[str, Any]]:
        """The results, and their own metrics."""
        old, bank, support, knowledge = self.old, self.bank, self.support, self.known
        viewer = Viewer(old.backbone, knowledge.warps(), self.settings.learning.seed)
        if bank and bank.digest() not in knowledge.banks:
            names = bank.names[:: -(-len(bank.names) // _MOST_BANK_CLASSES)]
            kept = (read_component(bank.folder, name).exemplars for name in names)
            seen = (viewer.views(conform_array(x, old.image_shape, old.resize), 2) for x in kept)
            knowledge = knowledge.with_variation(seen, bank.digest())
        views = viewer.views(support.images)
        knowledge = knowledge.with_pictures(views, support.labels, support.marks())
        classifier = Classifier(
            old.backbone, None, support.class_names, knowledge.prototypes(), resize=old.resize
        )
        added = list(support.class_names[len(old.class_names) :])
        return classifier, knowledge, {"steps": 0, "new_classes": added}

    def report(
        self, knowledge: Knowledge, metrics: Mapping[str, Any], judged: Sequence[Section]
    ) -> str:
        return extension_report(self.settings, self.support, knowledge, metrics, judged)


def _read(settings: AdaptSettings, old: Classifier) -> tuple[Labelled, Labelled]:
    """The support and any test pictures, labelled by the old classes and then the new."""
    support, test = read_support(settings.support, settings.test_data, old.image_shape, old.resize)
    if known := [name for name in support.class_names if name in old.class_names]:
        raise UserError(
            f"{settings.model} already knows {', '.join(known[:5])}. "
            f"Leave those classes out of {settings.support}, or rename them."
        )
    names = (*old.class_names, *support.class_names)
    test = test.renumbered(names, settings.test_data or settings.support)
    return support.renumbered(names, settings.support), test
