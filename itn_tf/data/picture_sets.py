"""Reads labelled picture files, whether a folder or a table lists them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from itn_tf.data.labelled import FILE, Labelled
from itn_tf.data.levels import choose_levels
from itn_tf.data.marks import mark, marks_of_class
from itn_tf.data.pictures import PictureReader, deep_extremes, read_header
from itn_tf.data.pixels import conformer
from itn_tf.data.reading import Reading, some
from itn_tf.data.shapes import ShapeRule, resize_mode
from itn_tf.data.stored import StoredImages
from itn_tf.data.thumbnails import SIDE
from itn_tf.errors import UserError

# From a split's name and a class's name to its files.
Listing = dict[str, dict[str, list[Path]]]


class Look(NamedTuple):
    size: tuple[int, int]
    is_flat: bool


def read_listing(
    listing: Listing,
    rule: ShapeRule,
    resize: str,
    reading: Reading,
    groups: Mapping[Path, str] | None = None,
) -> tuple[dict[str, Labelled], dict[Path, Look]]:
    """The splits, and how each file looks. The training split decides the shape and the levels."""
    reader, paths = PictureReader(), {s: _flat(classes) for s, classes in listing.items()}
    headers = dict(reader.each(read_header, _flat(paths)))
    reading.sizes += [header.shape for header in headers.values()]
    for path, header in headers.items():
        for caveat in header.caveats:
            reading.note(caveat, [path])
    leading = [path for path in paths.get("train") or next(iter(paths.values())) if path in headers]
    shape = rule([headers[path].shape for path in leading] or [(1, 1, 1)])
    resize = resize_mode(resize, shape, reading.version)
    reading.has_deep |= any(header.is_deep for header in headers.values())
    if reading.levels is None:
        deep = [path for path in leading if headers[path].is_deep]
        reading.levels = choose_levels([found for _, found in reader.each(deep_extremes, deep)])
    reader.levels = reading.levels

    images, thumbnails = StoredImages(shape), StoredImages((SIDE, SIDE, shape[2]))
    splits, hidden, looks = {}, [], {}
    for split, classes in listing.items():
        start, files = len(images), []
        for own in classes.values():
            names, miniatures = [], bytearray()
            readable = [path for path in own if path in headers]
            for path, picture in reader.pixels(readable, shape, conformer(shape, resize)):
                images.append(picture.pixels)
                thumbnails.append(picture.thumbnail)
                names.append(str(path))
                miniatures += picture.miniature.data
                looks[path] = Look(headers[path].shape[:2], picture.is_flat)
                hidden += [path] * picture.is_hidden
            files.append(_files(names, miniatures))
        labels = np.repeat(np.arange(len(classes)), list(map(len, files)))
        rows, known = slice(start, None), np.concatenate(files)
        splits[split] = Labelled(
            images.subset(rows),
            labels,
            tuple(classes),
            known,
            thumbnails.subset(rows),
            _group_ids([groups[Path(path)] for path in known["path"]]) if groups else None,
        )
    reader.report_broken()
    if hidden and reading.version > 1:
        raise UserError(
            f"Transparency shows white, so these white drawings would be blank: {some(hidden)}. "
            "Save them on a dark background, or draw them in a dark colour."
        )
    return splits, looks


def _flat(lists: Mapping[str, list[Path]]) -> list[Path]:
    return [path for paths in lists.values() for path in paths]


def _files(names: Sequence[str], miniatures: bytearray) -> np.ndarray:
    files = np.zeros(len(names), FILE)
    if names:
        marks = marks_of_class(np.frombuffer(miniatures, np.uint8).reshape(len(names), -1), names)
        files["path"], (files["mark"], files["original"]) = names, marks.T
    return files


def _group_ids(names: Sequence[str]) -> np.ndarray:
    return np.array([mark(np.zeros(0), name) if name else 0 for name in names], np.uint64)
