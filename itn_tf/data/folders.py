"""Folders with one subfolder of pictures for each class."""

import unicodedata
from pathlib import Path

import numpy as np

from itn_tf.data.labelled import FILE, Labelled
from itn_tf.data.marks import marks_of_class
from itn_tf.data.pictures import PictureReader, find_pictures, is_clutter, is_picture
from itn_tf.data.pixels import Shape, ShapeRule
from itn_tf.data.settings import SPLIT_NAMES
from itn_tf.data.stored import StoredImages
from itn_tf.data.thumbnails import SIDE
from itn_tf.errors import UserError


def read_folder(root: Path, rule: ShapeRule, resize: str) -> dict[str, Labelled]:
    """The splits of a folder. One that has none is all `train`."""
    folders = _split_folders(root)
    listings = {split: _list_classes(folder) for split, folder in folders.items()}
    if empty := [name for name, files in listings.get("train", {}).items() if not files]:
        raise UserError(
            f"{folders['train']} has no pictures in {', '.join(empty)}. "
            "Add some, or remove the empty class."
        )
    reader = PictureReader()
    first = listings.get("train") or next(iter(listings.values()))
    shape = rule(reader.shapes([p for files in first.values() for p in files]) or [(1, 1, 1)])
    splits = {split: _read(classes, reader, shape, resize) for split, classes in listings.items()}
    reader.report_broken()
    return splits


def _read(
    classes: dict[str, list[Path]], reader: PictureReader, shape: Shape, resize: str
) -> Labelled:
    images, thumbnails, files = StoredImages(shape), StoredImages((SIDE, SIDE, shape[2])), []
    for paths in classes.values():
        names, miniatures = [], bytearray()
        for path, picture in reader.pixels(paths, shape, resize):
            images.append(picture.pixels)
            names.append(str(path))
            thumbnails.append(picture.thumbnail)
            miniatures += picture.miniature.data
        files.append(np.zeros(len(names), FILE))
        if names:
            marks = marks_of_class(
                np.frombuffer(miniatures, np.uint8).reshape(len(names), -1), names
            )
            files[-1]["path"], (files[-1]["mark"], files[-1]["original"]) = names, marks.T
    labels = np.repeat(np.arange(len(classes)), list(map(len, files)))
    return Labelled(images, labels, tuple(classes), np.concatenate(files), thumbnails)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not is_clutter(p.name))


def _split_folders(root: Path) -> dict[str, Path]:
    subfolders = _subfolders(root)
    splits = {SPLIT_NAMES[p.name.lower()]: p for p in subfolders if p.name.lower() in SPLIT_NAMES}
    others = [p.name for p in subfolders if p not in splits.values()]
    # "train" is also a vehicle: a split is a folder of classes, a class one of pictures.
    if not any(_subfolders(folder) for folder in splits.values()):
        if len(splits) > 1 and not others:
            raise UserError(
                f"Sort the pictures in {root}'s splits into a subfolder for each class."
            )
        return {"train": root}
    if others := [name for name in others if find_pictures(root / name)]:
        raise UserError(
            f"{root} has both splits ({', '.join(p.name for p in splits.values())}) and other "
            f"folders of pictures ({', '.join(others)}). Move those into a split, or elsewhere."
        )
    return splits


def _list_classes(folder: Path) -> dict[str, list[Path]]:
    classes: dict[str, list[Path]] = {}
    for subfolder in _subfolders(folder):
        # macOS spells accents with combining marks; the class is the same.
        name = unicodedata.normalize("NFC", subfolder.name)
        if any("\udc80" <= character <= "\udcff" for character in name):
            raise UserError(f"The name of {subfolder!a} is not UTF-8. Rename it.")
        classes.setdefault(name, []).extend(find_pictures(subfolder))
    loose = next(filter(is_picture, sorted(folder.iterdir())), None)
    if loose or not any(classes.values()):
        problem = f"{loose} is in no class" if loose else f"{folder} has no pictures"
        raise UserError(f"{problem}. Put pictures in one subfolder of {folder} for each class.")
    return dict(sorted(classes.items()))
