"""Pretrained weights, from a local file or from the Hugging Face hub."""

import json
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import keras
import numpy as np
from safetensors.numpy import load_file

from itn_tf.errors import UserError, is_full_disk
from itn_tf.files import read_text, reading

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

COLOURS = "colours"  # The name of the layer that applies those.
_FILE, _CONFIG, _SECONDS = "model.safetensors", "config.json", 4
# The commits that the project was measured on. All of these take ImageNet's colours.
_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet34.tv_in1k": "1b7b21cca82ff974d341713f777bf740c2db38c4",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}

Weights = dict[str, np.ndarray]  # Under PyTorch's names.


def read_weights(path: Path) -> Weights:
    """With the mean and the deviation, as `COLOURS`, that any timm config beside them gives."""
    weights, config = load_file(path), path.with_name(_CONFIG)
    with reading(config, "Restore it, or move it away from the weights."):
        timm = json.loads(read_text(config)).get("pretrained_cfg", {}) if config.is_file() else {}
        if "mean" in timm:
            weights[COLOURS] = np.array([timm["mean"], timm["std"]], float).reshape(2, 3)
    return weights


def colours(weights: Weights | None) -> keras.Layer:
    """From images in [-1, 1] to the standardised colours that these weights take."""
    mean, deviation = (weights or {}).pop(COLOURS, np.array([IMAGENET_MEAN, IMAGENET_DEVIATION]))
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

    own: dict[str, Any] = {"revision": _REVISIONS.get(name)}
    try:
        if isinstance(cached := hub.try_to_load_from_cache(name, _FILE, **own), str):
            return Path(cached)
        # The download itself would wait for minutes on a hub that does not answer.
        found = hub.get_hf_file_metadata(hub.hf_hub_url(name, _FILE, **own), timeout=_SECONDS)
        megabytes = (found.size or 0) / 1e6
        print(f"Downloading {name} from huggingface.co: {megabytes:.0f} MB", file=sys.stderr)
        if name not in _REVISIONS:  # First, so that cached weights never lack it.
            with suppress(hub.errors.RemoteEntryNotFoundError):
                hub.hf_hub_download(name, _CONFIG)
        return Path(hub.hf_hub_download(name, _FILE, **own))
    except Exception as error:  # The hub's errors and its HTTP client's share no base class.
        if is_full_disk(error):
            raise
        raise UserError(
            f"{name} is not on disk, and cannot be downloaded from the Hugging Face hub "
            f"({type(error).__name__}). Check the name and the network, or give a local "
            ".safetensors file."
        ) from error
