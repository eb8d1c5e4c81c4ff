"""Images stored as arrays: `.npz` files, and the official `.mat` files of SVHN and affNIST."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import ShapeRule, conform_array
from itn_tf.data.settings import SPLIT_NAMES
from itn_tf.errors import UserError
from itn_tf.files import reading


class _Part(NamedTuple):
    split: str
    images: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...] | None


def read_arrays(paths: Sequence[Path], rule: ShapeRule, resize: str) -> dict[str, Labelled]:
    """The splits of one file, or of shards joined in the order given."""
    parts = [part for p in paths for part in (_mat if p.suffix.lower() == ".mat" else _npz)(p)]
    if len({part.class_names for part in parts}) > 1:
        raise UserError(f"{paths[0]} and the files beside it have different class_names.")
    class_names = parts[0].class_names
    labels = [part.labels for part in parts]
    if class_names is None:
        values = np.unique(np.concatenate(labels))
        class_names = tuple(map(str, values))
        labels = [np.searchsorted(values, part) for part in labels]
    leading = [part for part in parts if part.split == "train"] or parts
    shape = rule([part.images.shape[1:] for part in leading])
    return {
        split: Labelled(
            np.concatenate(
                [conform_array(p.images, shape, resize) for p in parts if p.split == split]
            ),
            np.concatenate([y for p, y in zip(parts, labels, strict=True) if p.split == split]),
            class_names,
        )
        for split in dict.fromkeys(part.split for part in parts)
    }


def _npz(path: Path) -> list[_Part]:
    remedy = "Save plain arrays x_train and y_train with numpy.savez, without Python objects."
    with reading(path, remedy), np.load(path, allow_pickle=False) as file:
        names = tuple(map(_text, file["class_names"])) if "class_names" in file else None
        if names and len(set(names)) < len(names):
            raise UserError(f"{path} has a name twice in class_names. Give each class its own.")
        parts = [
            _checked(f"{path}, x_{key}", split, file[f"x_{key}"], file[f"y_{key}"], names)
            for key, split in SPLIT_NAMES.items()
            if f"x_{key}" in file and len(file[f"x_{key}"])
        ]
        if not parts:
            raise UserError(f"{path} holds {', '.join(file) or 'nothing'}, but no images. {remedy}")
        return parts


def _mat(path: Path) -> list[_Part]:
    import scipy.io

    remedy = "Only the .mat files of SVHN (cropped digits) and affNIST can be read."
    with reading(path, remedy):
        file = scipy.io.loadmat(path)
        if "affNISTdata" in file:
            columns, labels = (file["affNISTdata"][0, 0][key] for key in ("image", "label_int"))
            side = math.isqrt(len(columns))
            images = columns.T.reshape(-1, side, side)
        else:  # SVHN keeps the image's number last, and calls the digit 0 "10".
            images, labels = np.moveaxis(file["X"], 3, 0), file["y"]
            if labels.min() < 1 or labels.max() > 10:
                raise UserError(f"{path} has labels outside SVHN's 1 to 10. {remedy}")
            labels = labels % 10
    # The split is in the file's name or, for affNIST's numbered batches, in its folder's.
    named = path.parent.name if path.stem.isdigit() else path.stem
    words = re.findall("[a-z]+", named.lower())
    split = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), "train")
    return [_checked(str(path), split, images, labels.ravel(), tuple("0123456789"))]


def _text(name: np.generic) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


def _checked(
    where: str, split: str, images: np.ndarray, labels: np.ndarray, names: tuple[str, ...] | None
) -> _Part:
    images, labels = _images(where, images), _labels(where, labels)
    if len(images) != len(labels):
        raise UserError(f"{where}: there are {len(images)} images but {len(labels)} labels.")
    if names is not None:
        if labels.dtype.kind == "U" and set(labels) <= set(names):
            labels = np.array([names.index(label) for label in labels])
        if labels.dtype.kind == "U" or labels.min() < 0 or labels.max() >= len(names):
            raise UserError(
                f"{where}: labels go from {min(labels)} to {max(labels)}, but must index the "
                f"{len(names)} class_names, starting at 0."
            )
    return _Part(split, images, labels, names)


def _images(where: str, images: np.ndarray) -> np.ndarray:
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or not 1 <= images.shape[3] <= 4 or not images.size:
        raise UserError(
            f"{where}: images have the shape {images.shape}. "
            "Give [N, H, W] or [N, H, W, C], with 1 to 4 channels last."
        )
    low, high = images.min(), images.max()
    if low >= 0 and high <= 1:
        return np.rint(images * 255.0).astype(np.uint8)
    if images.dtype == np.uint8:
        return images
    # Fractions with a small top are standardised values, not dark pixels.
    if not (low >= 0 and high <= 255) or (high < 16 and (images % 1 != 0).any()):
        raise UserError(
            f"{where}: pixels go from {low} to {high}. Give 0 to 255, or floats 0 to 1."
        )
    return np.rint(images).astype(np.uint8)


def _labels(where: str, labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim == 1 and labels.dtype.kind in "US":
        return np.array([_text(label) for label in labels])
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.ndim != 1 or (labels % 1 != 0).any():
        raise UserError(
            f"{where}: give each image one label: a whole number, a name or a one-hot row."
        )
    return labels.astype(np.int64)
