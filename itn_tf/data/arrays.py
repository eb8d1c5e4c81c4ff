"""Images stored as arrays: `.npz` files, and the official `.mat` files of SVHN and affNIST."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.names import split_named, words
from itn_tf.data.pixels import conform_array
from itn_tf.data.reading import FURTHER_SPLITS, Reading
from itn_tf.data.settings import SPLIT_NAMES
from itn_tf.data.shapes import ShapeRule, resize_mode
from itn_tf.errors import UserError
from itn_tf.files import reading

_ROLES = {
    **dict.fromkeys(("x", "image", "images", "imgs", "data"), "images"),
    **dict.fromkeys(("y", "label", "labels", "target", "targets"), "labels"),
}


class _Part(NamedTuple):
    split: str
    images: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...] | None


def read_array_files(
    paths: Sequence[Path], rule: ShapeRule, resize: str, seen: Reading
) -> dict[str, Labelled]:
    """The splits of one file, or of shards joined in the order given."""
    paths = _without_further_splits(paths, seen) if seen.version > 1 else paths
    parts = [
        part for p in paths for part in (_mat(p) if p.suffix.lower() == ".mat" else _npz(p, seen))
    ]
    if len({part.class_names for part in parts}) > 1:
        raise UserError(f"{paths[0]} and the files beside it have different class_names.")
    class_names = parts[0].class_names
    labels = [part.labels for part in parts]
    if class_names is None:
        values = np.unique(np.concatenate(labels))
        class_names = tuple(map(str, values))
        labels = [np.searchsorted(values, part) for part in labels]
    seen.sizes += [part.images.shape[1:] for part in parts]
    leading = [part for part in parts if part.split == "train"] or parts
    shape = rule([part.images.shape[1:] for part in leading])
    resize = resize_mode(resize, shape, seen.version)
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


def _npz(path: Path, seen: Reading) -> list[_Part]:
    remedy = "Save plain arrays x_train and y_train with numpy.savez, without Python objects."
    with reading(path, remedy), np.load(path, allow_pickle=False) as file:
        keys = {key.lower(): key for key in file}
        names_key, alpha_key = keys.get("class_names"), keys.get("alpha")
        names = tuple(map(_text, file[names_key])) if names_key else None
        if names and len(set(names)) < len(names):
            raise UserError(f"{path} has a name twice in class_names. Give each class its own.")
        has_alpha = seen.version == 1 or bool(alpha_key and file[alpha_key].all())
        parts, used = [], {names_key, alpha_key}
        for split, x, y in _pairs(path, list(file), seen.version):
            used |= {x, y}
            if len(images := file[x]):
                parts.append(_checked(f"{path}, {x}", split, images, file[y], names))
                if not has_alpha:
                    _refuse_bands(f"{path}, {x}", parts[-1].images)
        if not parts:
            raise UserError(f"{path} holds {', '.join(file) or 'nothing'}, but no images. {remedy}")
        seen.skip("arrays of no known use", (f"{path}, {key}" for key in file if key not in used))
        return parts


def _pairs(path: Path, keys: list[str], version: int) -> list[tuple[str, str, str]]:
    """Each split, with the keys of its images and its labels, such as `X_test` and `test_y`."""
    documented = [(s, f"x_{word}", f"y_{word}") for word, s in SPLIT_NAMES.items()]
    pairs = [pair for pair in documented if pair[1] in keys and pair[2] in keys]
    if version == 1:
        return pairs
    found: dict[str, dict[str, list[str]]] = {}
    for key in keys:
        parts = words(re.sub("(?i)^([xy])(?=train|test|val)", r"\1_", key))
        roles = [_ROLES[word] for word in parts if word in _ROLES]
        split = split_named("_".join(parts)) or ("train" if len(parts) == 1 else None)
        if roles and split and all(split != pair[0] for pair in pairs):
            found.setdefault(split, {"images": [], "labels": []})[roles[-1]].append(key)
    for split, by_role in found.items():
        images, labels = by_role.values()
        if len(images) == len(labels) == 1:
            pairs.append((split, images[0], labels[0]))
        elif images:
            raise UserError(
                f"{path} has {', '.join(images + labels)} for its {split} split. "
                f"Save one array of images as x_{split}, and its labels as y_{split}."
            )
    return pairs


def _refuse_bands(where: str, images: np.ndarray) -> None:
    if images.shape[3] % 2 == 0 and images[..., -1].min() < 255:
        raise UserError(
            f"{where} has {images.shape[3]} bands, but a network takes 1 or 3. Choose or add bands "
            "to make 3 or, if the last one is opacity, also save alpha=True in the file."
        )


def _splits_of(path: Path) -> list[str]:
    """They are in a .mat file's name or, for affNIST's numbered batches, in its folder's."""
    named = words(path.parent.name if path.stem.isdigit() else path.stem)
    return [SPLIT_NAMES[word] for word in named if word in SPLIT_NAMES]


def _without_further_splits(paths: Sequence[Path], seen: Reading) -> list[Path]:
    """Beside a training file: SVHN's `extra`, as from TFDS, and affNIST's joined splits."""
    splits = {path: _splits_of(path) for path in paths if path.suffix.lower() == ".mat"}
    further = [p for p, own in splits.items() if own[1:] or (not own and "extra" in words(p.stem))]
    further *= ["train"] in splits.values()
    seen.skip(FURTHER_SPLITS, further)
    return [path for path in paths if path not in further]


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
    split = next(iter(_splits_of(path)), "train")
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
            "Give [N, H, W] or [N, H, W, C], with 1 or 3 channels last."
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
