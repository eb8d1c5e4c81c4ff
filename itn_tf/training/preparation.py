"""Reads the pictures, and settles every setting that was left to a rule."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.backbones.catalog import ARCHITECTURES, architecture_of
from itn_tf.data.dihedral import with_dihedral_classes
from itn_tf.data.labelled import concatenate
from itn_tf.data.reading import DATA_VERSION
from itn_tf.data.settings import MAX_SIDE, parse_size
from itn_tf.data.shapes import PRETRAINED_SIDE, Shape, choose_shape, is_large, resize_mode
from itn_tf.data.sources import Dataset, load_dataset, with_absolute_paths
from itn_tf.errors import UserError
from itn_tf.heads.frequencies import class_frequencies
from itn_tf.runs.folder import Output
from itn_tf.settings import Settings
from itn_tf.training.settings import RESNET, TrainSettings


def prepare(settings: TrainSettings, output: Output | None = None) -> tuple[TrainSettings, Dataset]:
    """The data, and the settings with nothing left to the working directory or a default rule.

    Args:
        output: if work has begun there, it goes on under the rules that it began with.
    """
    version = output.data_version if output else DATA_VERSION
    if version == 1:  # It trained one network, on the classes as they came.
        method = settings.itn.method.replace("auto", "itn")
        settings = settings.having(method=method, class_frequencies="training")
    if settings.compares and not settings.dry_run:
        settings = _with_available_weights(settings, output.stored if output else {})
    if settings.compares and settings.source.validation is None:
        settings = settings.having(validation=0)  # The folds take its place.
    source, size = settings.source, parse_size(settings.source.image_size)

    def shape_for(shapes: Sequence[Sequence[int]]) -> Shape:
        nonlocal settings
        if settings.compares or settings.dry_run:
            return _compared_shape(shapes, size)
        if settings.backbone == "auto":
            are_photographs = is_large(np.median(shapes, 0)) and min(size or (64,)) >= 64
            settings = settings.having(backbone=RESNET if are_photographs else "bcnn")
            if are_photographs:
                print(f"These are photographs, so training starts from {RESNET}.", file=sys.stderr)
        architecture = architecture_of(settings.backbone)  # Before the long work of decoding.
        shape = choose_shape(shapes, size, settings.is_pretrained)
        shape = architecture.fitted(shape) if settings.is_pretrained and not size else shape
        architecture.check(shape)
        return shape

    data = load_dataset(source, settings.itn.seed, shape_for, version=version)
    if len(names := data.train.class_names) < 2:
        raise UserError(f"{source.data} has one class, {names[0]}. Give two or more.")
    if settings.dihedral_classes:
        parts: Any = {name: with_dihedral_classes(own) for name, own in data.splits().items()}
        data, names = data._replace(**parts), parts["train"].class_names
    class_frequencies(settings.class_frequencies, names, data.train.counts())
    if not settings.compares:
        settings = settings.filled(len(data.train), is_large(data.train.shape))
    elif len(data.validation):
        data = data._replace(
            train=concatenate([data.train, data.validation]), validation=data.train[:0]
        )
    backbone = _absolute(settings.backbone) if settings.is_pretrained else settings.backbone
    resize = resize_mode(source.resize, data.train.shape, version)
    return with_absolute_paths(settings.having(backbone=backbone, resize=resize)), data


def identity(settings: Settings, data: Dataset) -> dict[str, Any]:
    """All that decides the result."""
    digests = {f"{name} images": split.digest() for name, split in data.splits().items()}
    return settings.flat(locations=False) | digests


def _compared_shape(shapes: Sequence[Sequence[int]], size: tuple[int, int] | None) -> Shape:
    """Each network resizes for itself. Small pictures stay small; others take the largest size."""
    height, width = np.median(shapes, 0)[:2].round().clip(1, MAX_SIDE).astype(int).tolist()
    own = (height, width) if height * width < PRETRAINED_SIDE**2 / 2 else (PRETRAINED_SIDE,) * 2
    return choose_shape(shapes, size or own)


def _with_available_weights(settings: TrainSettings, stored: dict[str, Any]) -> TrainSettings:
    """It goes on without a default network that cannot be had, but not without a named one."""
    if settings.pretrained == ("auto",) and stored.get("effort") == settings.effort:
        settings = settings.having(pretrained=stored["pretrained"])
    names = []
    for name in settings.pretrained_names:
        try:
            if name in ARCHITECTURES or not architecture_of(name).marker:
                raise UserError(f"--pretrained={name}: give a hub name or a .safetensors file.")
            names.append(_absolute(name))
        except UserError as error:
            if settings.pretrained != ("auto",):
                raise
            print(f"Candidates on {name} are left out. {error}", file=sys.stderr)
    if not names and settings.train_layers == "none":
        raise UserError("--train_layers=none needs a pretrained network. Give one by --pretrained.")
    return settings.having(pretrained=names or "none")


def _absolute(weights: str) -> str:
    path = Path(weights).expanduser()
    return str(path.absolute()) if path.is_file() else weights
