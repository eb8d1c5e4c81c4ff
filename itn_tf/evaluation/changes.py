"""Tries a model on warped, relit and blurred copies of some test images."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.shapes import is_large
from itn_tf.evaluation.claims import check_claims
from itn_tf.evaluation.measures import (
    SWEEP,
    Probabilities,
    Warped,
    blur_errors,
    sweeps,
    under,
    warp_errors,
)
from itn_tf.evaluation.report import Failures
from itn_tf.evaluation.settings import EvaluateSettings
from itn_tf.runs.progress import progress_bar
from itn_tf.warps.claims import claims
from itn_tf.warps.families import Warp
from itn_tf.warps.policy import WarpPolicy

_FAILURES, _LIGHTINGS = 20, 4


def under_changes(
    model: Probabilities, data: Labelled, claimed: WarpPolicy, settings: EvaluateSettings
) -> tuple[dict[str, Any], Failures]:
    """Under the warps of the settings, and under those that it is `claimed` to withstand."""
    random, ranges = np.random.default_rng(settings.seed), settings.warps
    count = settings.warped_images or (60 if is_large(data.shape) else 1000)
    some = data[random.permutation(len(data))[:count]]
    swept = some[: max(20, len(some) // 4)]
    warp, lighting = Warp(ranges), Warp(ranges.having(warp="lighting"))
    swept_warps = [warp] + [lighting] * ("lighting" not in ranges.warp)
    passes = len(some) * (2 * settings.draws + _LIGHTINGS + 2 + 4 * len(claims(claimed)))
    passes += len(swept) * len(SWEEP) * sum(len(own.parameters) for own in swept_warps)
    with _with_progress(model, passes) as answer:
        metrics: dict[str, Any] = {"warped_images": len(some), "sweep_amounts": SWEEP}
        errors, corners = warp_errors(answer, some, warp, settings.draws, settings.seed)
        lightings = random.choice([-1.0, 1.0], (_LIGHTINGS, len(lighting.parameters)))
        relit = under(answer, some, lighting, lightings)
        metrics |= errors | {"lighting_error": float(relit.wrong.mean())}
        metrics |= blur_errors(answer, some, swept) | {"sweep_errors": {}}
        for own in swept_warps:
            metrics["sweep_errors"] |= sweeps(answer, swept, own)
        if claims(claimed):
            metrics["claims"] = check_claims(answer, some, claimed, settings.seed)
    return metrics, _failures(warp, some, corners)


@contextmanager
def _with_progress(model: Probabilities, passes: int) -> Iterator[Probabilities]:
    """The model, with a bar for about so many images."""
    with progress_bar("Evaluating", passes, unit="") as bar:

        def answer(images: np.ndarray) -> np.ndarray:
            found = model(images)
            bar.update(min(len(images), passes - bar.n))
            return found

        yield answer
        bar.update(passes - bar.n)


def _failures(warp: Warp, data: Labelled, tried: Warped) -> Failures:
    """The images whose worst warp makes the model surest of a wrong class."""
    sureness = tried.probabilities.max(2) * tried.wrong
    worst = sureness.argmax(0)
    rows = np.argsort(-sureness.max(0), kind="stable")[:_FAILURES]
    rows = rows[sureness[worst[rows], rows] > 0]
    images = data.images[rows]
    warped = warp.pixels(images, tried.amounts[worst[rows]]) if len(rows) else images
    return Failures(data[rows], warped, tried.probabilities[worst[rows], rows])
