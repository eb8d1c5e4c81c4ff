"""Prints the time and peak memory of default `train` on 10,000 JPEG files of 320×256 pixels.

python tools/speed/large_folder.py 'DATA/cifar10-*.npz'

They are CIFAR-10's pictures, enlarged. Another 500 are the test.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from itn_tf.data.sources import read_source


def main(source: str, folder: Path) -> None:
    splits = read_source(source, lambda _: (32, 32, 3))
    for split, count in {"train": 10_000, "test": 500}.items():
        some = splits[split][:count]
        for i, (image, label) in enumerate(zip(some.images, some.labels, strict=True)):
            path = folder / "data" / split / str(label) / f"{i}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).resize((320, 256)).save(path, quality=90)
    started, flags = time.monotonic(), [f"--data={folder / 'data'}", f"--out={folder / 'run'}"]
    subprocess.run([sys.executable, "-m", "itn_tf.train", *flags], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"{(time.monotonic() - started) / 60:.1f} minutes, and {peak:.1f} GB at the peak")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
