"""Images in a temporary file, for folders that may not fit in memory."""

import copy
import itertools
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np


class _File:
    """It has no name, so the system removes it however the process ends."""

    def __init__(self) -> None:
        self.handle = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.lock = threading.Lock()
        weakref.finalize(self, self.handle.close)


class StoredImages:
    """Reads like a uint8 array `[N, H, W, C]`: indexing it by rows gives an array in memory.

    It reads the file rather than map it, because mapped pages count as the process's memory.
    """

    def __init__(self, image_shape: tuple[int, int, int]) -> None:
        self._file, self._image_shape = _File(), image_shape
        self._rows: range | np.ndarray = range(0)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self._image_shape

    def __len__(self) -> int:
        return len(self._rows)

    def append(self, image: np.ndarray) -> None:
        """Appends to a store that is not a `subset`."""
        handle, data = self._file.handle, memoryview(image.tobytes())
        try:
            handle.seek(0, 2)
            while data:
                data = data[handle.write(data) :]
        except OSError as error:
            where = f"{tempfile.gettempdir()} (set TMPDIR to use another folder)"
            raise OSError(error.errno, error.strerror, where) from None
        self._rows = range(len(self) + 1)

    def subset(self, rows: np.ndarray | slice) -> Self:
        """These rows, still on disk."""
        view = copy.copy(self)
        view._rows = self._places()[rows]
        return view

    def followed_by(self, others: Sequence["StoredImages"]) -> "StoredImages":
        """These images and then the others, still on disk."""
        parts = [self, *others]
        if all(part._file is self._file for part in others):
            whole = copy.copy(self)
            whole._rows = np.concatenate([part._places() for part in parts])
            return whole
        whole = StoredImages(self._image_shape)
        for image in itertools.chain(*parts):
            whole.append(image)
        return whole

    def _places(self) -> np.ndarray:
        self._rows = np.asarray(self._rows, np.int64)
        return self._rows

    def __getitem__(self, rows: Any) -> np.ndarray:
        places = np.asarray(self._places()[rows])
        images = np.empty((places.size, *self._image_shape), np.uint8)
        with self._file.lock:
            for image, place in zip(images, places.flat, strict=True):
                self._file.handle.seek(int(place) * image.size)
                self._file.handle.readinto(image.data)
        return images.reshape(*places.shape, *self._image_shape)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


Images = np.ndarray | StoredImages


def subset(images: Images, rows: np.ndarray | slice) -> Any:
    """Some rows, which stay on disk if they are there."""
    return images.subset(rows) if isinstance(images, StoredImages) else images[rows]


def joined(parts: Sequence[Any]) -> Any:
    """Rows of one shape, one part after another, which stay on disk if all of them are there."""
    if all(isinstance(part, StoredImages) for part in parts):
        return parts[0].followed_by(parts[1:])
    return np.concatenate([part[:] for part in parts])
