"""Measures a SavedModel's error on clean and on warped images."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import Shape, choose_shape, conform_array
from itn_tf.data.sources import read_source, test_split
from itn_tf.files import write_json, write_text
from itn_tf.robustness.report import Failures, evaluation_report
from itn_tf.robustness.settings import EvaluateSettings
from itn_tf.robustness.test_sets import make_test_set, warp_pixels
from itn_tf.runs.folder import FolderFormat
from itn_tf.runs.progress import progress_bar
from itn_tf.serving.prediction import ServedClassifier
from itn_tf.warps.families import Warp

EVALUATION = FolderFormat("evaluation", version=1)
# Amounts for the plots of one parameter; they go on to twice its range.
SWEEP = (-2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0)
_SWEPT_IMAGES = 250
_FAILURES = 20


def evaluate_model(**flags: Any) -> dict[str, Any]:
    """Does what `python -m itn_tf.evaluate` does, with its flags as keywords."""
    settings = EvaluateSettings.create(**flags)
    folder, random = Path(settings.out).expanduser(), np.random.default_rng(settings.seed)
    EVALUATION.refuse_foreign(folder)
    model = ServedClassifier(settings.model)
    data = _read(settings, model.image_shape, random).renumbered(model.class_names, settings.data)
    identity = {"model": model.digest(), "images": data.digest()} | settings.flat(locations=False)

    with EVALUATION.claim(folder, identity):
        warp = Warp(settings.warps)
        predicted = model.probabilities(data.images).argmax(1)
        some = data[random.permutation(len(data))[: settings.warped_images]]
        swept = some[:_SWEPT_IMAGES]
        with progress_bar(
            "Evaluating", settings.draws + len(warp.parameters) * len(SWEEP), unit="warp"
        ) as bar:

            def under(images: Labelled, amounts: np.ndarray) -> np.ndarray:
                bar.update()
                tiled = np.tile(amounts, (len(images), 1))
                return model.probabilities(warp_pixels(warp, images.images, tiled))

            # The same seed gives every model the same warps.
            draws = np.random.default_rng([settings.seed, 1]).uniform(
                -1, 1, (settings.draws, len(warp.parameters))
            )
            probabilities = np.stack([under(some, amounts) for amounts in draws])
            sweeps = _sweeps(partial(under, swept), swept.labels, warp)
        wrong = probabilities.argmax(2) != some.labels
        metrics = {
            "clean_error": float(np.mean(predicted != data.labels)),
            "average_warp_error": float(wrong.mean()),
            "worst_warp_error": float(wrong.any(0).mean()),
            "images": len(data),
            "warped_images": len(some),
            "sweep_amounts": SWEEP,
            "sweep_errors": sweeps,
        }
        failures = _failures(warp, some, draws, probabilities)
        write_text(
            folder / "report.html", evaluation_report(settings, metrics, data, predicted, failures)
        )
        write_json(folder / "metrics.json", metrics)
    return metrics


def _read(settings: EvaluateSettings, shape: Shape, random: np.random.Generator) -> Labelled:
    if settings.test_set == "none":
        return test_split(read_source(settings.data, lambda _: shape))
    data = test_split(read_source(settings.data, partial(choose_shape, size=None)))
    images = make_test_set(settings.test_set, data.images, random)
    return Labelled(conform_array(images, shape), data.labels, data.class_names)


def _sweeps(
    under: Callable[[np.ndarray], np.ndarray], labels: np.ndarray, warp: Warp
) -> dict[str, list[float]]:
    """The error as each parameter alone goes through `SWEEP`."""
    return {
        name: [float(np.mean(under(amount * axis).argmax(1) != labels)) for amount in SWEEP]
        for name, axis in zip(warp.parameters, np.eye(len(warp.parameters)), strict=True)
    }


def _failures(warp: Warp, data: Labelled, draws: np.ndarray, probabilities: np.ndarray) -> Failures:
    """The images whose worst warp makes the model surest of a wrong class."""
    rows = np.arange(len(data))
    sureness = probabilities.max(2) * (probabilities.argmax(2) != data.labels)
    worst = sureness.argmax(0)
    rows = np.argsort(-sureness[worst, rows], kind="stable")[:_FAILURES]
    rows = rows[sureness[worst[rows], rows] > 0]
    warped = (
        warp_pixels(warp, data.images[rows], draws[worst[rows]]) if len(rows) else data.images[rows]
    )
    return Failures(data[rows], warped, probabilities[worst[rows], rows])
