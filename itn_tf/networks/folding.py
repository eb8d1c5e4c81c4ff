"""Folds batch normalisation into the convolutions before it, for inference."""

from collections import Counter
from itertools import pairwise

import keras
from keras import layers

from itn_tf.networks.normalization import scale_and_shift
from itn_tf.networks.swish import Swish, swish


def folded(network: keras.Layer) -> keras.Layer:
    """A network that computes the same, and shares every layer that it does not replace."""
    replacements: dict[keras.Layer, keras.Layer] = {}
    for convolution, norm in _pairs(network):
        scale, shift = scale_and_shift(norm)
        if convolution.use_bias:
            shift += scale * convolution.bias
        joined = layers.Conv2D.from_config(convolution.get_config() | {"use_bias": True})
        joined.build((None, None, None, convolution.kernel.shape[2] * convolution.groups))
        joined.set_weights([convolution.kernel * scale, shift])
        replacements |= {convolution: joined, norm: layers.Identity(name=norm.name)}
    # An export would store the compiled gradient, which a server may lack the compiler for.
    for layer in getattr(network, "layers", ()):
        if isinstance(layer, Swish):
            replacements[layer] = layers.Activation(swish, name=layer.name)
    if not replacements:
        return network
    return keras.models.clone_model(network, clone_function=lambda old: replacements.get(old, old))


def _pairs(network: keras.Layer) -> list[tuple[layers.Conv2D, layers.BatchNormalization]]:
    """Each plain convolution whose output only a BN layer reads, with that layer."""
    if isinstance(network, keras.Sequential):
        links = list(pairwise(network.layers))
    elif isinstance(network, keras.Function):
        nodes = [node for depth in network._nodes_by_depth.values() for node in depth]
        links = [(parent.operation, n.operation) for n in nodes for parent in n.parent_nodes]
        links += [(output._keras_history.operation, None) for output in network.outputs]
    else:
        return []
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
