"""A classifier's errors under warps. The same seed gives every classifier the same warps."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.stats import qmc

from itn_tf.data.labelled import Labelled
from itn_tf.warps.families import Warp

# Amounts for the plots of one parameter; they go on to twice its range.
SWEEP = (-2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0)
# Deviations of a Gaussian blur, as shares of the image's side. The middle one is `blur_error`'s.
BLURS = (0.0, 0.005, 0.01, 0.02, 0.04)

Probabilities = Callable[[Any], np.ndarray]


class Warped(NamedTuple):
    """How images fared under some warps."""

    amounts: np.ndarray  # [draws, parameters]
    probabilities: np.ndarray  # [draws, N, K]
    wrong: np.ndarray  # [draws, N]


def error_rate(model: Probabilities, data: Labelled) -> float:
    return float(np.mean(model(data.images).argmax(1) != data.labels))


def under(model: Probabilities, data: Labelled, warp: Warp, amounts: np.ndarray) -> Warped:
    """Tries every image under each row of `amounts`."""
    distinct, places = np.unique(amounts, return_inverse=True, axis=0)
    each = [model(warp.pixels(data.images, np.tile(row, (len(data), 1)))) for row in distinct]
    found = np.stack(each)[places]
    return Warped(amounts, found, found.argmax(2) != data.labels)


def warp_errors(
    model: Probabilities, data: Labelled, warp: Warp, draws: int, seed: int
) -> tuple[dict[str, float], Warped]:
    """The average error under random warps, and the share of images that fail at least once.

    Random warps seldom come near the worst, so as many corners of the ranges are tried too.

    Returns:
        Both errors, and how the images fared at the corners.
    """
    random, count = np.random.default_rng([seed, 1]), len(warp.parameters)
    inside = under(model, data, warp, random.uniform(-1, 1, (draws, count)))
    # A Sobol sequence gives each parameter both of its ends, and few corners twice.
    sobol = qmc.Sobol(max(1, count), rng=random)
    points = sobol.random_base2(math.ceil(math.log2(draws)))[:draws, :count]
    corners = under(model, data, warp, np.where(points < 0.5, -1.0, 1.0))
    errors = {
        "average_warp_error": float(inside.wrong.mean()),
        "worst_warp_error": float((inside.wrong | corners.wrong).any(0).mean()),
    }
    return errors, corners


def sweeps(model: Probabilities, data: Labelled, warp: Warp) -> dict[str, list[float]]:
    """The error as each parameter alone goes through `SWEEP`. Idle ones are left out."""
    images, axes = data.images[:], {}
    for name, axis in zip(warp.parameters, np.eye(len(warp.parameters)), strict=True):
        if (warp.pixels(images, np.tile(axis, (len(data), 1))) != images).any():
            axes[name] = np.outer(SWEEP, axis)
    if not axes:
        return {}
    errors = under(model, data, warp, np.vstack([*axes.values()])).wrong.mean(1)
    return dict(zip(axes, errors.reshape(len(axes), -1).tolist(), strict=True))


def blur_errors(model: Probabilities, data: Labelled, fewer: Labelled) -> dict[str, Any]:
    """The error of `data` under a blur of at least a pixel, and that of `fewer` under `BLURS`."""

    def error(own: Labelled, pixels: float) -> float:
        blurred = ndimage.gaussian_filter(own.images[:].astype("f"), (0, pixels, pixels, 0))
        return error_rate(lambda _: model(np.rint(blurred).astype(np.uint8)), own)

    unit = max(100, math.sqrt(data.shape[0] * data.shape[1]))
    return {
        "blur_error": error(data, unit * BLURS[2]),
        "blur_pixels": [unit * share for share in BLURS],
        "blur_errors": [error(fewer, unit * share) for share in BLURS],
    }
