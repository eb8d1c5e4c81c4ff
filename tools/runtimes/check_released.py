"""Checks that a run on pretrained weights, made by release 0.1.0, opens, adapts and exports.

python tools/runtimes/check_released.py FOLDER_OF_CLASSES

It needs the project's git history, and downloads ResNet-18.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import itn_tf

RELEASE, CLASSES, PICTURES = "542ead7", 4, 10


def main(source: Path, work: Path) -> None:
    archive = subprocess.check_output(["git", "archive", RELEASE, "itn_tf"])
    subprocess.run(["tar", "-x", "-C", work], input=archive, check=True)
    for number, folder in enumerate(sorted(source.iterdir())[: CLASSES + 1]):
        (target := work / ("old" if number < CLASSES else "new") / folder.name).mkdir(parents=True)
        for path in sorted(folder.iterdir())[:PICTURES]:
            shutil.copy(path, target)
    flags = "--data=old", "--out=run", "--steps=4", "--image_size=128"
    subprocess.run([sys.executable, "-m", "itn_tf.train", *flags], cwd=work, check=True)

    run, pictures = work / "run", [work / "old", work / "new"]
    itn_tf.adapt_classifier(model=run, support=work / "new", out=work / "grown")
    models = run, itn_tf.export_model(run, work / "base"), work / "grown"
    before, now, grown = (list(itn_tf.predict_images(model, pictures)) for model in models)
    gap = np.abs(np.array([own[2:] for own in before]) - [own[2:] for own in now]).max()
    right = np.mean([own.label == Path(own.path).parent.name for own in grown])
    print(f"A new export differs by {gap:.1e}. With a class added, {right:.0%} are right.")
    sys.exit(not (gap < 1e-3 and right > 0.9))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
