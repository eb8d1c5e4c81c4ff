"""Labels picture files with a SavedModel."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from itn_tf.data.pictures import PictureReader, find_pictures
from itn_tf.errors import UserError
from itn_tf.files import reading
from itn_tf.serving.versions import find_saved_model

_BATCH = 64


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float


def predict_images(
    model: str | Path, paths: str | Path | Iterable[str | Path]
) -> Iterator[Prediction]:
    """Does what `python -m itn_tf.predict` does: yields a prediction for each picture.

    Args:
        model: a run folder, a SavedModel or a base path.
        paths: picture files, and folders to search.

    Raises:
        UserError: after the last prediction, naming every picture that could not be read.
    """
    folder, shape = find_saved_model(Path(model).expanduser())
    files = []
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        found = find_pictures(path) if path.is_dir() else [path]
        if not found:
            raise UserError(f"{path} has no pictures. Give picture files, or folders of them.")
        files += found
    with reading(folder, "The SavedModel is damaged; export it again."):
        loaded = tf.saved_model.load(str(folder))
    reader = PictureReader()
    for start in range(0, len(files), _BATCH):
        if pictures := reader.pixels(files[start : start + _BATCH], shape):
            outputs = loaded.signatures["pixels"](
                images=np.stack([pixels for _, pixels in pictures])
            )
            best = zip(
                outputs["label"].numpy(), outputs["probabilities"].numpy().max(1), strict=True
            )
            for (path, _), (label, probability) in zip(pictures, best, strict=True):
                yield Prediction(str(path), label.decode(), float(probability))
    reader.report_broken()
