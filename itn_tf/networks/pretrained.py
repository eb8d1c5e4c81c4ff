"""ImageNet ResNet-18 and ResNet-34 from PyTorch weights in a safetensors file."""

import re
from functools import cache
from pathlib import Path

import keras
import numpy as np
from safetensors.numpy import load_file

from itn_tf.data.pixels import Shape
from itn_tf.errors import UserError
from itn_tf.files import reading
from itn_tf.networks.backbones import RESNET_BLOCKS, imagenet_resnet

_BN_VECTORS = ("weight", "bias", "running_mean", "running_var")


def is_weights(name: str) -> bool:
    """Whether a name is that of a file, or looks like a hub's and not like a path."""
    path = Path(name).expanduser()
    is_local = path.is_dir() or path.parent.is_dir()
    return path.is_file() or (not is_local and bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)))


def find_weights(name: str) -> Path:
    """A local file, or the cached weights of a hub model such as `timm/resnet18.a1_in1k`."""
    if Path(name).expanduser().is_file():
        return Path(name).expanduser()
    return _download(name)


@cache
def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # The hub's errors and its HTTP client's share no base class.
        raise UserError(
            f"{name} is not on disk, and cannot be downloaded from the Hugging Face hub "
            f"({type(error).__name__}). Check the name and the network, or give a local "
            ".safetensors file."
        ) from error


def load_resnet(path: Path, image_shape: Shape) -> keras.Model:
    """The backbone whose weights the file holds, under torchvision's or timm's names."""
    remedy = "Give the safetensors weights of a plain ResNet-18 or ResNet-34."
    with reading(path, remedy):
        unused = {key.replace(".", "_"): values for key, values in load_file(path).items()}
        depth = "resnet34" if "layer1_2_conv1_weight" in unused else "resnet18"
        backbone = imagenet_resnet(image_shape, RESNET_BLOCKS[depth])
        for layer in backbone.layers:
            if isinstance(layer, keras.layers.Conv2D):
                layer.set_weights([np.transpose(unused.pop(f"{layer.name}_weight"), (2, 3, 1, 0))])
            elif isinstance(layer, keras.layers.BatchNormalization):
                layer.set_weights([unused.pop(f"{layer.name}_{part}") for part in _BN_VECTORS])
    if extra := [key for key in unused if not (key.startswith("fc_") or "num_batches" in key)]:
        raise UserError(
            f"{path} has layers that a plain ResNet lacks, such as {extra[0]}. {remedy}"
        )
    return backbone
