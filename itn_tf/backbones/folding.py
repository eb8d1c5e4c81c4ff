"""Folds batch normalisation into the convolutions before it, for inference."""

from collections import Counter
from itertools import pairwise
from typing import Any

import keras
import numpy as np
from keras import layers

from itn_tf.backbones.bcnn import Swish, swish
from itn_tf.backbones.hub import COLOURS
from itn_tf.backbones.normalization import LeanLayerNorm, is_norm_of_rows, scale_and_shift

# By the `id` of a kernel: the one that replaces it, and the factor between them.
Folds = dict[int, tuple[keras.Variable, Any]]
_LEAST_SCALE = 1e-20  # It changes no answer, and lets a dead channel's kernel be recovered.


def folded(network: keras.Layer, folds: Folds | None = None) -> keras.Layer:
    """A network that computes the same, and shares every layer that it does not replace.

    Args:
        folds: gains each kernel that is replaced.
    """
    folds = {} if folds is None else folds
    # An export would store the compiled gradient, which a server may lack the compiler for.
    if isinstance(network, Swish):
        return layers.Activation(swish, name=network.name)
    if is_norm_of_rows(network):
        return LeanLayerNorm(network)
    if isinstance(network, layers.Normalization) and network.name == COLOURS:
        scale = np.power(network.input_variance, -0.5)  # Converters miss that layer's constants.
        offset = -scale * network.input_mean
        return layers.Rescaling(scale.tolist(), offset.tolist(), name=network.name)
    if not isinstance(network, keras.Sequential | keras.Function):
        return network
    replaced: dict[keras.Layer, keras.Layer] = {}
    for convolution, norm in _pairs(network):
        scale, shift = scale_and_shift(norm)
        if convolution.use_bias:
            shift += scale * convolution.bias
        joined = layers.Conv2D.from_config(convolution.get_config() | {"use_bias": True})
        joined.build((None, None, None, convolution.kernel.shape[2] * convolution.groups))
        scale = keras.ops.where(abs(scale) < _LEAST_SCALE, _LEAST_SCALE, scale)
        joined.set_weights([convolution.kernel * scale, shift])
        folds[id(convolution.kernel)] = joined.kernel, scale
        replaced |= {convolution: joined, norm: layers.Identity(name=norm.name)}
    return keras.models.clone_model(
        network, clone_function=lambda x: replaced.get(x) or folded(x, folds)
    )


def _pairs(network: keras.Model) -> list[tuple[layers.Conv2D, layers.BatchNormalization]]:
    """Each plain convolution whose output only a BN layer reads, with that layer."""
    links = list(pairwise(network.layers)) if isinstance(network, keras.Sequential) else []
    makers: dict[int, tuple[Any, Any]] = {}  # It holds each tensor, so that no id is used again.

    def record(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        read = [makers.get(id(x), (None,))[0] for x in keras.tree.flatten((args, kwargs))]
        links.extend((maker, layer) for maker in read if maker)
        outputs = layer(*args, **kwargs)
        makers.update({id(x): (layer, x) for x in keras.tree.flatten(outputs)})
        return outputs

    if not isinstance(network, keras.Sequential):
        copy = keras.models.clone_model(network, clone_function=lambda x: x, call_function=record)
        links += [(makers[id(output)][0], None) for output in copy.outputs]
    readers, inputs = (Counter(link[end] for link in links) for end in range(2))
    return [
        (first, second)
        for first, second in links
        if type(first) is layers.Conv2D
        and first.activation is keras.activations.linear
        and isinstance(second, layers.BatchNormalization)
        and second.axis in (-1, 3)
        and readers[first] == inputs[second] == 1
    ]
