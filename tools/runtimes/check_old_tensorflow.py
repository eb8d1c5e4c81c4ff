"""In TensorFlow 2.15: compares our operations with tensorflow-addons's, and runs our exports.

python tools/runtimes/check_old_tensorflow.py CASES
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa


def check_operations(folder: Path) -> None:
    ours = np.load(folder / "operations.npz")
    images, points = tf.constant(ours["images"]), tf.constant(ours["points"])
    gamma, beta = map(tf.constant_initializer, ours["affine"])
    norm = tfa.layers.InstanceNormalization(
        epsilon=1e-5, gamma_initializer=gamma, beta_initializer=beta
    )
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([images, points])
        sampled, normalised = tfa.image.interpolate_bilinear(images, points), norm(images)
    by_image, by_point = tape.gradient(sampled, [images, points], tf.constant(ours["weights"]))
    theirs = {"sampled": sampled, "by_image": by_image, "by_point": by_point}
    theirs |= {"normalised": normalised, "by_input": tape.gradient(normalised, images, images**2)}
    for name, values in theirs.items():
        np.testing.assert_allclose(
            ours[name], tf.convert_to_tensor(values), atol=1e-4, err_msg=name
        )
    print("The sampler and instance normalisation agree with tensorflow-addons", tfa.__version__)


def check_export(export: Path, picture: bytes) -> None:
    model, expected = tf.saved_model.load(str(export)), np.load(export.parent / "expected.npz")
    signature, files = model.signatures["serving_default"], tf.constant([picture])
    if "pixels" in expected:
        styles = signature.structured_input_signature[1]["style_weights"].shape[1]
        found = signature(image_bytes=files, style_weights=tf.one_hot([0], styles))["image_bytes"]
        assert np.abs(expected["pixels"] - tf.io.decode_image(found[0]).numpy()).mean() < 1
    else:
        outputs = signature(image_bytes=files)
        assert outputs["label"].numpy() == expected["label"]
        np.testing.assert_allclose(outputs["probabilities"], expected["probabilities"], atol=1e-3)
        np.testing.assert_allclose(outputs["familiarity"], expected["familiarity"], atol=0.05)
    print(export, "runs in TensorFlow", tf.__version__)


if __name__ == "__main__":
    cases = Path(sys.argv[1])
    check_operations(cases)
    for name in ("train", "adapt_model", "adapt_bank", "styles"):
        check_export(cases / name / "export" / "1", (cases / "picture.jpg").read_bytes())
