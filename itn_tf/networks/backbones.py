"""Networks from `[N, H, W, C]` images in [-1, 1] to `[N, D]` features."""

from collections.abc import Callable, Sequence

import keras
from keras import layers

from itn_tf.data.pixels import Shape
from itn_tf.networks.normalization import FusedBatchNorm
from itn_tf.networks.swish import Swish

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def bcnn(image_shape: Shape) -> keras.Model:
    """The paper's B-CNN: four 5×5 convolutions of stride 2 and 64 channels, with BN and swish."""
    x = images = keras.Input(image_shape)
    for i in range(1, 5):
        x = layers.Conv2D(64, 5, 2, "same", use_bias=False, name=f"conv{i}")(x)
        x = FusedBatchNorm(name=f"bn{i}")(x)
        x = Swish(name=f"swish{i}")(x)
    return keras.Model(images, layers.Flatten(name="features")(x), name="bcnn")


def resnet32(image_shape: Shape) -> keras.Model:
    """He et al.'s ResNet-32 for small images, with projection shortcuts."""
    images = keras.Input(image_shape)
    x = layers.ReLU(name="relu")(_conv_bn(images, 16, 3, 1, "conv1", "bn1"))
    return keras.Model(images, _stages(x, (16, 32, 64), (5, 5, 5)), name="resnet32")


def imagenet_resnet(image_shape: Shape, blocks: Sequence[int]) -> keras.Model:
    """ResNet-18 or -34 as PyTorch lays it out, with ImageNet's colour normalisation in front.

    Layers have the names of PyTorch's parameters, with `_` for `.`.
    """
    images = keras.Input(image_shape)
    x = layers.Normalization(
        mean=[2 * mean - 1 for mean in IMAGENET_MEAN],
        variance=[(2 * deviation) ** 2 for deviation in IMAGENET_DEVIATION],
        name="colours",
    )(images)
    x = layers.ReLU(name="relu")(_conv_bn(x, 64, 7, 2, "conv1", "bn1"))
    # After a ReLU, zeros pad a maximum as well as PyTorch's −∞.
    x = layers.MaxPooling2D(3, 2, name="maxpool")(layers.ZeroPadding2D(1, name="maxpool_pad")(x))
    return keras.Model(images, _stages(x, (64, 128, 256, 512), blocks), name="resnet")


RESNET_BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3)}
BACKBONES: dict[str, Callable[[Shape], keras.Model]] = {"bcnn": bcnn, "resnet32": resnet32}


def plain_copy(backbone: keras.Model) -> keras.Model:
    """With weights of its own, outside any strategy, and with no layer frozen."""
    copy = keras.models.clone_model(backbone)
    copy.set_weights(backbone.get_weights())
    copy.trainable = True
    return copy


def _stages(
    x: keras.KerasTensor, widths: Sequence[int], blocks: Sequence[int]
) -> keras.KerasTensor:
    for stage, (width, count) in enumerate(zip(widths, blocks, strict=True), 1):
        for block in range(count):
            stride = 2 if stage > 1 and block == 0 else 1
            x = _residual_block(x, width, stride, f"layer{stage}_{block}")
    return layers.GlobalAveragePooling2D(name="features")(x)


def _residual_block(x: keras.KerasTensor, width: int, stride: int, name: str) -> keras.KerasTensor:
    y = _conv_bn(x, width, 3, stride, f"{name}_conv1", f"{name}_bn1")
    y = layers.ReLU(name=f"{name}_relu")(y)
    # A block that starts as the identity keeps activations bounded under fixed statistics.
    y = _conv_bn(y, width, 3, 1, f"{name}_conv2", f"{name}_bn2", gamma="zeros")
    if stride > 1:
        x = _conv_bn(x, width, 1, stride, f"{name}_downsample_0", f"{name}_downsample_1")
    return layers.ReLU(name=f"{name}_out")(layers.Add(name=f"{name}_add")([x, y]))


def _conv_bn(
    x: keras.KerasTensor,
    width: int,
    size: int,
    stride: int,
    conv: str,
    bn: str,
    gamma: str = "ones",
) -> keras.KerasTensor:
    # At stride 2, Keras's "same" pads one side more than the other; PyTorch pads both alike.
    if stride > 1 and size > 1:
        x = layers.ZeroPadding2D(size // 2, name=f"{conv}_pad")(x)
    padding = "valid" if stride > 1 else "same"
    x = layers.Conv2D(width, size, stride, padding, use_bias=False, name=conv)(x)
    return FusedBatchNorm(gamma_initializer=gamma, name=bn)(x)
