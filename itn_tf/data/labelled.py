"""Labelled images."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from itn_tf.data.copies import mark
from itn_tf.data.stored import Images, StoredImages
from itn_tf.errors import UserError

# What is known of an image that came from a file: its path, its mark, and its original's mark.
FILE = np.dtype([("path", object), ("mark", np.uint64), ("original", np.uint64)])


@dataclass(frozen=True)
class Labelled:
    """`[N, H, W, C]` uint8 images, where `class_names[labels[i]]` is the class of `images[i]`."""

    images: Images
    labels: np.ndarray
    class_names: tuple[str, ...]
    files: np.ndarray | None = None  # [N] of `FILE`

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Labelled":
        stored = self.images
        images = stored.subset(rows) if isinstance(stored, StoredImages) else stored[rows]
        files = None if self.files is None else self.files[rows]
        return Labelled(images, self.labels[rows], self.class_names, files)

    def name(self, row: int | np.integer) -> str:
        """What to call an image in a report."""
        return f"image {row}" if self.files is None else str(self.files["path"][row])

    def marks(self) -> np.ndarray:
        """`[N]` numbers by which the images can be recognised again."""
        if self.files is None:
            return np.array([mark(image) for image in self.images], np.uint64)
        return self.files["mark"]

    def groups(self) -> np.ndarray:
        """`[N]` numbers that copies of one picture share."""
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
        labels = np.array([numbers.get(name, -1) for name in self.class_names])[self.labels]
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
    """Joins sets that have the same classes and image shape, in memory."""
    if len(parts) == 1:
        return parts[0]
    images, labels = [p.images[:] for p in parts], [p.labels for p in parts]
    known = [part.files for part in parts if part.files is not None]
    files = np.concatenate(known) if len(known) == len(parts) else None
    return Labelled(np.concatenate(images), np.concatenate(labels), parts[0].class_names, files)
