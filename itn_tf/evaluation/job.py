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
from itn_tf.data.shapes import choose_shape, is_large
from itn_tf.data.sources import read_source, test_split
from itn_tf.data.thumbnails import with_thumbnails
from itn_tf.evaluation.claims import check_claims, claims_section
from itn_tf.evaluation.comparison import compare
from itn_tf.evaluation.measures import SWEEP, Warped, blur_errors, sweeps, under, warp_errors
from itn_tf.evaluation.recall import assess
from itn_tf.evaluation.report import Failures, clean_summary, evaluation_report
from itn_tf.evaluation.settings import EvaluateSettings
from itn_tf.evaluation.test_sets import make_test_set
from itn_tf.runs.folder import FolderFormat, Metrics, Output
from itn_tf.runs.progress import progress_bar
from itn_tf.runs.report import Report
from itn_tf.runs.run import RUN, load_learned, load_statistics
from itn_tf.serving.formats import ServedClassifier
from itn_tf.warps.claims import claims
from itn_tf.warps.families import Warp
from itn_tf.warps.policy import NO_WARPS, WarpPolicy

EVALUATION = FolderFormat("evaluation", version=1)
_FAILURES = 20
_LIGHTINGS = 4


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
        changed, failures = _under_changes(model, data, settings)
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


def _under_changes(
    model: ServedClassifier, data: Labelled, settings: EvaluateSettings
) -> tuple[dict[str, Any], Failures]:
    random, ranges = np.random.default_rng(settings.seed), settings.warps
    count = settings.warped_images or (60 if is_large(data.shape) else 1000)
    some = data[random.permutation(len(data))[:count]]
    swept = some[: max(20, len(some) // 4)]
    warp, lighting = Warp(ranges), Warp(ranges.having(warp="lighting"))
    swept_warps = [warp] + [lighting] * ("lighting" not in ranges.warp)
    is_run = RUN.holds(run := model.run_folder()) and settings.test_set == "none"
    policy = WarpPolicy.from_json(load_statistics(run).ranges) if is_run else NO_WARPS
    passes = len(some) * (2 * settings.draws + _LIGHTINGS + 2 + 4 * len(claims(policy)))
    passes += len(swept) * len(SWEEP) * sum(len(own.parameters) for own in swept_warps)
    with progress_bar("Evaluating", passes, unit="") as bar:

        def answer(images: np.ndarray) -> np.ndarray:
            found = model.probabilities(images)
            bar.update(min(len(images), passes - bar.n))
            return found

        metrics: dict[str, Any] = {"warped_images": len(some), "sweep_amounts": SWEEP}
        errors, corners = warp_errors(answer, some, warp, settings.draws, settings.seed)
        lightings = random.choice([-1.0, 1.0], (_LIGHTINGS, len(lighting.parameters)))
        relit = under(answer, some, lighting, lightings)
        metrics |= errors | {"lighting_error": float(relit.wrong.mean())}
        metrics |= blur_errors(answer, some, swept) | {"sweep_errors": {}}
        for own in swept_warps:
            metrics["sweep_errors"] |= sweeps(answer, swept, own)
        if is_run and (checked := check_claims(answer, some, policy, settings.seed)):
            metrics["claims"] = checked
        bar.update(passes - bar.n)  # Warps that repeat are tried once.
    return metrics, _failures(warp, some, corners)


def _failures(warp: Warp, data: Labelled, tried: Warped) -> Failures:
    """The images whose worst warp makes the model surest of a wrong class."""
    sureness = tried.probabilities.max(2) * tried.wrong
    worst = sureness.argmax(0)
    rows = np.argsort(-sureness.max(0), kind="stable")[:_FAILURES]
    rows = rows[sureness[worst[rows], rows] > 0]
    images = data.images[rows]
    warped = warp.pixels(images, tried.amounts[worst[rows]]) if len(rows) else images
    return Failures(data[rows], warped, tried.probabilities[worst[rows], rows])
