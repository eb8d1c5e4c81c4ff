"""Makes the embedded `sample`: the first 400 training and 100 test images of each MNIST digit.

python tools/accuracy/make_sample.py MNIST.npz itn_tf/data/sample.npz
"""

import sys

import numpy as np


def main(source: str, target: str) -> None:
    mnist = np.load(source)
    arrays = {"class_names": mnist["class_names"]}
    for split, count in (("train", 400), ("test", 100)):
        labels = mnist[f"y_{split}"]
        rows = np.sort(np.concatenate([np.flatnonzero(labels == d)[:count] for d in range(10)]))
        arrays |= {f"x_{split}": mnist[f"x_{split}"][rows], f"y_{split}": labels[rows]}
    np.savez_compressed(target, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
