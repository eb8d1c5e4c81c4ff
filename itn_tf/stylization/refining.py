"""Per-picture optimisation (Gatys et al.) of the loss that the style network is trained to."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import optimize

from itn_tf.data.pixels import as_pixels, centred
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.stylization.perceptual import Grams, Perception
from itn_tf.stylization.pictures import painting_pixels
from itn_tf.stylization.store import Styles

# From a pastiche and its photograph, `[1, H, W, 3]` in levels of 255, to a better pastiche.
Refine = Callable[[Any, Any], np.ndarray]
WHOLE = 1024  # A crop that holds any painting.
# The change is a sum of pictures this much smaller, so that large shapes move as fast as fine ones.
_SHRINKINGS = (1, 2, 4, 16)


def refiner(perception: Perception, grams: Grams, style_weight: float, steps: int) -> Refine:
    """By L-BFGS, with about `steps` evaluations of the loss."""

    @tf.function(autograph=False)
    def gradient(change: tf.Tensor, start: tf.Tensor, *scene: tf.Tensor) -> list[tf.Tensor]:
        images, content = scene
        loss = perception.loss(_changed(start, change), images, content, grams, style_weight)
        return [loss["loss"][0], *tf.gradients(loss["loss"][0], change)]

    def refine(pastiche: Any, photograph: Any) -> np.ndarray:
        start = tf.atanh(tf.clip_by_value(centred(pastiche), -0.93, 0.93))
        fixed = start, (images := centred(photograph)), perception.content(images)

        def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slope = gradient(tf.constant(change, tf.float32), *fixed)
            return float(loss), np.asarray(slope, float)

        nothing = np.zeros(sum(map(math.prod, _level_shapes(start))))
        options = {"maxfun": steps, "gtol": 0, "ftol": 0}
        with bfloat16_convolutions(True):
            best = optimize.minimize(
                objective, nothing, jac=True, method="L-BFGS-B", options=options
            )
        return as_pixels(_changed(start, tf.constant(best.x, tf.float32)))

    return refine


def blend_grams(perception: Perception, styles: Styles, weights: np.ndarray) -> Grams:
    """The weighted mean of the paintings' Gram matrices."""
    grams = perception.grams(list(map(painting_pixels, styles.paintings)), WHOLE)
    return [tf.tensordot(weights[None], block, 1) for block in grams]


def _level_shapes(start: tf.Tensor) -> list[list[int]]:
    return [[1, *(-(-side // by) for side in start.shape[1:3]), 3] for by in _SHRINKINGS]


def _changed(start: tf.Tensor, change: tf.Tensor) -> tf.Tensor:
    shapes = _level_shapes(start)
    parts = tf.split(change, list(map(math.prod, shapes)))
    for part, shape, by in zip(parts, shapes, _SHRINKINGS, strict=True):
        start += by**-0.5 * tf.image.resize(tf.reshape(part, shape), start.shape[1:3])
    return tf.tanh(start)
