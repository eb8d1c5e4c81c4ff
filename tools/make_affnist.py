"""Makes MNIST → affNIST-style: upright digits to train on, warped ones to validate and test.

python tools/make_affnist.py MNIST.npz OUT.npz

The warps are SciPy's, so the test set owes nothing to the sampler that training uses.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

FRAME, CANVAS, TRAINING = 40, 64, 55_000


def warped(digit: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A 28×28 digit, rotated ±20°, sheared ±0.2, scaled 0.8 to 1.2, and anywhere that it fits."""
    angle = np.radians(random.uniform(-20, 20))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    shear = np.array([[1, 0], [random.uniform(-0.2, 0.2), 1]])
    inverse = np.linalg.inv(np.diag(random.uniform(0.8, 1.2, 2)) @ shear @ rotation)
    offset = 13.5 - inverse @ ((CANVAS - 1) / 2 + random.uniform(-0.5, 0.5, 2))
    canvas = ndimage.affine_transform(
        digit, inverse, offset, (CANVAS,) * 2, order=1, mode="grid-constant"
    )
    ink = canvas[ndimage.find_objects((canvas > 0).astype(int))[0]]
    if max(ink.shape) > FRAME:
        return warped(digit, random)
    room = FRAME - np.array(ink.shape)
    before = random.integers(room + 1)
    return np.pad(ink, list(zip(before, room - before, strict=True)))


def main(source: str, target: str) -> None:
    mnist, random = np.load(source), np.random.default_rng(0)
    digits, labels = mnist["x_train"][..., 0], mnist["y_train"]
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(
        target,
        x_train=np.pad(digits[:TRAINING], [(0, 0), (6, 6), (6, 6)]),
        y_train=labels[:TRAINING],
        x_val=np.stack([warped(digit, random) for digit in digits[TRAINING:]]),
        y_val=labels[TRAINING:],
        x_test=np.stack([warped(digit, random) for digit in mnist["x_test"][..., 0]]),
        y_test=mnist["y_test"],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
