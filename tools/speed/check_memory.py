"""Prints the peak memory of `train` on folders of 10,000 and of 100,000 pictures.

python tools/speed/check_memory.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 64
CLASSES = 10


def main(scratch: Path) -> None:
    random, written = np.random.default_rng(0), 0
    for label in range(CLASSES):
        (scratch / "data" / str(label)).mkdir(parents=True)
    for count in (10_000, 100_000):
        for number in range(written, count):
            picture = Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8))
            path = scratch / "data" / str(number % CLASSES) / f"{number}.jpg"
            picture.resize((SIDE, SIDE), Image.Resampling.NEAREST).save(path)
        written = count
        flags = [f"--data={scratch / 'data'}", f"--out={scratch / str(count)}", "--steps=30"]
        process = subprocess.Popen([sys.executable, "-m", "itn_tf.train", *flags])
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("train failed.")
        decoded = count * SIDE**2 * 3 / 1e6
        print(f"{count:,} pictures of {decoded:,.0f} MB: {usage.ru_maxrss / 1e3:,.0f} MB at peak")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
