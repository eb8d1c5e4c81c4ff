"""Measures a SavedModel's error on clean, warped, relit and blurred images."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from itn_tf.data.groups import with_groups
from itn_tf.data.inspection import announce
from itn_tf.data.labelled import Labelled
from itn_tf.data.learned import are_learned, records
from itn_tf.data.pixels import conform_array
from itn_tf.data.reading import Reading
from itn_tf.data.screening import leave_out_copies, sound_rows
from itn_tf.data.shapes import choose_shape
from itn_tf.data.sources import read_source, test_split
from itn_tf.data.thumbnails import with_thumbnails
from itn_tf.evaluation.changes import under_changes
from itn_tf.evaluation.claims import claims_section
from itn_tf.evaluation.comparison import compare
from itn_tf.evaluation.recall import assess
from itn_tf.evaluation.report import clean_summary, evaluation_report
from itn_tf.evaluation.settings import EvaluateSettings
from itn_tf.evaluation.test_sets import make_test_set
from itn_tf.runs.folder import FolderFormat, Metrics, Output
from itn_tf.runs.report import Report
from itn_tf.runs.run import RUN, load_learned, load_statistics
from itn_tf.serving.formats import ServedClassifier
from itn_tf.warps.policy import NO_WARPS, WarpPolicy

EVALUATION = FolderFormat("evaluation", version=1)


def evaluate_model(**flags: Any) -> dict[str, Any]:
    """Does what `python -m itn_tf.evaluate` does, with its flags as keywords."""
    settings = EvaluateSettings.create(**flags)
    output = Output(EVALUATION, settings.out, sources=[settings.data])
    models = [ServedClassifier(path) for path in (settings.model, settings.baseline) if path]
    readings = [Reading(levels=model.levels) for model in models]
    found = [_read(settings, *pair) for pair in zip(models, readings, strict=True)]
    given, learned = found[0][0], np.any([was_learned for _, was_learned in found], 0)
    copies = [given.name(row) for row in np.flatnonzero(learned)]
    leave_out_copies(copies, len(given), "test pictures", readings[0])
    rows = np.flatnonzero(~learned)
    rows = rows[sound_rows({"test": given[rows]}, settings.data, readings[0])["test"]]
    sets = [
        _as_tested(data[rows], model, settings).renumbered(models[0].class_names, settings.data)
        for (data, _), model in zip(found, models, strict=True)
    ]
    inspection = announce({"test": with_groups(sets[0])}, readings[0])
    identity = {"models": [model.digest() for model in models], "images": sets[0].digest()}

    def work() -> tuple[Metrics, Report]:
        model, data = models[0], sets[0]
        probabilities = model.probabilities(data.images)
        assessed, sections = assess(data, probabilities)
        metrics = {"clean_error": assessed.pop("test_error"), "images": len(data)}
        metrics["training_images"] = int(learned.sum())
        metrics["training_images_left_out"] = True
        if settings.baseline:
            names, before = models[1].class_names, models[1].probabilities(sets[1].images)
            metrics["baseline"], compared = compare(data, probabilities, before, names)
            sections = [*compared, *sections]
        metrics |= assessed | {"data": inspection}
        if not settings.draws:
            return metrics, Report("Evaluation", clean_summary(metrics), sections)
        changed, failures = under_changes(
            model.probabilities, data, _claimed(model, settings), settings
        )
        if "claims" in changed:
            sections = [claims_section(changed["claims"]), *sections]
        metrics |= changed
        return metrics, evaluation_report(settings, metrics, data, failures, sections)

    return output.produce(settings, identity | settings.flat(locations=False), work)


def _read(
    settings: EvaluateSettings, model: ServedClassifier, reading: Reading
) -> tuple[Labelled, np.ndarray]:
    """The test images, and whether the model learned from each or from a copy of it."""
    shape, is_plain = model.image_shape, settings.test_set == "none"
    rule = (lambda _: shape) if is_plain else partial(choose_shape, size=None)
    splits = read_source(settings.data, rule, model.resize, reading)
    data, run = with_thumbnails(test_split(splits)), model.run_folder()
    known, marks = records([]), np.zeros(0, np.uint64)
    if RUN.holds(run):
        known, marks = load_learned(run), load_statistics(run).learned
    if not len(known) and "test" in splits:  # The model does not say, so the source must.
        known = records(part for name, part in splits.items() if name != "test")
    return data, are_learned(data, known, marks)


def _as_tested(data: Labelled, model: ServedClassifier, settings: EvaluateSettings) -> Labelled:
    if settings.test_set == "none":
        return data
    made = make_test_set(settings.test_set, data.images[:], np.random.default_rng(settings.seed))
    return replace(data, images=conform_array(made, model.image_shape))


def _claimed(model: ServedClassifier, settings: EvaluateSettings) -> WarpPolicy:
    """What its run says that it withstands."""
    if RUN.holds(run := model.run_folder()) and settings.test_set == "none":
        return WarpPolicy.from_json(load_statistics(run).ranges)
    return NO_WARPS
