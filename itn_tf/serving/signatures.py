"""A classifier as a SavedModel with the signatures `serving_default` and `pixels`."""

import os
import shutil
from pathlib import Path

import tensorflow as tf

from itn_tf.data.pixels import conform
from itn_tf.files import DRAFT, write_json
from itn_tf.networks.classifier import Classifier
from itn_tf.serving.decoding import decode_file
from itn_tf.serving.versions import EXPORT_MANIFEST, EXPORT_VERSION


def write_saved_model(classifier: Classifier, folder: Path) -> None:
    """Writes a new SavedModel. It appears by one rename, so a server never sees half of it."""
    shape = classifier.image_shape

    def outputs(images: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities = classifier(images)
        names = tf.constant(classifier.class_names)
        return {
            "probabilities": probabilities,
            "classes": tf.tile(names[None], [tf.shape(images)[0], 1]),
            "label": tf.gather(names, tf.argmax(probabilities, 1)),
        }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "image_bytes")], autograph=False)
    def from_files(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        def read(contents: tf.Tensor) -> tf.Tensor:
            return conform(decode_file(contents)[None], shape)[0]

        spec = tf.TensorSpec(shape, tf.uint8)
        return outputs(tf.map_fn(read, image_bytes, fn_output_signature=spec))

    @tf.function(input_signature=[tf.TensorSpec([None] * 4, tf.uint8, "images")], autograph=False)
    def from_pixels(images: tf.Tensor) -> dict[str, tf.Tensor]:
        return outputs(conform(images, shape))

    # Tracking the bare variables, not the Keras model, stores each once and no optimiser.
    module = tf.Module()
    module.weights = [variable.value for variable in classifier.variables]
    draft = folder.with_name(f"{DRAFT}{folder.name}-{os.getpid()}")
    try:
        tf.saved_model.save(module, draft, {"serving_default": from_files, "pixels": from_pixels})
        manifest = {"version": EXPORT_VERSION, "image_shape": shape}
        write_json(draft / EXPORT_MANIFEST, manifest)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
