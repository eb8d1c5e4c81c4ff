"""Normalisation: a fast BN layer, any BN layer as a scale and shift, and instance statistics."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf


def instance_statistics(inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and variance of each image's channels, `[N, 1, 1, C]` each."""
    return tuple(tf.nn.moments(inputs, [1, 2], keepdims=True))


def normalised(
    inputs: tf.Tensor,
    mean: tf.Tensor,
    variance: tf.Tensor,
    gamma: tf.Tensor,
    beta: tf.Tensor,
    epsilon: float = 1e-5,
) -> tf.Tensor:
    """γ·(x − mean)/√(variance + ε) + β, as one scale and one shift of the inputs."""
    scale = gamma * tf.math.rsqrt(variance + epsilon)
    return inputs * tf.cast(scale, inputs.dtype) + tf.cast(beta - scale * mean, inputs.dtype)


def batch_normalised(
    inputs: tf.Tensor,
    mean: tf.Tensor,
    variance: tf.Tensor,
    gamma: tf.Tensor,
    beta: tf.Tensor,
    epsilon: float = 1e-5,
) -> tf.Tensor:
    """`normalised` by `[C]` vectors. For images, it and its gradient are one operation each."""
    # On a GPU, that gradient refuses to run under op determinism, which `train` turns on.
    if inputs.shape.rank != 4 or tf.config.get_visible_devices("GPU"):
        return normalised(inputs, mean, variance, gamma, beta, epsilon)
    vectors = map(tf.convert_to_tensor, (gamma, beta, mean, variance))
    return tf.compat.v1.nn.fused_batch_norm(inputs, *vectors, epsilon, is_training=False)[0]


def scale_and_shift(layer: keras.layers.BatchNormalization) -> tuple[tf.Tensor, tf.Tensor]:
    """`(s, t)` such that the layer computes `s·x + t` under its running statistics."""
    scale = tf.math.rsqrt(layer.moving_variance + layer.epsilon)
    if layer.scale:
        scale *= layer.gamma
    shift = -scale * layer.moving_mean
    return scale, shift + layer.beta if layer.center else shift


@keras.saving.register_keras_serializable("itn_tf")
class FusedBatchNorm(keras.layers.BatchNormalization):
    """Batch normalisation of `[N, H, W, C]` in TensorFlow's fused kernel, with PyTorch's defaults.

    Keras's own layer is many separate operations, which slow a ResNet's step on a CPU.
    """

    def __init__(self, momentum: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(momentum=momentum, epsilon=epsilon, **kwargs)

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if not (training and self.trainable):
            statistics = self.moving_mean, self.moving_variance
            return batch_normalised(inputs, *statistics, self.gamma, self.beta, self.epsilon)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        for running, batch in ((self.moving_mean, mean), (self.moving_variance, variance)):
            running.assign(self.momentum * running + (1 - self.momentum) * batch)
        return outputs


def batch_norms(network: keras.Model) -> list[keras.layers.BatchNormalization]:
    """A network's BN layers in order, those of nested models included."""
    found = []
    for layer in network.layers:
        if isinstance(layer, keras.Model):
            found += batch_norms(layer)
        elif isinstance(layer, keras.layers.BatchNormalization):
            found.append(layer)
    return found


def parameters(
    layer: keras.layers.BatchNormalization, reference: keras.layers.BatchNormalization | None = None
) -> np.ndarray:
    """`[2, C]`, γ above β, with which `reference`'s statistics give what `layer` computes."""
    reference = reference or layer
    scale, shift = (part.numpy() for part in scale_and_shift(layer))
    deviation = np.sqrt(reference.moving_variance.numpy() + reference.epsilon)
    return np.stack([scale * deviation, shift + scale * reference.moving_mean.numpy()])
