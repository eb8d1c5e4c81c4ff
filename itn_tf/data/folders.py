"""Folders with one subfolder of pictures for each class, above or below any splits."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from itn_tf.data.labelled import Labelled
from itn_tf.data.listing import is_clutter, list_files
from itn_tf.data.names import split_named, words
from itn_tf.data.picture_sets import Listing, Look, read_listing
from itn_tf.data.pictures import is_picture
from itn_tf.data.reading import Reading, some
from itn_tf.data.settings import SPLIT_NAMES
from itn_tf.data.shapes import ShapeRule
from itn_tf.data.tables import TABLE_SUFFIXES
from itn_tf.errors import UserError
from itn_tf.files import LOCK

_OR_TABLE = "or list the pictures in a CSV file with the columns path and label"
_WRAPPERS = {"images", "imgs", "data", "dataset"}
_MASK_WORDS = {"mask", "masks", "seg", "segmentation", "gt", "truth", "annotations", "labels"}

# From each folder to the pictures at any depth below it.
_Folders = dict[Path, list[Path]]


def read_folder(root: Path, rule: ShapeRule, resize: str, reading: Reading) -> dict[str, Labelled]:
    """The splits of a folder. One that has none is all `train`."""
    listing = list_folder(root, reading)
    splits, looks = read_listing(listing, rule, resize, reading)
    if reading.version > 1:
        _refuse_masks(root, listing, looks)
    return splits


def list_folder(root: Path, reading: Reading) -> Listing:
    """Which split and class each picture belongs to."""
    files, repeats = list_files(root)
    pictures = list(filter(is_picture, files))
    others = sorted(set(files) - set(pictures))
    reading.skip("files that are not pictures in a format that can be read", others)
    reading.skip("links to what is read in its own place, or to a parent folder", repeats)
    if not pictures:
        held = f", only {some([path.name for path in others])}" if others else ""
        raise UserError(f"{root} has no pictures{held}. Put them in a subfolder for each class.")
    try:
        return _listing(root, pictures, reading)
    except UserError as error:
        if tables := [path for path in others if path.suffix.lower() in TABLE_SUFFIXES]:
            raise UserError(f"{error} If {tables[0]} has the labels, give that file.") from None
        raise


def _listing(root: Path, pictures: list[Path], reading: Reading) -> Listing:
    is_new = reading.version > 1
    root = _unwrapped(root, pictures, reading.needs_classes) if is_new else root
    listing: Listing = {}
    for place, (split, inside) in _split_folders(root, pictures, is_new).items():
        needs_classes = reading.needs_classes and split == "train"
        folder = _unwrapped(place, inside, needs_classes) if is_new else place
        classes = _class_folders(folder, inside, must_be_full=split == "train")
        parts = _splits_within(classes) if is_new and place == root else {}
        for part, folders in (parts or {split: classes}).items():
            if is_new:
                _refuse_parallel(folder, folders)
            for subfolder, paths in folders.items():
                name = _class_name(subfolder.parent if parts else subfolder)
                listing.setdefault(part, {}).setdefault(name, []).extend(paths)
    return {split: dict(sorted(classes.items())) for split, classes in listing.items()}


def _children(folder: Path, pictures: list[Path]) -> _Folders:
    """The pictures by subfolder. Those that lie in `folder` itself are left out."""
    found: dict[str, list[Path]] = {}
    depth = len(folder.parts)
    for path in pictures:
        if len(path.parts) > depth + 1:
            found.setdefault(path.parts[depth], []).append(path)
    return {folder / name: paths for name, paths in found.items()}


def _unwrapped(folder: Path, pictures: list[Path], needs_classes: bool) -> Path:
    """Archives put all that they hold in one more folder, which is not a class."""
    while len(children := _children(folder, pictures)) == 1:
        (child,) = children
        inner = _children(child, pictures)
        if any(path.parent in (folder, child) for path in pictures):
            break
        is_plain = child.name == folder.name or child.name.lower() in _WRAPPERS
        has_splits = any(split_named(p.name) and _children(p, own) for p, own in inner.items())
        has_classes = needs_classes and (len(inner) > 1 or _children(*next(iter(inner.items()))))
        if split_named(child.name) and child.name != folder.name:
            break
        if not (is_plain or has_splits or has_classes):
            break
        folder = child
    return folder


def _split_folders(
    root: Path, pictures: list[Path], is_new: bool
) -> dict[Path, tuple[str, list[Path]]]:
    children = _children(root, pictures)
    splits = {p: s for p in children if is_new and (s := split_named(p.name))}
    if len(set(splits.values())) < 2 and len(splits) < len(children):
        splits = {p: s for p in children if (s := SPLIT_NAMES.get(p.name.lower()))}
    others = [p.name for p in children if p not in splits]
    # "train" is also a vehicle: a split is a folder of classes, a class one of pictures.
    if not any(_children(p, children[p]) for p in splits):
        if len(set(splits.values())) > 1 and not others:
            raise UserError(
                f"Sort the pictures in {root}'s splits ({some([p.name for p in splits])}) into a "
                f"subfolder for each class, {_OR_TABLE}."
            )
        return {root: ("train", pictures)}
    if others:
        raise UserError(
            f"{root} has both splits ({', '.join(p.name for p in splits)}) and other "
            f"folders of pictures ({some(others)}). Move those into a split, or elsewhere."
        )
    return {p: (split, children[p]) for p, split in splits.items()}


def _class_folders(folder: Path, pictures: list[Path], must_be_full: bool) -> _Folders:
    if loose := [path for path in pictures if path.parent == folder]:
        raise UserError(
            f"{loose[0]} is in no class. Put pictures in one subfolder of {folder} for each "
            f"class and move unlabelled ones elsewhere, {_OR_TABLE}."
        )
    classes = _children(folder, pictures)
    if len(classes) == 1 and (only := next(iter(classes))).name.lower() in _WRAPPERS:
        raise UserError(f"{only} holds every picture. Give each class a subfolder, {_OR_TABLE}.")
    subfolders = sorted(p for p in folder.iterdir() if p.is_dir() and not is_clutter(p.name))
    unused = (p for p in subfolders if p not in classes and not p.is_symlink())
    empty = [p for p in unused if not any(p.rglob(LOCK))]  # A run or an export is no class.
    if empty and must_be_full:
        raise UserError(
            f"{folder} has no pictures in {some([p.name for p in empty])}. "
            "Add some, or remove the empty class."
        )
    return classes | {p: [] for p in empty}


def _splits_within(classes: _Folders) -> dict[str, _Folders]:
    """For the layout `CLASS/train/`, the classes' folders by split; else nothing."""
    inner = {folder: _children(folder, paths) for folder, paths in classes.items()}
    if all(len({split_named(p.name) for p in own} - {None}) < 2 for own in inner.values()):
        return {}
    found: dict[str, _Folders] = {}
    for folder, own in inner.items():
        strays = [p for p in own if not split_named(p.name)]
        if strays := strays + [p for p in classes[folder] if p.parent == folder]:
            raise UserError(
                f"The classes in {folder.parent} hold splits, but {strays[0]} is in none. "
                f"Move it into {folder / 'train'}, or elsewhere."
            )
        for subfolder, paths in own.items():
            found.setdefault(split_named(subfolder.name) or "", {})[subfolder] = paths
    return found


