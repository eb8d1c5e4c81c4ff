"""From a folder of a few pictures to a finished run folder."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from itn_tf.data.sources import absolute
from itn_tf.files import write_text
from itn_tf.interpolation.extending import Extension
from itn_tf.interpolation.from_bank import FromBank
from itn_tf.interpolation.settings import AdaptSettings
from itn_tf.runs.classifier_run import finish_run, finished_metrics
from itn_tf.runs.folder import RUN
from itn_tf.runs.judging import judge


def adapt_classifier(**flags: Any) -> dict[str, Any]:
    """Does what `python -m itn_tf.adapt` does, with its flags as keywords, and returns the metrics.

    Example:
        >>> adapt_classifier(bank="banks/shop", support="new/", out="runs/new")
    """
    settings = _with_absolute_paths(AdaptSettings.create(**flags))
    run = Path(settings.out)
    RUN.refuse_foreign(run)
    work = Extension(settings) if settings.model else FromBank(settings)
    support, test = work.support, work.test
    identity = {"command": "adapt", **work.identity, "support": support.digest()}
    identity |= settings.flat(locations=False) | {"test images": test.digest()}

    with RUN.claim(run, identity):
        if metrics := finished_metrics(run):
            return metrics
        write_text(run / "config.flags", settings.flagfile())
        started = time.monotonic()
        classifier, knowledge, metrics = work.learn()
        classifier.build((None, *support.shape))
        metrics["train_seconds"] = round(time.monotonic() - started, 2)
        metrics |= {"train_images": len(support), "test_images": len(test)}
        judged, sections = judge(test, classifier.probabilities(test.images)) if test else ({}, [])
        metrics |= judged
        finish_run(run, classifier, knowledge, work.report(knowledge, metrics, sections), metrics)
    return metrics


def _with_absolute_paths(settings: AdaptSettings) -> AdaptSettings:
    def folder(path: str) -> str:
        return path and str(Path(path).expanduser().absolute())

    return replace(
        settings,
        model=folder(settings.model),
        bank=folder(settings.bank),
        out=folder(settings.out),
        support=absolute(settings.support),
        test_data=absolute(settings.test_data),
    )
