"""A classifier as a SavedModel with the signatures `serving_default` and `pixels`."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from itn_tf.backbones.folding import folded
from itn_tf.data.pixels import conform, resize_mode
from itn_tf.heads.classifier import Classifier
from itn_tf.serving.decoding import decode_file
from itn_tf.serving.saved_model import write_saved_model
from itn_tf.serving.warm_up import picture_files


def export_classifier(classifier: Classifier, folder: Path) -> None:
    shape, body = classifier.image_shape, folded(classifier.untracked.body)
    resize = resize_mode(classifier.resize, shape)

    def outputs(images: tf.Tensor) -> dict[str, tf.Tensor]:
        answers, names = classifier.answers(images, body), tf.constant(classifier.class_names)
        return answers | {
            "classes": tf.gather(names[None], tf.zeros(tf.shape(images)[:1], tf.int32)),
            "label": tf.gather(names, tf.argmax(answers["probabilities"], 1)),
        }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "image_bytes")], autograph=False)
    def from_files(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        def read(contents: tf.Tensor) -> tf.Tensor:
            return conform(decode_file(contents, reduced=True)[None], shape, resize)[0]

        spec = tf.TensorSpec(shape, tf.uint8)
        return outputs(tf.map_fn(read, image_bytes, fn_output_signature=spec))

    @tf.function(input_signature=[tf.TensorSpec([None] * 4, tf.uint8, "images")], autograph=False)
    def from_pixels(images: tf.Tensor) -> dict[str, tf.Tensor]:
        return outputs(conform(images, shape, resize))

    files = picture_files(shape)
    write_saved_model(
        folder,
        {"serving_default": from_files, "pixels": from_pixels},
        [*body.variables, *classifier.head.variables],
        [
            ("serving_default", {"image_bytes": files[:1]}),
            ("serving_default", {"image_bytes": files}),
            ("pixels", {"images": np.zeros((1, *shape), np.uint8)}),
        ],
        {"image_shape": shape, "resize": resize},
    )
