"""itn_tf's networks in PyTorch, with random weights."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

Norm = Callable[[int], nn.Module]


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, norm: Norm) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _conv_bn(inputs, outputs, 3, stride, norm),
            nn.ReLU(inplace=True),
            _conv_bn(outputs, outputs, 3, 1, norm),
        )
        self.shortcut = _conv_bn(inputs, outputs, 1, stride, norm) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


class LiteralComBN(nn.Module):
    """Σⱼ αⱼ·BNⱼ(x), as Data et al. write it."""

    def __init__(self, channels: int, components: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.BatchNorm2d(channels) for _ in range(components))
        self.alpha = nn.Parameter(torch.full([components], 1 / components))

    def forward(self, x: Tensor) -> Tensor:
        first, *others = (a * norm(x) for a, norm in zip(self.alpha, self.norms, strict=True))
        return sum(others, first)


def make_backbone(name: str, side: int, channels: int, norm: Norm = nn.BatchNorm2d) -> nn.Module:
    """From images to features; `size` is their number."""
    if name == "bcnn":
        parts: list[nn.Module] = []
        for inputs in (channels, 64, 64, 64):
            parts += [_conv_bn(inputs, 64, 5, 2, norm), nn.SiLU(inplace=True)]
        size = 64 * (-(-side // 16)) ** 2
    elif name == "resnet32":
        parts = [_conv_bn(channels, 16, 3, 1, norm), nn.ReLU(inplace=True)]
        parts, size = parts + _stages((16, 32, 64), 5, norm), 64
    else:
        parts = [_conv_bn(channels, 64, 7, 2, norm), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
        parts, size = parts + _stages((64, 128, 256, 512), 2, norm), 512
    network = nn.Sequential(*parts, nn.Flatten()).to(memory_format=torch.channels_last)
    network.size = size
    return network


def train_only(network: nn.Module, kind: type[nn.Module]) -> list[nn.Parameter]:
    """Freezes all but the own parameters of one kind of layer, and returns those."""
    network.requires_grad_(False)
    layers = [layer for layer in network.modules() if isinstance(layer, kind)]
    return [p.requires_grad_() for layer in layers for p in layer.parameters(recurse=False)]


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).add_(x)


def style_network(width: int) -> nn.Module:
    def stage(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False, padding_mode="reflect"),
            # Instance normalisation; InstanceNorm2d would leave the channels-last layout.
            nn.GroupNorm(outputs, outputs),
        )

    relu, double, inner = nn.ReLU(inplace=True), nn.Upsample(scale_factor=2), 4 * width
    parts = [stage(3, width, 9), relu, stage(width, 2 * width, stride=2), relu]
    parts += [stage(2 * width, inner, stride=2), relu]
    parts += [Residual(stage(inner, inner), relu, stage(inner, inner)) for _ in range(5)]
    parts += [double, stage(inner, 2 * width), relu, double, stage(2 * width, width), relu]
    network = nn.Sequential(*parts, stage(width, 3, 9), nn.Sigmoid())
    return network.to(memory_format=torch.channels_last)


def _conv_bn(inputs: int, outputs: int, size: int, stride: int, norm: Norm) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, norm(outputs))


def _stages(widths: Sequence[int], blocks: int, norm: Norm) -> list[nn.Module]:
    parts: list[nn.Module] = []
    for inputs, outputs in zip((widths[0], *widths), widths, strict=False):
        parts.append(Block(inputs, outputs, outputs // inputs, norm))
        parts += [Block(outputs, outputs, 1, norm) for _ in range(blocks - 1)]
    return [*parts, nn.AdaptiveAvgPool2d(1)]
