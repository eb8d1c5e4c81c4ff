"""A template as a function of its BN parameters, so that one graph serves every component."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from itn_tf.data.batches import in_batches
from itn_tf.data.pixels import Shape, centred
from itn_tf.data.stored import Images
from itn_tf.networks.backbones import plain_copy
from itn_tf.networks.embedding import embedding_of
from itn_tf.networks.normalization import batch_normalised, batch_norms, normalised, parameters


class Outputs(NamedTuple):
    """What heads read, with a row for each image."""

    features: np.ndarray  # The backbone's own output.
    embeddings: np.ndarray  # Pooled from several depths, for PLDA.


class Network:
    """Runs a functional backbone under its own BN statistics, with any γ and β.

    The parameters of all BN layers lie side by side in one array `[2, C]`, called an `affine`.
    """

    def __init__(self, backbone: keras.Model) -> None:
        self.backbone = backbone
        self.image_shape: Shape = tuple(backbone.input_shape[1:])
        self.feature_size: int = backbone.output_shape[1]
        self._model = keras.Model(backbone.input, [backbone.output, embedding_of(backbone)])
        self._norms = batch_norms(backbone)
        self.convolutions = [x for x in backbone.layers if isinstance(x, keras.layers.Conv2D)]
        self.affine = np.concatenate([parameters(norm) for norm in self._norms], 1)
        self.widths = [norm.moving_mean.shape[0] for norm in self._norms]
        pixels = tf.TensorSpec([None, *self.image_shape], tf.uint8)
        own = [pixels, tf.TensorSpec([1, *self.affine.shape])]
        kernels = [tf.TensorSpec(conv.kernel.shape) for conv in self.convolutions]
        self._run = tf.function(lambda x, a: self(x, a), own, autograph=False)
        self._run_with_kernels = tf.function(self.__call__, [*own, kernels], autograph=False)

    def by_layer(self, affine: np.ndarray) -> list[np.ndarray]:
        """`[..., C]` cut into one part for each BN layer."""
        return np.split(affine, np.cumsum(self.widths)[:-1], -1)

    def __call__(
        self, images: tf.Tensor, affines: tf.Tensor, kernels: Sequence[tf.Tensor] = ()
    ) -> Outputs:
        """The outputs for E groups of n images.

        Args:
            images: `[E·n, H, W, C]` pixels, one group after another.
            affines: `[E, 2, C]`, one for each group.
            kernels: to use in place of the convolutions' own.
        """
        modulations = dict(zip(self._norms, tf.split(affines, self.widths, 2), strict=True))
        replaced = dict(zip(self.convolutions, kernels, strict=False))
        values = {id(self._model.inputs[0]): centred(images)}
        for operation in self._model.operations[1:]:
            x = keras.tree.map_structure(lambda tensor: values[id(tensor)], operation.input)
            if operation in modulations:
                y = _modulated(x, operation, modulations[operation])
            elif operation in replaced:
                y = operation.convolution_op(x, replaced[operation])
            else:
                y = operation(x)
            values[id(operation.output)] = y
        return Outputs(*(values[id(output)] for output in self._model.outputs))

    def run(
        self,
        images: Images,
        affine: np.ndarray | None = None,
        kernels: Sequence[np.ndarray] = (),
    ) -> Outputs:
        """The outputs for any number of images; by default, the template's own."""
        affines = (self.affine if affine is None else affine)[None].astype(np.float32)

        def joined(batch: np.ndarray) -> tf.Tensor:
            if kernels:
                return tf.concat(list(self._run_with_kernels(batch, affines, list(kernels))), 1)
            return tf.concat(list(self._run(batch, affines)), 1)

        return Outputs(*np.split(in_batches(joined, images), [self.feature_size], 1))

    def with_parameters(
        self, affine: np.ndarray | None, kernels: Sequence[np.ndarray] = ()
    ) -> keras.Model:
        """An ordinary backbone with these parameters as its own."""
        copy = plain_copy(self.backbone)
        parts = self.by_layer(self.affine if affine is None else affine)
        for norm, (gamma, beta) in zip(self._norms, parts, strict=True):
            copy.get_layer(norm.name).gamma.assign(gamma)
            copy.get_layer(norm.name).beta.assign(beta)
        for convolution, kernel in zip(self.convolutions, kernels, strict=False):
            copy.get_layer(convolution.name).kernel.assign(kernel)
        return copy


def _modulated(x: tf.Tensor, norm: keras.Layer, affines: tf.Tensor) -> tf.Tensor:
    """Under the layer's statistics, with one of `[E, 2, C]` parameters for each group of images."""
    mean, variance = norm.moving_mean, norm.moving_variance
    if affines.shape[0] == 1:
        gamma, beta = tf.unstack(affines[0])
        return batch_normalised(x, mean, variance, gamma, beta, norm.epsilon)
    gamma, beta = tf.split(affines, 2, 1)
    groups = tf.reshape(x, [affines.shape[0], -1, x.shape[-1]])
    groups = normalised(groups, mean, variance, gamma, beta, norm.epsilon)
    return tf.reshape(groups, [-1, *x.shape[1:]])
