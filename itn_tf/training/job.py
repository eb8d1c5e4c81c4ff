"""One training run, from a data source to a finished run folder."""

import sys
from functools import partial
from typing import Any

from itn_tf.data.inspection import announce
from itn_tf.data.learned import records
from itn_tf.evaluation.run_report import finish_run
from itn_tf.evaluation.stability import stability
from itn_tf.runs.devices import describe_device
from itn_tf.runs.folder import Metrics, Output
from itn_tf.runs.report import Report
from itn_tf.runs.run import RUN
from itn_tf.training import report
from itn_tf.training.comparison import compare, forget
from itn_tf.training.descent import descend, monitored_error
from itn_tf.training.final_fit import fit_classifier
from itn_tf.training.preparation import identity, prepare
from itn_tf.training.settings import TrainSettings
from itn_tf.warps.claims import claims
from itn_tf.warps.policy import WarpPolicy


def train_classifier(**flags: Any) -> Metrics:
    """Does what `python -m itn_tf.train` does, with its flags as keywords; returns the metrics."""
    settings = TrainSettings.create(**flags)
    sources = settings.source.data, settings.source.test_data
    output = Output(RUN, settings.out, settings.strategy, sources)
    settings, data = prepare(settings, output)
    inspection = announce(data.splits(), data.reading)
    if settings.dry_run:
        return {"data": inspection}
    print(describe_device(settings.strategy), file=sys.stderr)

    def work() -> tuple[Metrics, Report] | None:
        metrics: Metrics = {f"{name}_images": len(split) for name, split in data.splits().items()}
        if settings.compares:
            fitted = compare(settings, data, output.path)
            sections = report.comparison_sections(fitted, settings, data.train)
        else:
            monitor = partial(monitored_error, data)
            model, progress = descend(settings, data, output.path, output.cluster, monitor)
            if not output.cluster.is_chief:
                return None
            fitted, metrics = fit_classifier(model, settings, data), metrics | progress.metrics()
            sections = report.descent_sections(model, settings, data.train, progress.history)
        classifier, classifier.levels = fitted.classifier, data.levels
        policy = WarpPolicy.from_json(fitted.statistics.ranges)
        metrics |= fitted.metrics | {"ranges": policy.ranges.ranges(), "data": inspection}
        metrics["withstands"] = list(claims(policy).values())
        tried, rules = data.test or data.train, (settings.source.resize, data.levels)
        metrics["stability"] = stability(classifier.probabilities, tried, *rules)
        page = report.training_report(settings, data.train, metrics, sections)
        learned = records([data.train, data.validation])
        return finish_run(output.path, fitted._replace(metrics=metrics), data.test, learned, page)

    metrics = output.produce(settings, {"command": "train"} | identity(settings, data), work)
    if settings.compares:
        forget(output.path)
    return metrics
