"""A classifier as a SavedModel with the signatures `serving_default` and `pixels`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from itn_tf.data.batches import most_at_once
from itn_tf.data.pixels import conform
from itn_tf.serving.decoding import decode_file
from itn_tf.serving.graph import Graph
from itn_tf.serving.manifest import Runtime
from itn_tf.serving.saved_model import write_saved_model
from itn_tf.serving.warm_up import picture_files

_FEWEST_HALVED = 16


def export_classifier(
    graph: Graph, folder: Path, check: Callable[[Runtime], bool] | None = None
) -> None:
    """With a `check`, it first loads what it wrote, and tries both signatures."""
    classifier, (shape, resize, levels, *_) = graph.classifier, graph.manifest

    def outputs(inputs: tf.Tensor, read: Callable[[tf.Tensor], tf.Tensor]) -> dict[str, tf.Tensor]:
        count = tf.shape(inputs)[0]
        answers = _in_parts(graph, count, lambda start, end: read(inputs[start:end]))
        names = tf.constant(classifier.class_names)
        return answers | {
            "classes": tf.gather(names[None], tf.zeros([count], tf.int32)),
            "label": tf.gather(names, tf.argmax(answers["probabilities"], 1)),
        }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "image_bytes")], autograph=False)
    def from_files(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        def read(contents: tf.Tensor) -> tf.Tensor:
            picture = decode_file(contents, reduced=True, levels=levels)
            return conform(picture[None], shape, resize)[0]

        spec = tf.TensorSpec(shape, tf.uint8)
        return outputs(image_bytes, lambda files: tf.map_fn(read, files, fn_output_signature=spec))

    @tf.function(input_signature=[tf.TensorSpec([None] * 4, tf.uint8, "images")], autograph=False)
    def from_pixels(images: tf.Tensor) -> dict[str, tf.Tensor]:
        return outputs(images, lambda some: conform(some, shape, resize))

    def is_sound(loaded: Any) -> bool:
        image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        served = loaded.signatures["serving_default"](image_bytes=tf.io.encode_png(image)[None])
        expected = classifier.answers(tf.constant(image[None]))
        agrees = all(np.allclose(served[name], expected[name], atol=0.05) for name in expected)
        return agrees and bool(check and check(lambda x: loaded.signatures["pixels"](images=x)))

    files = picture_files(shape)
    write_saved_model(
        folder,
        {"serving_default": from_files, "pixels": from_pixels},
        graph.variables,
        [
            ("serving_default", {"image_bytes": files[:1]}),
            ("serving_default", {"image_bytes": files}),
            ("pixels", {"images": np.zeros((1, *shape), np.uint8)}),
        ],
        graph.manifest._asdict(),
        is_sound if check else None,
    )


def _in_parts(
    graph: Graph, count: tf.Tensor, read: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
) -> dict[str, tf.Tensor]:
    """The answers for `count` pictures, or none, in even parts that stay in the CPU's cache.

    Two run at once, so that one is decoded, or fills idle cores, while the other is in the network.
    """
    shape, function = graph.manifest.image_shape, graph.function.get_concrete_function()
    parts = tf.maximum(-(-count // most_at_once(shape)), tf.where(count < _FEWEST_HALVED, 0, 2))
    size, longer = count // tf.maximum(parts, 1), count % tf.maximum(parts, 1)

    def answer(part: tf.Tensor, found: dict[str, tf.TensorArray]) -> tuple[tf.Tensor, Any]:
        images = read(*(own * size + tf.minimum(own, longer) for own in (part, part + 1)))
        answers = function(tf.ensure_shape(images, [None, *shape]))
        return part + 1, {name: own.write(part, answers[name]) for name, own in found.items()}

    empty = {
        name: tf.TensorArray(own.dtype, parts, infer_shape=False, element_shape=own.shape)
        for name, own in function.structured_outputs.items()
    }
    found = tf.while_loop(lambda part, _: part < parts, answer, (0, empty), parallel_iterations=2)
    return {name: own.concat() for name, own in found[1].items()}
