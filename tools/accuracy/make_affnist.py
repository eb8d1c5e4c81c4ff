"""Makes MNIST → affNIST-style: upright digits to train on, warped ones to validate and test.

python tools/accuracy/make_affnist.py MNIST.npz OUT.npz
"""

import sys
from pathlib import Path

import numpy as np

from itn_tf.evaluation.test_sets import make_test_set
from itn_tf.files import replacing

TRAINING = 55_000


def padded(images: np.ndarray, side: int) -> np.ndarray:
    """Square images in the middle of a black frame."""
    margin = (side - images.shape[1]) // 2
    return np.pad(images, [(0, 0), (margin, margin), (margin, margin), (0, 0)])


def make_affnist(source: str, target: Path, warp_training: bool = False) -> None:
    mnist, random = np.load(source), np.random.default_rng(0)
    digits, labels = mnist["x_train"], mnist["y_train"]
    validation = make_test_set("affnist", digits[TRAINING:], random)
    test, train = make_test_set("affnist", mnist["x_test"], random), digits[:TRAINING]
    with replacing(target) as draft:
        np.savez(
            draft,
            x_train=make_test_set("affnist", train, random) if warp_training else padded(train, 40),
            y_train=labels[:TRAINING],
            x_val=validation,
            y_val=labels[TRAINING:],
            x_test=test,
            y_test=mnist["y_test"],
        )


def affnist_sources(mnist: str, folder: Path) -> tuple[str, str, str]:
    """Files: MNIST → affNIST-style, upright test digits in its frame, and affNIST-style alone."""
    warped, upright, both = (folder / f"affnist_{name}.npz" for name in ("test", "none", "all"))
    if not both.exists():
        make_affnist(mnist, warped)
        with replacing(upright) as draft:
            digits = np.load(mnist)
            np.savez(draft, x_test=padded(digits["x_test"], 40), y_test=digits["y_test"])
        make_affnist(mnist, both, warp_training=True)
    return str(warped), str(upright), str(both)


if __name__ == "__main__":
    make_affnist(sys.argv[1], Path(sys.argv[2]))
