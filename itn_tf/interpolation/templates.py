"""The networks that banks are built on."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import Shape, centred
from itn_tf.errors import UserError
from itn_tf.networks.backbones import BACKBONES, RESNET_BLOCKS, imagenet_resnet
from itn_tf.networks.normalization import batch_norms
from itn_tf.networks.pretrained import find_weights, is_weights, load_resnet
from itn_tf.runs.classifier_run import load_classifier
from itn_tf.runs.folder import RUN

_IMAGENET_SIZE = (160, 160)
_STATISTICS_IMAGES = 128


def load_template(
    name: str, size: tuple[int, int] | None, read: Callable[[Shape | None], Labelled], seed: int
) -> tuple[keras.Model, Labelled]:
    """The backbone that `--template` names, and the images in the shape that it takes.

    Args:
        read: gives the images in a shape, or with `None` in their own.
    """
    if name.startswith("random:"):
        return _random(name.removeprefix("random:"), size, read, seed)
    if is_weights(name):
        backbone = load_resnet(find_weights(name), (*(size or _IMAGENET_SIZE), 3))
    else:
        backbone = run_backbone(Path(name).expanduser())
    if size not in (None, backbone.input_shape[1:3]):
        raise UserError(f"{name} was trained at one size, so leave out --image_size.")
    return backbone, read(backbone.input_shape[1:])


def template_resize(name: str) -> str:
    """How a template's pictures were fitted, if it is a run."""
    is_run = RUN.manifest(Path(name).expanduser()).is_file()
    return str(RUN.identity(Path(name).expanduser()).get("resize", "auto")) if is_run else "auto"


def run_backbone(run: Path) -> keras.Model:
    """The backbone of a finished run of `train`."""
    if RUN.identity(run).get("command") != "train":
        raise UserError(f"{run} cannot be a template. Give a run of `train`.")
    return load_classifier(run).backbone


def weights_digest(backbone: keras.Model, *others: np.ndarray) -> str:
    digest = hashlib.sha256(repr(backbone.input_shape).encode())
    for weights in (*backbone.get_weights(), *others):
        digest.update(weights.tobytes())
    return digest.hexdigest()[:16]


def _random(
    kind: str, size: tuple[int, int] | None, read: Callable[[Shape | None], Labelled], seed: int
) -> tuple[keras.Model, Labelled]:
    """Random convolutions, with BN statistics measured on the images."""
    kinds = [*BACKBONES, *RESNET_BLOCKS]
    if kind not in kinds:
        raise UserError(f"--template=random:{kind}: choose from {', '.join(kinds)}.")
    keras.utils.set_random_seed(seed)
    if kind in RESNET_BLOCKS:
        data = read((*(size or _IMAGENET_SIZE), 3))
        backbone = imagenet_resnet(data.shape, RESNET_BLOCKS[kind])
    else:
        data = read(None)
        backbone = BACKBONES[kind](data.shape)
    for norm in batch_norms(backbone):
        norm.gamma.assign(np.ones(norm.gamma.shape))
        norm.momentum = 0.0
    rows = np.random.default_rng(seed).permutation(len(data))[:_STATISTICS_IMAGES]
    backbone(centred(data.images[rows]), training=True)
    return backbone, data
