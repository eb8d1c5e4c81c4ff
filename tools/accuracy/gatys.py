"""Per-picture optimisation (Gatys et al.): what the style bank's loss allows at best.

python tools/accuracy/gatys.py --out=pastiche.png painting.jpg photograph.jpg
"""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import linalg

from itn_tf.cli import run_command
from itn_tf.data.pictures import PictureReader, decode
from itn_tf.data.pixels import conform_array
from itn_tf.settings import REQUIRED, Settings, setting
from itn_tf.stylization.perceptual import Perception
from itn_tf.stylization.pictures import painting_pixels, read_paintings
from itn_tf.stylization.refining import WHOLE, refiner
from itn_tf.stylization.settings import Descent, Recipe

SIDE, EVALUATIONS = 256, 150


class GatysSettings(Settings):
    out: str = setting(REQUIRED, "The picture to write.")
    style_weight: float = setting(Recipe().style_weight, "As in `style bank`.")


def square(path: Path) -> np.ndarray:
    return conform_array(decode(path)[None], (SIDE, SIDE, 3), "crop")[0]


def optimised(
    perception: Perception, painting: np.ndarray, photograph: np.ndarray, style_weight: float
) -> np.ndarray:
    """From the photograph in the painting's colours."""
    refine = refiner(perception, perception.grams([painting], WHOLE), style_weight, EVALUATIONS)
    return np.asarray(refine(_recoloured(photograph, painting), photograph[None])[0])


def _recoloured(photograph: np.ndarray, painting: np.ndarray) -> np.ndarray:
    """With the mean and covariance of the painting's colours."""
    own, wanted = (x.reshape(-1, 3).astype(float) for x in (photograph, painting))
    floor = 1e-3 * 127.5**2 * np.eye(3)
    spread, wanted_spread = (linalg.sqrtm(np.cov(x.T) + floor) for x in (own, wanted))
    colours = (own - own.mean(0)) @ np.linalg.solve(spread, wanted_spread) + wanted.mean(0)
    return np.asarray(colours, np.float32).reshape(1, *photograph.shape)


def main(settings: GatysSettings, painting: str, photograph: str) -> None:
    (file,) = read_paintings([Path(painting)], Recipe().style_size, PictureReader())
    pictures = painting_pixels(file), square(Path(photograph))
    pastiche = optimised(Perception(Descent().vgg, bfloat16=True), *pictures, settings.style_weight)
    Image.fromarray(pastiche).save(settings.out)


if __name__ == "__main__":
    run_command(__doc__, GatysSettings, main, "a painting and a photograph")
