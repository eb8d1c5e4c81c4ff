"""Per-picture optimisation (Gatys et al.): what the style bank's loss allows at best.

python tools/accuracy/gatys.py --out=pastiche.png painting.jpg photograph.jpg
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image
from scipy import linalg, optimize

from itn_tf.cli import run_command
from itn_tf.data.pictures import PictureReader, decode
from itn_tf.data.pixels import as_pixels, centred, conform_array
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.settings import REQUIRED, Settings, setting
from itn_tf.stylization.perceptual import Perception
from itn_tf.stylization.pictures import painting_pixels, read_paintings
from itn_tf.stylization.settings import Descent, Recipe

SIDE, EVALUATIONS = 256, 150
# The change is a sum of pictures of these sides, so that large shapes move as fast as fine ones.
_LEVELS = (256, 128, 64, 16)


class GatysSettings(Settings):
    out: str = setting(REQUIRED, "The picture to write.")
    style_weight: float = setting(Recipe().style_weight, "As in `style bank`.")


def square(path: Path) -> np.ndarray:
    return conform_array(decode(path)[None], (SIDE, SIDE, 3), "crop")[0]


def optimised(
    perception: Perception, painting: np.ndarray, photograph: np.ndarray, style_weight: float
) -> np.ndarray:
    """By L-BFGS, from the photograph in the painting's colours."""
    images, start = centred(photograph[None]), _recoloured(photograph, painting)
    fixed = images, perception.content(images), perception.grams([painting], 4 * SIDE), style_weight

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = _gradient(perception)(tf.constant(change, tf.float32), start, *fixed)
        return float(loss), np.asarray(gradient, float)

    options = {"maxfun": EVALUATIONS, "gtol": 0, "ftol": 0}
    with bfloat16_convolutions(True):
        nothing = np.zeros(3 * sum(side**2 for side in _LEVELS))
        found = optimize.minimize(objective, nothing, jac=True, method="L-BFGS-B", options=options)
    return as_pixels(_picture(tf.constant(found.x, tf.float32), start)[0])


@cache
def _gradient(perception: Perception) -> Any:
    @tf.function(autograph=False)
    def gradient(change: tf.Tensor, start: tf.Tensor, *fixed: Any) -> tuple[tf.Tensor, tf.Tensor]:
        loss = perception.loss(_picture(change, start), *fixed)["loss"][0]
        return loss, tf.gradients(loss, change)[0]

    return gradient


def _picture(change: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
    for part, side in zip(tf.split(change, [3 * n**2 for n in _LEVELS]), _LEVELS, strict=True):
        level = tf.image.resize(tf.reshape(part, [1, side, side, 3]), [SIDE, SIDE])
        start += (side / SIDE) ** 0.5 * level
    return tf.tanh(start)


def _recoloured(photograph: np.ndarray, painting: np.ndarray) -> tf.Tensor:
    """With the mean and covariance of the painting's colours, before `_picture`'s tanh."""
    own, wanted = (x.reshape(-1, 3) / 127.5 - 1 for x in (photograph, painting))
    spread, wanted_spread = (linalg.sqrtm(np.cov(x.T) + 1e-3 * np.eye(3)) for x in (own, wanted))
    colours = (own - own.mean(0)) @ np.linalg.solve(spread, wanted_spread) + wanted.mean(0)
    return tf.constant(np.arctanh(colours.clip(-0.93, 0.93)), tf.float32, (1, SIDE, SIDE, 3))


def main(settings: GatysSettings, painting: str, photograph: str) -> None:
    (file,) = read_paintings([Path(painting)], Recipe().style_size, PictureReader())
    pictures = painting_pixels(file), square(Path(photograph))
    pastiche = optimised(Perception(Descent().vgg, bfloat16=True), *pictures, settings.style_weight)
    Image.fromarray(pastiche).save(settings.out)


if __name__ == "__main__":
    run_command(__doc__, GatysSettings, main, "a painting and a photograph")
