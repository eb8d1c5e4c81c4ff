"""The warped test sets of Zhao et al."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from itn_tf.errors import UserError
from itn_tf.warps.families import Warp
from itn_tf.warps.settings import WarpSettings

_AFFNIST_FRAME, _CANVAS = 40, 64
_DDT_FRAME = 42
_DDT = WarpSettings(warp=("cpab",), max_deformation=0.7**0.5)
_DDT_ST = replace(
    _DDT, warp=("cpab", "affine"), max_rotation=20, max_shear=0.2, max_zoom=1.2, max_shift=0
)


def make_test_set(name: str, images: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """`affnist`, `ddt` or `ddt_st` from uint8 `[N, H, W, C]` images at their own size."""
    if name == "affnist":
        if images.shape[1:] != (28, 28, 1):
            raise UserError("--test_set=affnist needs grey 28×28 digits, such as MNIST's.")
        return np.stack([_affnist_style(digit, random) for digit in images[..., 0]])[..., None]
    if max(images.shape[1:3]) > _DDT_FRAME:
        raise UserError(f"--test_set={name} needs images of at most {_DDT_FRAME} pixels a side.")
    warp = Warp(_DDT if name == "ddt" else _DDT_ST)
    # Deformations are N(0, 0.7·I), as in the paper; the six affine amounts are uniform.
    amounts = random.normal(size=(len(images), len(warp.parameters)))
    if name == "ddt_st":
        amounts[:, -6:] = random.uniform(-1, 1, (len(images), 6))
    return np.stack([_placed(x, _DDT_FRAME, random) for x in warp.pixels(images, amounts)])


def _affnist_style(digit: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rotated ±20°, sheared ±0.2, scaled 0.8 to 1.2, and anywhere that its ink fits.

    The warp is SciPy's, so the set owes nothing to the sampler that training uses.
    """
    angle = np.radians(random.uniform(-20, 20))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    shear = np.array([[1, 0], [random.uniform(-0.2, 0.2), 1]])
    inverse = np.linalg.inv(np.diag(random.uniform(0.8, 1.2, 2)) @ shear @ rotation)
    offset = 13.5 - inverse @ ((_CANVAS - 1) / 2 + random.uniform(-0.5, 0.5, 2))
    canvas = ndimage.affine_transform(
        digit, inverse, offset, (_CANVAS,) * 2, order=1, mode="grid-constant"
    )
    boxes = ndimage.find_objects((canvas > 0).astype(int))
    ink = canvas[boxes[0]] if boxes else canvas[:1, :1]
    if max(ink.shape) > _AFFNIST_FRAME:
        return _affnist_style(digit, random)
    return _placed(ink, _AFFNIST_FRAME, random)


def _placed(image: np.ndarray, frame: int, random: np.random.Generator) -> np.ndarray:
    room = frame - np.array(image.shape[:2])
    before = random.integers(room + 1)
    return np.pad(image, [*zip(before, room - before, strict=True), (0, 0)][: image.ndim])
