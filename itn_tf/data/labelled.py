"""Labelled images in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itn_tf.errors import UserError


@dataclass(frozen=True)
class Labelled:
    """`[N, H, W, C]` uint8 images, where `class_names[labels[i]]` is the class of `images[i]`."""

    images: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Labelled":
        return Labelled(self.images[rows], self.labels[rows], self.class_names)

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
        return Labelled(self.images, labels, tuple(class_names))

    def without_empty_classes(self) -> "Labelled":
        present = [
            name for name, count in zip(self.class_names, self.counts(), strict=True) if count
        ]
        return self.renumbered(present, "")

    def digest(self) -> str:
        """Changes whenever a pixel, a label or a name does."""
        digest = hashlib.sha256(repr((self.images.shape, self.class_names)).encode())
        digest.update(np.ascontiguousarray(self.images).data)
        digest.update(self.labels.astype("<i8").tobytes())
        return digest.hexdigest()[:16]


def concatenate(parts: Sequence[Labelled]) -> Labelled:
    """Joins sets that have the same classes and image shape."""
    images, labels = [p.images for p in parts], [p.labels for p in parts]
    return Labelled(np.concatenate(images), np.concatenate(labels), parts[0].class_names)
