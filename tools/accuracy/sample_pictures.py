"""Writes one test picture of each digit in the embedded sample, to try `predict` on.

python tools/accuracy/sample_pictures.py FOLDER
"""

import sys
from importlib import resources
from pathlib import Path

import numpy as np
from PIL import Image


def main(folder: Path) -> None:
    sample = np.load(str(resources.files("itn_tf.data") / "sample.npz"))
    folder.mkdir(parents=True, exist_ok=True)
    for digit, row in zip(*np.unique(sample["y_test"], return_index=True), strict=True):
        Image.fromarray(sample["x_test"][row, ..., 0]).save(folder / f"digit-{digit}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
