"""Paints a picture at the size of its strokes, and brings the result back to the picture's own."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from itn_tf.data.pixels import as_rgb
from itn_tf.stylization.network import SMALLEST_SIDE, grained
from itn_tf.stylization.perceptual import brightness
from itn_tf.stylization.refining import Refine
from itn_tf.stylization.settings import Look, Recipe
from itn_tf.stylization.store import Styles
from itn_tf.stylization.strips import stylise_picture

# The least correlation of a result's brightness with its photograph's, and its least deviation.
LEAST_LIKENESS, _LEAST_CONTRAST = 0.55, 4.0
_MOST_OBLONG = 16  # A narrower picture gets the strokes of one this narrow.
_MOST_ENLARGED = 2.0**23  # Pixels. No picture is enlarged beyond this.

Network = Callable[[tf.Tensor], tf.Tensor]  # From uint8 `[H, W, C]` to uint8 `[H, W, 3]`.


def painted(
    picture: np.ndarray,
    styles: Styles,
    weights: np.ndarray,
    look: Look | None = None,
    refine: Refine | None = None,
) -> np.ndarray:
    """From uint8 `[H, W, C]` to uint8 `[H, W, 3]`, in the blend of styles with these weights."""
    network = partial(stylise_picture, styles=styles, weights=weights)
    return np.asarray(paint(picture, lambda x: network(np.asarray(x)), styles.recipe, look, refine))


def paint(
    picture: tf.Tensor,
    network: Network,
    recipe: Recipe,
    look: Look | None = None,
    refine: Refine | None = None,
) -> tf.Tensor:
    """`painted` in TensorFlow's operations."""
    look = look or Look()
    if not recipe.canvas and look == Look():
        return network(picture)
    photograph, sides = tf.cast(as_rgb(picture[None]), tf.float32), tf.shape(picture)[:2]
    scene = _resized(photograph, _canvas_sides(sides, recipe.canvas, look.stroke_size))
    pastiche = tf.cast(network(grained(scene, recipe.grain)[0]), tf.float32)[None]
    if refine:
        pastiche = tf.cast(refine(pastiche, scene), tf.float32)
    if recipe.canvas:
        pastiche = with_scene(pastiche, scene)
    (mean, contrast), (own_mean, own_contrast) = _tone(scene), _tone(pastiche)
    gain = own_contrast / contrast
    if look.keep_colours:
        tones = (brightness(pastiche) - own_mean) / gain + mean
        result = photograph + _resized(tones - brightness(scene), sides)
    else:  # The canvas lacks the finest detail, which comes from the photograph.
        gain = tf.minimum(gain, 1.0)
        result = _resized(pastiche - gain * brightness(scene), sides)
        result += gain * brightness(photograph)
    if look.strength < 1:
        result = photograph + look.strength * (result - photograph)
    return tf.saturate_cast(tf.round(result[0]), tf.uint8)


def with_scene(pastiche: tf.Tensor, scene: tf.Tensor) -> tf.Tensor:
    """The pastiche, with as much of the scene's brightness added as `LEAST_LIKENESS` takes."""
    (mean, contrast), (own_mean, own_contrast) = _tone(scene), _tone(pastiche)
    pattern = (brightness(scene) - mean) / contrast
    shared = tf.reduce_mean(pattern * (brightness(pastiche) - own_mean))
    rest = tf.sqrt(tf.nn.relu(own_contrast**2 - shared**2))
    wanted = tf.maximum(rest * LEAST_LIKENESS / (1 - LEAST_LIKENESS**2) ** 0.5, _LEAST_CONTRAST)
    return pastiche + tf.nn.relu(wanted - shared) * pattern


def _tone(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and deviation of the brightness. A blank picture has a deviation of one level."""
    tones = brightness(images)
    return tf.reduce_mean(tones), tf.maximum(tf.math.reduce_std(tones), 1.0)


def _canvas_sides(sides: tf.Tensor, canvas: int, stroke_size: float) -> tf.Tensor:
    sides = tf.cast(sides, tf.float32)
    area = tf.maximum(tf.reduce_prod(sides), tf.reduce_max(sides) ** 2 / _MOST_OBLONG)
    scale = (canvas * tf.math.rsqrt(area) if canvas else 1) / stroke_size
    scale = tf.minimum(scale, tf.maximum(1.0, tf.sqrt(_MOST_ENLARGED / area)))
    return tf.maximum(SMALLEST_SIDE, tf.cast(tf.round(scale * sides), tf.int32))


def _resized(images: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
    return tf.image.resize(images, sides, "lanczos3", antialias=True)