def _refuse_parallel(parent: Path, folders: _Folders) -> None:
    """Folders that hold the same subfolders are sites, days or folds, as likely as classes."""
    inner = [item for folder, own in folders.items() for item in _children(folder, own).items()]
    holders = Counter(subfolder.name for subfolder, _ in inner)
    shared = [name for name, count in holders.items() if count > 1]
    inside = sum(len(paths) for subfolder, paths in inner if holders[subfolder.name] > 1)
    if len(shared) > 1 and inside > sum(map(len, folders.values())) / 2:
        raise UserError(
            f"{some([p.relative_to(parent) for p in folders])} in {parent} hold the same "
            f"subfolders ({some(shared)}), so it is unclear which are the classes. Give one of "
            "them, name them train and test, or keep only the pictures in each class's folder, "
            f"without masks; {_OR_TABLE}."
        )


def _class_name(folder: Path) -> str:
    if any("\udc80" <= character <= "\udcff" for character in folder.name):
        raise UserError(f"The name of {folder!a} is not UTF-8. Rename it.")
    # macOS spells accents with combining marks; the class is the same.
    return unicodedata.normalize("NFC", folder.name)


def _refuse_masks(root: Path, listing: Listing, looks: Mapping[Path, Look]) -> None:
    """A mask is named after a picture of its size, and has few colours or says what it is."""
    labels = {p: (s, c) for s, own in listing.items() for c, paths in own.items() for p in paths}
    namesakes: dict[tuple[object, ...], dict[tuple[str, str], Path]] = {}
    for path, look in looks.items():
        if not look.is_flat:
            namesakes.setdefault((path.stem, look.size), {}).setdefault(labels[path], path)

    def hints(path: Path) -> set[str]:
        return _MASK_WORDS.intersection(words(str(path.relative_to(root))))

    pairs = {}
    for path, look in looks.items():
        if not (look.is_flat or hints(path)):
            continue
        shorter = (
            re.sub(end, "", path.stem) for end in (r"[ _.-]*[a-zA-Z]+$", r"^[a-zA-Z]+[ _.-]*")
        )
        for stem in {path.stem, *shorter}:
            for label, other in namesakes.get((stem, look.size), {}).items():
                evidence = look.is_flat + bool(hints(path) - hints(other))
                if other != path and evidence >= (1 if label == labels[path] else 2):
                    pairs[path] = other
    if len(pairs) >= max(2, len(looks) / 20):
        mask, picture = next(iter(pairs.items()))
        raise UserError(
            f"{len(pairs):,} files look like masks of other pictures, as {mask} does of {picture}. "
            f"Move the masks out of {root}, {_OR_TABLE}."
        )
