"""ComBN, PCBN, ComIN and PCIN as Keras layers, and the conversion of a network's BN layers."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from itn_tf.interpolation.spaces import SpaceRule, composite_space, free_space, principal_space
from itn_tf.networks.normalization import (
    batch_normalised,
    batch_norms,
    instance_statistics,
    normalised,
    parameters,
)


class InterpolatedNorm(keras.Layer):
    """Normalises the last axis, then scales and shifts it by a learned point in a frozen `Space`.

    Only `mixture`, the point's coordinates, trains. The work on activations is one scale and one
    shift, whatever the number of components. Make a layer with `from_table`.

    Args:
        channels: the size of the last axis.
        directions: the size of `mixture`.
        epsilon: added to the variance.
    """

    space_rule: SpaceRule

    def __init__(
        self, channels: int, directions: int, epsilon: float = 1e-5, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.epsilon = epsilon
        self.input_spec = keras.InputSpec(axes={-1: channels})

        # Every shape is known here, so the components can be stored before the first call.
        self.mixture = self._weight("mixture", directions)
        self.origin = self._weight("origin", 2, channels)
        self.directions = self._weight("directions", directions, 2, channels)
        self._add_statistics(channels)
        self.built = True

    def _weight(self, name: str, *shape: int, fill: str = "zeros") -> keras.Variable:
        return self.add_weight(shape, fill, trainable=name == "mixture", autocast=False, name=name)

    def _add_statistics(self, channels: int) -> None:
        """Makes any weights that hold statistics. With none, each image has its own."""

    @classmethod
    def from_table(cls, table: np.ndarray, start: np.ndarray, **kwargs: Any) -> Self:
        """From `[J, 2, C]` components, γ above β, and the `[2, C]` that a `Space` starts near."""
        space = cls.space_rule(np.asarray(table, np.float32), start)
        layer = cls(table.shape[2], len(space.start), **kwargs)
        layer.mixture.assign(space.start)
        layer.origin.assign(space.origin)
        layer.directions.assign(space.directions)
        return layer

    def affine(self) -> tf.Tensor:
        """`[2, C]`: the γ and β that the layer has learned."""
        return self.origin + tf.tensordot(self.mixture, self.directions, 1)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        gamma, beta = tf.unstack(self.affine())
        statistics = instance_statistics(tf.cast(inputs, tf.float32))
        return normalised(inputs, *statistics, gamma, beta, self.epsilon)

    def compute_output_shape(self, input_shape: Sequence[int]) -> Sequence[int]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        directions, _, channels = self.directions.shape
        own = {"channels": channels, "directions": directions, "epsilon": self.epsilon}
        return super().get_config() | own


class InterpolatedBatchNorm(InterpolatedNorm):
    """Normalises by a template's frozen statistics. Make a layer with `from_components`."""

    def _add_statistics(self, channels: int) -> None:
        self.mean = self._weight("mean", channels)
        self.variance = self._weight("variance", channels, fill="ones")

    @classmethod
    def from_components(
        cls, template: keras.layers.BatchNormalization, table: np.ndarray, **kwargs: Any
    ) -> Self:
        """The layer that takes `template`'s place.

        Args:
            table: `[J, 2, C]`: each component's γ and β, under the template's statistics.
        """
        layer = cls.from_table(table, parameters(template), epsilon=template.epsilon, **kwargs)
        layer.mean.assign(template.moving_mean)
        layer.variance.assign(template.moving_variance)
        return layer

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        gamma, beta = tf.unstack(self.affine())
        return batch_normalised(inputs, self.mean, self.variance, gamma, beta, self.epsilon)


@keras.saving.register_keras_serializable("itn_tf")
class ComBN(InterpolatedBatchNorm):
    """Composite batch normalisation, Σⱼ αⱼ·BNⱼ(x). `mixture` is α, which starts at 1/J."""

    space_rule = staticmethod(composite_space)


@keras.saving.register_keras_serializable("itn_tf")
class PCBN(InterpolatedBatchNorm):
    """Principal-component batch normalisation. `mixture` is the paper's g, then its b."""

    space_rule = staticmethod(principal_space)


@keras.saving.register_keras_serializable("itn_tf")
class ComIN(InterpolatedNorm):
    """`ComBN` with instance normalisation."""

    space_rule = staticmethod(composite_space)


@keras.saving.register_keras_serializable("itn_tf")
class PCIN(InterpolatedNorm):
    """`PCBN` with instance normalisation."""

    space_rule = staticmethod(principal_space)


class FreeIN(InterpolatedNorm):
    """Plain instance normalisation: `mixture` is γ, then β."""

    space_rule = staticmethod(free_space)


def interpolate_network(
    network: keras.Model,
    components: Sequence[keras.Model] | np.ndarray,
    layer: type[InterpolatedBatchNorm] = ComBN,
) -> keras.Model:
    """A frozen copy of `network`, in which each BN layer is a trainable `ComBN` or `PCBN`.

    Example:
        >>> backbone = interpolate_network(template, [cats, dogs, foxes], PCBN)
        >>> model = keras.Sequential([backbone, keras.layers.Dense(2)])

    Args:
        network: a built Sequential or functional model; nested models are converted too.
        components: copies of `network` that differ in their BN layers, or a bank's `affines`.
    """
    norms = batch_norms(network)
    if not norms or any(norm.axis not in (-1, norm.input_spec.ndim - 1) for norm in norms):
        raise ValueError(f"{network.name} needs BatchNormalization layers, all on the last axis.")
    tables = dict(zip(norms, _tables(norms, components), strict=True))
    copies: dict[keras.Layer, keras.Layer] = {}

    def convert(old: keras.Layer) -> keras.Layer:
        if old in tables:
            return layer.from_components(old, tables[old], name=old.name, dtype=old.dtype_policy)
        return copies.setdefault(old, type(old).from_config(old.get_config()))

    converted = keras.models.clone_model(network, clone_function=convert, recursive=True)
    for old, new in copies.items():
        new.set_weights(old.get_weights())
        new.trainable = False
    return converted


def _tables(
    norms: Sequence[keras.layers.BatchNormalization], components: Sequence[keras.Model] | np.ndarray
) -> list[np.ndarray]:
    widths = [norm.moving_mean.shape[0] for norm in norms]
    if not len(components):
        raise ValueError("Interpolation needs at least one component.")
    if isinstance(components, np.ndarray):
        if components.shape[1:] != (2, sum(widths)):
            raise ValueError(f"Components must be [J, 2, {sum(widths)}], not {components.shape}.")
        return np.split(components, np.cumsum(widths)[:-1], 2)
    theirs = [batch_norms(component) for component in components]
    for component, found in zip(components, theirs, strict=True):
        if [norm.moving_mean.shape[0] for norm in found] != widths:
            raise ValueError(f"The BN layers of {component.name} are not like the network's.")
    return [np.stack([parameters(one[i], norm) for one in theirs]) for i, norm in enumerate(norms)]
