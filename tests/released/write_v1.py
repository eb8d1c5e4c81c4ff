"""Writes `v1.tar.xz`: one of each stored thing at format version 1, and what each predicted.

It runs under commit 542ead7 alone, from an empty folder:

    PYTHONPATH=CHECKOUT_OF_542ead7 python write_v1.py v1.tar.xz
"""

import shutil
import sys
import tarfile
from contextlib import suppress
from pathlib import Path

import keras
import numpy as np
from PIL import Image
from safetensors.numpy import save_file

import itn_tf
from itn_tf.data.sources import SAMPLE
from itn_tf.introspection import training
from itn_tf.runs import loop

TRAIN = {"data": "pictures/old", "steps": 60, "batch_size": 16, "chains": 2, "bfloat16": False}
SEARCH = {"data": "pictures/old", "steps": 5, "method": "plain", "tuner": "random"}
STYLE = {"content": "pictures/test", "vgg": "vgg.safetensors", "steps": 5, "bfloat16": False}


def write_inputs():
    sample, random = np.load(SAMPLE), np.random.default_rng(0)
    for folder, split, digits, count in [
        ("old", "train", range(6), 20),
        ("new", "train", (6, 7), 4),
        ("later", "train", (8,), 4),
        ("test", "test", range(9), 10),
    ]:
        for digit in digits:
            Path(f"pictures/{folder}/{digit}").mkdir(parents=True)
            for i, x in enumerate(sample[f"x_{split}"][sample[f"y_{split}"] == digit][:count]):
                small = Image.fromarray(x[3:-3, 3:-3, 0]).resize((8, 8), Image.Resampling.BOX)
                small.save(f"pictures/{folder}/{digit}/{i}.png")
    Path("paintings").mkdir()
    for name in ("a", "b", "../c"):
        Image.fromarray(random.integers(0, 256, (16, 16, 3), "B")).save(f"paintings/{name}.png")
    vgg = {}
    for n in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21):
        vgg[f"features.{n}.weight"] = random.normal(0, 0.2, (4, 4 if n else 3, 3, 3)).astype("f")
        vgg[f"features.{n}.bias"] = np.zeros(4, "f")
    save_file(vgg, "vgg.safetensors")


def write_unfinished_run():
    rows, loop.CHECKPOINT_SECONDS = training.batch_rows, 0

    def interrupted(count, size, seed, step):
        if step == 50:
            raise KeyboardInterrupt
        return rows(count, size, seed, step)

    training.batch_rows = interrupted
    with suppress(KeyboardInterrupt):
        itn_tf.train_classifier(out="unfinished", **TRAIN)
    training.batch_rows = rows


write_inputs()
itn_tf.train_classifier(out="run", **TRAIN)
shutil.rmtree("run/checkpoints")  # The unfinished run has one.
write_unfinished_run()
itn_tf.adapt_classifier(model="run", support="pictures/new", out="grown")
itn_tf.build_bank(template="run", data="pictures/old", out="bank", steps=6, bfloat16=False)
itn_tf.adapt_classifier(bank="bank", support="pictures/new", out="from_bank")
itn_tf.tune_classifier(out="search", max_trials=2, **SEARCH)
itn_tf.export_model("run", "export")
itn_tf.train_styles(styles="paintings", out="styles", width=2, crop=16, style_size=16, **STYLE)
itn_tf.learn_style("c.png", bank="styles", out="style", **STYLE)
itn_tf.apply_style("paintings/a.png", style="style", out="painted")

paths = sorted(Path("pictures/test").rglob("*.png"))
images = np.stack([np.asarray(Image.open(path))[..., None] for path in paths])
own = itn_tf.ITN(keras.Sequential([keras.layers.Conv2D(2, 3), keras.layers.Flatten()]), 9, chains=2)
own.compile()
own.fit(images, np.arange(90) // 10, verbose=0)
own.save("itn.keras")

expected = {"images": images, "itn": own(images)}
for name in ("run", "grown", "from_bank"):
    expected[name] = itn_tf.load_classifier(name)(images)
    expected[f"{name} familiarity"] = [p.familiarity for p in itn_tf.predict_images(name, paths)]
np.savez("expected.npz", **expected)

for logs in Path().glob("*/logs"):  # Their files are named after the machine.
    shutil.rmtree(logs)
with tarfile.open(sys.argv[1], "w:xz", preset=9) as archive:
    for path in sorted(Path().iterdir()):
        archive.add(path)
