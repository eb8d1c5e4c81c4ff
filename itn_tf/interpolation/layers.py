"""ComBN, PCBN, ComIN and PCIN as Keras layers, and the conversion of a network's layers to them."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from keras.layers import BatchNormalization

from itn_tf.backbones.normalization import normalised, norms_of, scale_and_shift
from itn_tf.interpolation.spaces import SpaceRule, composite_space, free_space, principal_space


class InterpolatedNorm(keras.Layer):
    """Normalises, then scales and shifts the last axis by a learned point in a frozen `Space`.

    Only `mixture`, the point's coordinates, trains. The work on activations is one scale and one
    shift, whatever the number of components. Make a layer with `from_table` or `from_components`.

    Args:
        channels: the size of the last axis.
        directions: the size of `mixture`.
        epsilon: added to the variance.
        axes: those that each input takes its own statistics over; with none, they are frozen.
    """

    space_rule: SpaceRule
    axes: Sequence[int] = ()

    def __init__(
        self, channels: int, directions: int, epsilon: float = 1e-5, axes: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.epsilon, self.axes = epsilon, tuple(axes or self.axes)
        self.input_spec = keras.InputSpec(axes={-1: channels})

        def weight(name: str, *shape: int) -> keras.Variable:
            trainable = name == "mixture"
            return self.add_weight(shape, "ones", trainable=trainable, autocast=False, name=name)

        # Every shape is known here, so the components can be stored before the first call.
        self.mixture, self.origin = weight("mixture", directions), weight("origin", 2, channels)
        self.directions = weight("directions", directions, 2, channels)
        if not self.axes:
            self.mean, self.variance = weight("mean", channels), weight("variance", channels)
        self.built = True

    @classmethod
    def from_table(cls, table: np.ndarray, start: np.ndarray, **kwargs: Any) -> Self:
        """From `[J, 2, C]` components, γ above β, and the `[2, C]` that a `Space` starts near."""
        space = cls.space_rule(np.asarray(table, np.float32), start)
        layer = cls(table.shape[2], len(space.start), **kwargs)
        for variable, value in zip(layer.weights, space, strict=False):
            variable.assign(value)
        return layer

    @classmethod
    def from_components(cls, template: keras.Layer, table: np.ndarray, **kwargs: Any) -> Self:
        """The layer that takes the place of a batch or layer normalisation.

        Args:
            table: `[J, 2, C]`: each component's γ and β, under the template's statistics.
        """
        axes = () if isinstance(template, BatchNormalization) else (-1,)
        start = _affine(template, template)
        layer = cls.from_table(table, start, epsilon=template.epsilon, axes=axes, **kwargs)
        if not axes:
            layer.mean.assign(template.moving_mean)
            layer.variance.assign(template.moving_variance)
        return layer

    def affine(self) -> tf.Tensor:
        """`[2, C]`: the γ and β that the layer has learned."""
        return self.origin + tf.tensordot(self.mixture, self.directions, 1)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if self.axes:
            statistics = tf.nn.moments(tf.cast(inputs, tf.float32), self.axes, keepdims=True)
        else:
            statistics = self.mean, self.variance
        return normalised(inputs, statistics, tf.unstack(self.affine()), self.epsilon)

    def compute_output_shape(self, input_shape: Sequence[int]) -> Sequence[int]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        directions, _, channels = self.directions.shape
        own = {"channels": channels, "directions": directions, "epsilon": self.epsilon}
        return super().get_config() | own | {"axes": self.axes}


@keras.saving.register_keras_serializable("itn_tf")
class ComBN(InterpolatedNorm):
    """Composite batch normalisation, Σⱼ αⱼ·BNⱼ(x). `mixture` is α, which starts at 1/J."""

    space_rule = staticmethod(composite_space)


@keras.saving.register_keras_serializable("itn_tf")
class PCBN(InterpolatedNorm):
    """Principal-component batch normalisation. `mixture` is the paper's g, then its b."""

    space_rule = staticmethod(principal_space)


@keras.saving.register_keras_serializable("itn_tf")
class ComIN(InterpolatedNorm):
    """`ComBN` with instance normalisation."""

    space_rule, axes = staticmethod(composite_space), (1, 2)


@keras.saving.register_keras_serializable("itn_tf")
class PCIN(InterpolatedNorm):
    """`PCBN` with instance normalisation."""

    space_rule, axes = staticmethod(principal_space), (1, 2)


class FreeIN(InterpolatedNorm):
    """Plain instance normalisation: `mixture` is γ, then β."""

    space_rule, axes = staticmethod(free_space), (1, 2)


def interpolate_network(
    network: keras.Model,
    components: Sequence[keras.Model] | np.ndarray,
    layer: type[InterpolatedNorm] = ComBN,
) -> keras.Model:
    """A frozen copy of `network`, with a `ComBN` or `PCBN` for each batch or layer normalisation.

    Example:
        >>> backbone = interpolate_network(template, [cats, dogs, foxes], PCBN)
        >>> model = keras.Sequential([backbone, keras.layers.Dense(2)])

    Args:
        network: a built Sequential or functional model; nested models are converted too.
        components: copies of `network` that differ in those layers, or a bank's `affines`.
    """
    norms = norms_of(network)
    if not norms or any(set(np.ravel(x.axis)) - {-1, len(x.input.shape) - 1} for x in norms):
        raise ValueError(f"{network.name} needs normalisation layers, all on the last axis.")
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


def _affine(layer: keras.Layer, reference: keras.Layer) -> np.ndarray:
    """`[2, C]`, γ above β, with which `reference`'s statistics give what `layer` computes."""
    if not isinstance(layer, BatchNormalization):
        return np.array(layer.get_weights())
    scale, shift = scale_and_shift(layer)
    deviation = np.sqrt(reference.moving_variance + reference.epsilon)
    return np.stack([scale * deviation, shift + scale * reference.moving_mean])


def _tables(norms: Sequence[keras.Layer], components: Any) -> list[np.ndarray]:
    widths = [norm.weights[0].shape[0] for norm in norms]
    if not len(components):
        raise ValueError("Interpolation needs at least one component.")
    if isinstance(components, np.ndarray):
        if components.shape[1:] != (2, sum(widths)):
            raise ValueError(f"Components must be [J, 2, {sum(widths)}], not {components.shape}.")
        return np.split(components, np.cumsum(widths)[:-1], 2)
    theirs = [norms_of(component) for component in components]
    if any([norm.weights[0].shape[0] for norm in own] != widths for own in theirs):
        raise ValueError("The normalisation layers of a component are not like the network's.")
    return [np.stack([_affine(own[i], norm) for own in theirs]) for i, norm in enumerate(norms)]
