"""Makes exports, and records what this environment computes, for the checks beside this file.

python tools/runtimes/make_cases.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import itn_tf
from itn_tf.data.sources import SAMPLE
from itn_tf.stylization.network import conditional_norm
from itn_tf.warps.sampler import sample


def exports(folder: Path) -> None:
    digits = np.load(SAMPLE)
    images, labels = digits["x_train"][:400], digits["y_train"][:400]
    for name, rows in {"old": labels < 7, "new": labels >= 7}.items():
        np.savez(folder / f"{name}.npz", x_train=images[rows], y_train=labels[rows])
    old, new, run, bank = (folder / name for name in ("old.npz", "new.npz", "train", "bank"))
    itn_tf.train_classifier(data=old, out=run, steps=40, method="plain")
    itn_tf.build_bank(template=run, data=old, out=bank, steps=4, classes=3)
    itn_tf.adapt_classifier(model=run, support=new, out=folder / "adapt_model")
    itn_tf.adapt_classifier(bank=bank, support=new, out=folder / "adapt_bank")
    itn_tf.export_styles(out=folder / "styles" / "export")

    exif = Image.Exif()
    exif[0x0112] = 6
    turned = Image.fromarray(digits["x_test"][0, ..., 0]).resize((50, 41)).rotate(90, expand=True)
    turned.save(folder / "picture.jpg", exif=exif)
    inputs = {"image_bytes": tf.constant([(folder / "picture.jpg").read_bytes()])}
    for export in folder.glob("*/export/1"):
        signature = (model := tf.saved_model.load(str(export))).signatures["serving_default"]
        if weights := signature.structured_input_signature[1].get("style_weights"):
            outputs = signature(**inputs, style_weights=tf.one_hot([0], weights.shape[1]))
            outputs = {"pixels": tf.io.decode_image(outputs["image_bytes"][0])}
        else:
            outputs = signature(**inputs)
        arrays = {
            k: v.numpy().astype("S" if v.dtype == tf.string else "f") for k, v in outputs.items()
        }
        np.savez(export.parent / "expected.npz", **arrays)
        del model


def operations(folder: Path) -> None:
    random = np.random.default_rng(0)
    images = tf.constant(random.normal(1, 2, (3, 9, 12, 4)), tf.float32)
    # Some points lie beyond the edge, where both samplers continue the border.
    points = tf.constant(random.uniform(-2, 13, (3, 200, 2)), tf.float32)
    weights = tf.constant(random.normal(size=(3, 200, 4)), tf.float32)
    with tf.GradientTape() as tape:
        tape.watch([images, points])
        sampled = sample(images, points[:, None, :, 0], points[:, None, :, 1])[:, 0]
    by_image, by_point = tape.gradient(sampled, [images, points], weights)
    affine = random.normal(size=(1, 2, 4)).astype(np.float32)
    with tf.GradientTape() as tape:
        tape.watch(images)
        normalised = conditional_norm(images, affine, tf.ones((3, 1)))
    found = {"sampled": sampled, "by_image": tf.convert_to_tensor(by_image), "by_point": by_point}
    found |= {"normalised": normalised, "by_input": tape.gradient(normalised, images, images**2)}
    given = {"images": images, "points": points, "weights": weights, "affine": affine[0]}
    np.savez(folder / "operations.npz", **given, **found)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    exports(Path(sys.argv[1]))
    operations(Path(sys.argv[1]))
