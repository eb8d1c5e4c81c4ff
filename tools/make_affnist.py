"""Makes MNIST → affNIST-style: upright digits to train on, warped ones to validate and test.

python tools/make_affnist.py MNIST.npz OUT.npz
"""

import sys
from pathlib import Path

import numpy as np

from itn_tf.robustness.test_sets import make_test_set

TRAINING = 55_000


def main(source: str, target: str) -> None:
    mnist, random = np.load(source), np.random.default_rng(0)
    digits, labels = mnist["x_train"], mnist["y_train"]
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(
        target,
        x_train=np.pad(digits[:TRAINING], [(0, 0), (6, 6), (6, 6), (0, 0)]),
        y_train=labels[:TRAINING],
        x_val=make_test_set("affnist", digits[TRAINING:], random),
        y_val=labels[TRAINING:],
        x_test=make_test_set("affnist", mnist["x_test"], random),
        y_test=mnist["y_test"],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
