"""The networks that banks are built on."""

from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.catalog import ARCHITECTURES, FROM_SCRATCH, architecture_of, make_backbone
from itn_tf.backbones.hub import is_weights
from itn_tf.backbones.joined import join
from itn_tf.backbones.normalization import norms_of
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import centred
from itn_tf.data.shapes import Shape
from itn_tf.errors import UserError
from itn_tf.runs.run import RUN, load_classifier
from itn_tf.runs.seeds import seeded_weights

_PRETRAINED_SIDE = 160
_STATISTICS_IMAGES = 128


def load_template(
    name: str, size: tuple[int, int] | None, read: Callable[[Shape | None], Labelled], seed: int
) -> tuple[Backbone, Labelled]:
    """The backbone that `--template` names, and the images in the shape that it takes.

    Args:
        read: gives the images in a shape, or with `None` in their own.
    """
    kind = name.removeprefix("random:")
    if not RUN.holds(name) and all(map(RUN.holds, runs := name.split(","))):
        backbone = _joined(runs)
        return backbone, read(backbone.image_shape)
    if kind == name and not is_weights(name):
        backbone = run_backbone(name)
        if size not in (None, backbone.image_shape[:2]):
            raise UserError(f"{name} was trained at one size, so leave out --image_size.")
        return backbone, read(backbone.image_shape)
    if kind != name and kind not in ARCHITECTURES:
        raise UserError(f"--template={name}: choose from {', '.join(ARCHITECTURES)}.")
    side = max(_PRETRAINED_SIDE, architecture_of(kind).least_side)
    data = read(None if kind in FROM_SCRATCH else (*(size or (side, side)), 3))
    with seeded_weights(seed):
        backbone = make_backbone(kind, data.shape)
    if kind != name:  # Random convolutions take their BN statistics from the images.
        for norm in norms_of(backbone):
            norm.gamma.assign(keras.ops.ones_like(norm.gamma))
            norm.momentum = 0.0
        rows = np.random.default_rng(seed).permutation(len(data))[:_STATISTICS_IMAGES]
        backbone(centred(data.images[rows]), training=True)
    return backbone, data


def _joined(runs: list[str]) -> Backbone:
    classifiers = [load_classifier(run) for run in runs]
    is_alike = len({(own.image_shape, own.resize, own.levels) for own in classifiers}) == 1
    if not is_alike or any(own.backbone.spans() for own in classifiers):
        raise UserError("Several templates must each be one network, and read pictures alike.")
    return join(classifiers[0].image_shape, [own.backbone for own in classifiers])


def run_backbone(run: str) -> Backbone:
    """The backbone of a finished run of `train`."""
    if RUN.manifest(Path(run).expanduser())[1].get("command") != "train":
        raise UserError(f"{run} cannot be a template. Give a run of `train`.")
    return load_classifier(run).backbone
