"""Compares our ImageNet ResNets' logits with PyTorch's. Needs `pip install torch`.

python tools/check_pretrained.py PICTURE_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from itn_tf.data.pictures import PictureReader, find_pictures
from itn_tf.data.pixels import centred
from itn_tf.networks.pretrained import find_weights, load_resnet

SHAPE = (224, 224, 3)


def torch_logits(weights: dict[str, torch.Tensor], images: np.ndarray) -> np.ndarray:
    def conv_bn(x: torch.Tensor, conv: str, bn: str, stride: int) -> torch.Tensor:
        kernel = weights[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{bn}.{part}"] for part in parts))

    pixels = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2)
    x = functional.max_pool2d(conv_bn(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in sorted({key[:8] for key in weights if key.startswith("layer")}):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = conv_bn(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
        if stride == 2:
            x = conv_bn(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + conv_bn(y, f"{block}.conv2", f"{block}.bn2", 1)).relu()
    return np.asarray(functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"]))


def main(folder: Path) -> None:
    pictures = PictureReader().pixels(find_pictures(folder)[:8], SHAPE, "stretch")
    images = np.stack([picture.pixels for _, picture in pictures])
    for name in ("timm/resnet18.a1_in1k", "timm/resnet34.tv_in1k"):
        path = find_weights(name)
        weights = load_file(path)
        features = load_resnet(path, SHAPE)(centred(images)).numpy()
        ours = features @ weights["fc.weight"].numpy().T + weights["fc.bias"].numpy()
        gap = np.abs(ours - torch_logits(weights, images)).max()
        print(f"{name}: the largest difference in a logit is {gap:.1e}")
        if not gap < 1e-3:
            sys.exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
