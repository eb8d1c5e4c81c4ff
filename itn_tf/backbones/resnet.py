"""Residual networks (He et al.). Layers have the names of PyTorch's, with `_` for `.`."""

from collections.abc import Callable, Sequence
from functools import partial

import keras
import numpy as np
from keras import KerasTensor, layers

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.hub import Weights, colours
from itn_tf.backbones.normalization import FusedBatchNorm
from itn_tf.data.shapes import Shape

# From the input, the stage's width, a stride and the block's name, to the residual branch.
Branch = Callable[[KerasTensor, int, int, str], KerasTensor]
_BN_VECTORS = ("weight", "bias", "running_mean", "running_var")


def conv_bn(
    x: KerasTensor, width: int, size: int, stride: int, conv: str, gamma: str = "ones"
) -> KerasTensor:
    # At stride 2, Keras's "same" pads one side more than the other; PyTorch pads both alike.
    if stride > 1 and size > 1:
        x = layers.ZeroPadding2D(size // 2, name=f"{conv}_pad")(x)
    padding = "valid" if stride > 1 else "same"
    x = layers.Conv2D(width, size, stride, padding, use_bias=False, name=conv)(x)
    name = conv.replace("conv", "bn").replace("downsample_0", "downsample_1")
    return FusedBatchNorm(gamma_initializer=gamma, name=name)(x)


def basic_branch(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
    x = layers.ReLU(name=f"{name}_relu")(conv_bn(x, width, 3, stride, f"{name}_conv1"))
    # A block that starts as the identity keeps activations bounded under fixed statistics.
    return conv_bn(x, width, 3, 1, f"{name}_conv2", gamma="zeros")


def resnet32(image_shape: Shape) -> Backbone:
    """For small images, with projection shortcuts."""
    images = keras.Input(image_shape)
    x = layers.ReLU(name="relu")(conv_bn(images, 16, 3, 1, "conv1"))
    return Backbone(images, _stages(x, 16, (5, 5, 5), basic_branch), name="resnet32")


def imagenet_resnet(
    blocks: Sequence[int], branch: Branch, image_shape: Shape, weights: Weights | None = None
) -> Backbone:
    """As torchvision and timm lay it out. It takes the weights that it uses out of `weights`."""
    images = keras.Input(image_shape)
    x = layers.ReLU(name="relu")(conv_bn(colours(weights)(images), 64, 7, 2, "conv1"))
    # After a ReLU, zeros pad a maximum as well as PyTorch's −∞.
    x = layers.MaxPooling2D(3, 2, name="maxpool")(layers.ZeroPadding2D(1, name="maxpool_pad")(x))
    backbone = Backbone(images, _stages(x, 64, blocks, branch), name="resnet")
    for layer in backbone.layers if weights else ():
        name = layer.name.replace("_", ".")
        if weights and isinstance(layer, layers.Conv2D):
            layer.set_weights([np.transpose(weights.pop(f"{name}.weight"), (2, 3, 1, 0))])
        elif weights and isinstance(layer, FusedBatchNorm):
            layer.set_weights([weights.pop(f"{name}.{part}") for part in _BN_VECTORS])
    return backbone


resnet18 = partial(imagenet_resnet, (2, 2, 2, 2), basic_branch)
resnet34 = partial(imagenet_resnet, (3, 4, 6, 3), basic_branch)


def _stages(x: KerasTensor, width: int, blocks: Sequence[int], branch: Branch) -> KerasTensor:
    for stage, count in enumerate(blocks):
        for block in range(count):
            name, stride = f"layer{stage + 1}_{block}", 2 if stage and not block else 1
            y = branch(x, width << stage, stride, name)
            if x.shape != y.shape:
                x = conv_bn(x, y.shape[3], 1, stride, f"{name}_downsample_0")
            x = layers.ReLU(name=f"{name}_out")(layers.Add(name=f"{name}_add")([x, y]))
    return layers.GlobalAveragePooling2D(name="features")(x)
