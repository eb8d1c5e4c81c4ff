"""Requests that TF Serving replays before it offers a new version, so that no user waits."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from itn_tf.data.shapes import Shape

WARM_UP = "assets.extra/tf_serving_warmup_requests"


def write_warm_up(folder: Path, requests: list[tuple[str, dict[str, np.ndarray]]]) -> None:
    """Each request is a signature's name and its inputs."""
    with tf.io.TFRecordWriter(str(folder / WARM_UP)) as writer:
        for signature, inputs in requests:
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, values in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
            writer.write(log.SerializeToString())


def picture_files(shape: Shape) -> np.ndarray:
    """A JPEG file and a PNG file, of a size that needs resizing."""
    pixels = np.full((shape[0] + 1, shape[1] + 2, 3), 128, np.uint8)
    return np.array([tf.io.encode_jpeg(pixels).numpy(), tf.io.encode_png(pixels).numpy()], object)
