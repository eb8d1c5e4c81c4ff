"""Writes `v2.tar.xz`: runs at format version 2, with every kind of frozen head, and their answers.

It runs under commit 24dd209 alone, from an empty folder:

    PYTHONPATH=CHECKOUT_OF_24dd209 python write_v2.py v2.tar.xz
"""

import sys
import tarfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

import itn_tf
from itn_tf.backbones.catalog import ARCHITECTURES
from itn_tf.data.sources import SAMPLE
from itn_tf.heads import stacking
from itn_tf.training import networks, race
from tests.helpers import random_dinov2, write_digits

digits = dict(np.load(SAMPLE))
networks.PRETRAINED_SIDE, stacking._LEAST_WEIGHT, race._SURPRISE = 28, 0, np.inf
networks.architecture_of = lambda _: ARCHITECTURES["dinov2"]._replace(least_side=0)
save_file(random_dinov2(np.zeros((28, 28, 3)), 64, 2)[0], "w.safetensors")
write_digits(Path("old"), digits, "train", dict.fromkeys((0, 1, 7), 15))
write_digits(Path("new"), digits, "train", {4: 5})
flags = {"train_layers": "none", "warp": "none", "class_frequencies": "7:3", "bfloat16": False}
itn_tf.train_classifier(data="old", out="run", pretrained="./w.safetensors", **flags)
itn_tf.adapt_classifier(model="run", support="new", out="grown")
runs = ("run", "grown")
np.savez("expected.npz", **{n: itn_tf.load_classifier(n)(digits["x_test"][:30]) for n in runs})
for manifest in Path().glob("*/run.json"):  # They name the folder that this runs in.
    manifest.write_text(manifest.read_text().replace(str(Path.cwd()), "."))
with tarfile.open(sys.argv[1], "w:xz", preset=9) as archive:
    for path in [Path("expected.npz"), *Path().glob("[rg]*/*.*")]:
        if path.suffix not in (".html", ".flags", ""):
            archive.add(path)
