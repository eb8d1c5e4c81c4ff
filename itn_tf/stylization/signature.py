"""Styles as a SavedModel."""

from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from itn_tf.data.pixels import requiring
from itn_tf.serving.decoding import decode_file
from itn_tf.serving.saved_model import new_version, write_saved_model
from itn_tf.serving.warm_up import picture_files
from itn_tf.stylization.canvas import paint
from itn_tf.stylization.network import stylise_whole
from itn_tf.stylization.settings import Look, StyleExportSettings
from itn_tf.stylization.store import Styles, choose_styles, load_styles

# The graph holds whole layers, where `style apply` holds strips.
MAX_SERVED_PIXELS = 4_200_000


def export_styles(**flags: Any) -> Path:
    """Does what `python -m itn_tf.style export` does, and returns the new version's folder."""
    settings = StyleExportSettings.create(**flags)
    styles = (
        choose_styles(settings.style, settings.bank)[0]
        if settings.style
        else load_styles(settings.bank)
    )
    with new_version(settings.out) as version:
        write_styles(styles, version, settings.look)
    return version


def write_styles(styles: Styles, folder: Path, look: Look | None = None) -> None:
    kernels = [keras.Variable(kernel) for kernel in styles.kernels]
    tables = [keras.Variable(table) for table in styles.by_layer(styles.table)]
    count = len(styles.names)

    def one(inputs: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        affines = [tf.tensordot(inputs[1], table.value, 1) for table in tables]
        picture = decode_file(inputs[0], MAX_SERVED_PIXELS)
        network = partial(stylise_whole, kernels=[k.value for k in kernels], affines=affines)
        pixels = paint(picture, network, styles.recipe, look)
        return tf.io.encode_jpeg(pixels, chroma_downsampling=False)

    specs = (
        tf.TensorSpec([None], tf.string, "image_bytes"),
        tf.TensorSpec([None, count], name="style_weights"),
    )

    @tf.function(input_signature=specs, autograph=False)
    def serve(image_bytes: tf.Tensor, style_weights: tf.Tensor) -> dict[str, tf.Tensor]:
        totals = tf.reduce_sum(style_weights, 1, keepdims=True)
        is_valid = tf.reduce_all((style_weights >= 0) & (totals > 0) & tf.math.is_finite(totals))
        rule = "Give each image a row of style_weights, of 0 or more and not all 0."
        with requiring(is_valid & (tf.size(totals) == tf.size(image_bytes)), rule):
            inputs = tf.identity(image_bytes), style_weights / totals
        return {
            "image_bytes": tf.map_fn(
                one, inputs, fn_output_signature=tf.string, parallel_iterations=1
            ),
            "styles": tf.tile([styles.names], [tf.size(image_bytes), 1]),
        }

    request = {"image_bytes": picture_files((32, 32, 3)), "style_weights": np.ones((2, count), "f")}
    write_saved_model(
        folder,
        {"serving_default": serve},
        kernels + tables,
        [("serving_default", request)],
        {"styles": styles.names},
    )
