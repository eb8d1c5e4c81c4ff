"""Labelled images."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.data.marks import mark
from itn_tf.data.stored import Images, joined, subset
from itn_tf.errors import UserError

# What is known of an image that came from a file: its path, its mark, and its original's mark.
FILE = np.dtype([("path", object), ("mark", np.uint64), ("original", np.uint64)])
_COLUMNS = ("images", "labels", "files", "thumbnails", "group_ids", "numbers")


@dataclass(frozen=True)
class Labelled:
    """`[N, H, W, C]` uint8 images, where `class_names[labels[i]]` is the class of `images[i]`."""

    images: Images
    labels: np.ndarray
    class_names: tuple[str, ...]
    files: np.ndarray | None = None  # [N] of `FILE`
    thumbnails: Images | None = None  # Of the whole pictures, whatever the shape of `images`.
    group_ids: np.ndarray | None = None  # [N] uint64, where 0 stands for no group yet.
    numbers: np.ndarray | None = None  # [N], the places of arrays in the split of their source.

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Labelled":
        columns = {name: getattr(self, name) for name in _COLUMNS}
        return replace(self, **{n: subset(c, rows) for n, c in columns.items() if c is not None})

    def name(self, row: int | np.integer) -> str:
        """What to call an image in a report."""
        if self.files is not None:
            return str(self.files["path"][row])
        return f"image {row if self.numbers is None else self.numbers[row]}"

    def lasting_names(self) -> list[str]:
        """Names that hold in any working directory."""
        names = map(self.name, range(len(self)))
        return [*names] if self.files is None else [str(Path(name).absolute()) for name in names]

    def marks(self) -> np.ndarray:
        """`[N]` numbers by which the images can be recognised again."""
        if self.files is None:
            return np.array([mark(image) for image in self.images], np.uint64)
        return self.files["mark"]

    def groups(self) -> np.ndarray:
        """`[N]` uint64, equal for shots of one scene: a digest of its first picture or its name.

        Until `with_groups` has looked for scenes, only copies share a number.
        """
        if self.group_ids is not None:
            return self.group_ids
        return self.marks() if self.files is None else self.files["original"]

    @property
    def shape(self) -> tuple[int, int, int]:
        height, width, channels = self.images.shape[1:]
        return height, width, channels

    def counts(self) -> np.ndarray:
        """How many images each class has."""
        return np.bincount(self.labels, minlength=len(self.class_names))

    def renumbered(self, class_names: Sequence[str], source: str) -> "Labelled":
        """The same images with labels that index `class_names`, which must cover them."""
        numbers = {name: number for number, name in enumerate(class_names)}
        labels = np.array([numbers.get(name, -1) for name in self.class_names], int)[self.labels]
        if unknown := [self.class_names[label] for label in np.unique(self.labels[labels < 0])]:
            raise UserError(
                f"{source} has classes that training lacks: {', '.join(unknown)}. "
                "Name them as in the training data, or remove them."
            )
        return replace(self, labels=labels, class_names=tuple(class_names))

    def without_empty_classes(self) -> "Labelled":
        present = [
            name for name, count in zip(self.class_names, self.counts(), strict=True) if count
        ]
        return self.renumbered(present, "")

    def digest(self) -> str:
        """Changes whenever a pixel, a label or a name does."""
        digest = hashlib.sha256(repr((self.images.shape, self.class_names)).encode())
        for image in self.images:
            digest.update(image.tobytes())
        digest.update(self.labels.astype("<i8").tobytes())
        return digest.hexdigest()[:16]


def concatenate(parts: Sequence[Labelled]) -> Labelled:
    """Joins sets that have the same classes and image shape."""
    if len(parts) == 1:
        return parts[0]
    columns: dict[str, Any] = {}
    for name in _COLUMNS:
        each = [getattr(part, name) for part in parts]
        columns[name] = None if any(column is None for column in each) else joined(each)
    if columns["group_ids"] is None and any(part.group_ids is not None for part in parts):
        columns["group_ids"] = joined([part.groups() for part in parts])
    return replace(parts[0], **columns)
