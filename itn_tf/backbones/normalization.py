"""Normalisation layers: a fast batch normalisation (BN), and any BN as a scale and shift."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from itn_tf.processor import uses_onednn


def normalised(inputs: tf.Tensor, statistics: Any, affine: Any, epsilon: float = 1e-5) -> tf.Tensor:
    """γ·(x − mean)/√(variance + ε) + β, from the pairs (mean, variance) and (γ, β)."""
    mean, variance, gamma, beta = map(tf.convert_to_tensor, (*statistics, *affine))
    # With `[C]` vectors, this and its gradient are one operation each. On a GPU, that gradient
    # refuses to run under op determinism, which the commands turn on.
    if (len(inputs.shape), len(mean.shape)) == (4, 1) and not tf.config.get_visible_devices("GPU"):
        fused = partial(tf.compat.v1.nn.fused_batch_norm, epsilon=epsilon, is_training=False)
        return fused(inputs, gamma, beta, mean, variance)[0]
    scale = gamma * tf.math.rsqrt(variance + epsilon)
    return inputs * tf.cast(scale, inputs.dtype) + tf.cast(beta - scale * mean, inputs.dtype)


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
            return normalised(inputs, statistics, (self.gamma, self.beta), self.epsilon)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        for running, batch in ((self.moving_mean, mean), (self.moving_variance, variance)):
            running.assign(self.momentum * running + (1 - self.momentum) * batch)
        return outputs


def standardised(x: tf.Tensor, epsilon: float) -> tf.Tensor:
    """Along the last axis, in fewer operations than Keras takes."""
    x = x - tf.reduce_mean(x, -1, keepdims=True)
    return x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + epsilon)


def is_norm_of_rows(layer: keras.Layer) -> bool:
    """Whether it is a layer normalisation of `[N, D]`, with a scale and a shift."""
    is_norm = isinstance(layer, keras.layers.LayerNormalization) and len(layer.weights) == 2
    return is_norm and len(layer.get_build_config()["input_shape"]) == 2


class LeanLayerNorm(keras.Layer):
    """A layer normalisation's result, from its own weights."""

    def __init__(self, norm: keras.layers.LayerNormalization) -> None:
        super().__init__(name=norm.name)
        self.norm = norm

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return standardised(inputs, self.norm.epsilon) * self.norm.gamma + self.norm.beta


class _FusedLayerNorm(LeanLayerNorm):
    """Of `[N, D]`, in the one form that TensorFlow gives to a single kernel of oneDNN."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        shape, size = tf.shape(inputs), inputs.shape[1]
        rows, ones = tf.reshape(inputs, [1, shape[0], size, 1]), tf.fill([shape[0]], 1.0)
        options = {"epsilon": self.norm.epsilon, "data_format": "NCHW"}
        found = tf.compat.v1.nn.fused_batch_norm(rows, ones, tf.fill([shape[0]], 0.0), **options)
        return tf.reshape(found[0], shape) * self.norm.gamma + self.norm.beta


def with_fast_norms(network: keras.Layer) -> keras.Layer:
    """For inference. It has the same weights, and faster layer normalisation."""
    if not any(map(is_norm_of_rows, leaves(network))):
        return network
    if is_norm_of_rows(network):
        return (_FusedLayerNorm if uses_onednn() else LeanLayerNorm)(network)
    return keras.models.clone_model(network, clone_function=with_fast_norms)


def leaves(network: keras.Layer) -> list[keras.Layer]:
    """A network's layers in order, with those of nested models in their place."""
    is_model = isinstance(network, keras.Model)
    return [leaf for layer in network.layers for leaf in leaves(layer)] if is_model else [network]


def norms_of(network: keras.Model) -> list[keras.Layer]:
    kinds = keras.layers.BatchNormalization | keras.layers.LayerNormalization
    return [layer for layer in leaves(network) if isinstance(layer, kinds)]
