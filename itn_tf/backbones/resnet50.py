"""ResNet-50, with the stride on each bottleneck's 3×3 convolution, as in torchvision and timm."""

from functools import partial

from keras import KerasTensor, layers

from itn_tf.backbones.resnet import conv_bn, imagenet_resnet


def bottleneck_branch(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
    x = layers.ReLU(name=f"{name}_relu1")(conv_bn(x, width, 1, 1, f"{name}_conv1"))
    x = layers.ReLU(name=f"{name}_relu2")(conv_bn(x, width, 3, stride, f"{name}_conv2"))
    return conv_bn(x, 4 * width, 1, 1, f"{name}_conv3", gamma="zeros")


resnet50 = partial(imagenet_resnet, (3, 4, 6, 3), bottleneck_branch)
