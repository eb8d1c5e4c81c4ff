"""Adds classes to a run. Its network stays as it is, so what it knew does not move."""

import time
from pathlib import Path
from typing import Any

from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import conform_array
from itn_tf.data.sources import read_support
from itn_tf.errors import UserError
from itn_tf.files import write_text
from itn_tf.interpolation.reports import extension_report
from itn_tf.interpolation.settings import AdaptSettings
from itn_tf.interpolation.store import Bank, read_component
from itn_tf.interpolation.templates import weights_digest
from itn_tf.knowledge.statistics import Knowledge
from itn_tf.knowledge.views import Viewer
from itn_tf.networks.classifier import Classifier
from itn_tf.runs.classifier_run import finish_run, finished_metrics, load_classifier
from itn_tf.runs.folder import RUN
from itn_tf.runs.judging import judge
from itn_tf.runs.report import Section

_MOST_BANK_CLASSES = 50


def extend_run(settings: AdaptSettings) -> dict[str, Any]:
    """Does what `adapt --model` does, for settings whose paths are absolute."""
    run, old = Path(settings.out), load_classifier(settings.model)
    knowledge = Knowledge.load(Path(settings.model))
    bank = Bank(settings.bank) if settings.bank else None
    if len(knowledge.counts) != len(old.class_names):
        raise UserError(
            f"{settings.model} tells one class from the rest, so it cannot take more. "
            "Run `adapt --bank` on all the classes together."
        )
    support, test = _read(settings, old)
    identity: dict[str, Any] = {
        "command": "adapt",
        "model": weights_digest(old.backbone, knowledge.sums),
    }
    identity |= {"bank": bank and bank.digest(), "support": support.digest()}
    identity |= settings.flat(locations=False) | {"test images": test.digest()}

    with RUN.claim(run, identity):
        if metrics := finished_metrics(run):
            return metrics
        write_text(run / "config.flags", settings.flagfile())
        started = time.monotonic()
        viewer = Viewer(old.backbone, knowledge.warps(), settings.learning.seed)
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
        classifier.build((None, *old.image_shape))
        metrics = {"steps": 0, "train_seconds": round(time.monotonic() - started, 2)}
        metrics |= {"train_images": len(support), "test_images": len(test)}
        metrics["new_classes"] = list(support.class_names[len(old.class_names) :])
        sections: list[Section] = []
        if len(test):
            probabilities = classifier.probabilities(test.images)
            judged, sections = judge(test, probabilities)
            metrics |= judged
        report = extension_report(settings, support, knowledge, metrics, sections)
        finish_run(run, classifier, knowledge, report, metrics)
    return metrics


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
