"""Pretrained weights, from a local file or from the Hugging Face hub."""

import errno
import re
import sys
from functools import cache
from pathlib import Path

import keras
import numpy as np

from itn_tf.errors import UserError

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

COLOURS = "colours"  # The name of the layer that applies those.
_FILE, _SECONDS = "model.safetensors", 4

Weights = dict[str, np.ndarray]  # Under PyTorch's names.


def imagenet_colours() -> keras.Layer:
    """From images in [-1, 1] to the standardised colours that pretrained networks take."""
    mean, deviation = np.array([IMAGENET_MEAN, IMAGENET_DEVIATION])
    moments = {"mean": (2 * mean - 1).tolist(), "variance": (4 * deviation**2).tolist()}
    return keras.layers.Normalization(**moments, name=COLOURS)


def is_weights(name: str) -> bool:
    """Whether a name is that of a file, or looks like a hub's and not like a path."""
    path = Path(name).expanduser()
    is_local = path.is_dir() or path.parent.is_dir()
    return path.is_file() or (not is_local and bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)))


def find_weights(name: str) -> Path:
    """A local file, or the cached weights of a hub model such as `timm/resnet18.a1_in1k`."""
    path = Path(name).expanduser()
    return path if path.is_file() else _download(name)


@cache
def _download(name: str) -> Path:
    import huggingface_hub as hub

    try:
        if isinstance(cached := hub.try_to_load_from_cache(name, _FILE), str):
            return Path(cached)
        # The download itself would wait for minutes on a hub that does not answer.
        size = hub.get_hf_file_metadata(hub.hf_hub_url(name, _FILE), timeout=_SECONDS).size
        print(
            f"Downloading {name} from huggingface.co: {(size or 0) / 1e6:.0f} MB", file=sys.stderr
        )
        return Path(hub.hf_hub_download(name, _FILE))
    except Exception as error:  # The hub's errors and its HTTP client's share no base class.
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise UserError(
            f"{name} is not on disk, and cannot be downloaded from the Hugging Face hub "
            f"({type(error).__name__}). Check the name and the network, or give a local "
            ".safetensors file."
        ) from error
