"""Resizing inside a network."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable("itn_tf")
class Resizing(keras.Layer):
    """An antialiased resize by two products. TensorFlow's own is slow on several threads."""

    def __init__(self, size: tuple[int, int], method: str = "bilinear", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size, self.method = tuple(size), method

    def build(self, input_shape: tuple[int, ...]) -> None:
        with tf.init_scope():  # How much of each pixel a resize takes.
            self._rows, columns = (
                tf.image.resize(
                    np.eye(old)[..., None], (new, old), self.method, antialias=True
                ).numpy()[..., 0]
                for old, new in zip(input_shape[1:3], self.size, strict=True)
            )
        self._columns = np.kron(columns.T, np.eye(input_shape[3], dtype=np.float32))

    def call(self, images: tf.Tensor) -> tf.Tensor:
        _, height, width, channels = images.shape
        rows = self._rows @ tf.reshape(images, [-1, height, width * channels])
        resized = tf.reshape(rows, [-1, width * channels]) @ self._columns
        return tf.reshape(resized, [-1, *self.size, channels])
