"""Folders with one subfolder of pictures for each class."""

import unicodedata
from pathlib import Path

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.pictures import PictureReader, find_pictures, is_clutter, is_picture
from itn_tf.data.pixels import ShapeRule
from itn_tf.data.settings import SPLIT_NAMES
from itn_tf.errors import UserError


def read_folder(root: Path, rule: ShapeRule) -> dict[str, Labelled]:
    """The splits of a folder. One that has none is all `train`."""
    folders = _split_folders(root)
    listings = {split: _list_classes(folder) for split, folder in folders.items()}
    if empty := [name for name, files in listings.get("train", {}).items() if not files]:
        raise UserError(
            f"{folders['train']} has no pictures in {', '.join(empty)}. "
            "Add some, or remove the empty class."
        )
    paths = {s: [p for files in classes.values() for p in files] for s, classes in listings.items()}
    reader = PictureReader()
    first = paths.get("train") or next(iter(paths.values()))
    shape = rule(reader.shapes(first) or [(1, 1, 1)])
    images = {split: reader.pixels(files, shape) for split, files in paths.items()}
    reader.report_broken()
    return {
        split: Labelled(
            np.stack([pixels for _, pixels in images[split]]),
            np.repeat(np.arange(len(classes)), [len(files) for files in classes.values()]),
            tuple(classes),
        )
        for split, classes in listings.items()
    }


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
