"""Labels picture files with a SavedModel."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from itn_tf.data.batches import in_batches
from itn_tf.data.pictures import PictureReader, pictures_at
from itn_tf.data.stored import Images
from itn_tf.files import digest, reading
from itn_tf.serving.versions import find_saved_model

_BATCH = 32


class ServedClassifier:
    """The SavedModel that `--model` names, behind its signature `pixels`."""

    def __init__(self, model: str | Path) -> None:
        found = find_saved_model(Path(model).expanduser())
        self.folder, self.image_shape, self.resize, self.levels = found
        with reading(self.folder, "The SavedModel is damaged; export it again."):
            self._loaded = tf.saved_model.load(str(self.folder))
        self._pixels = self._loaded.signatures["pixels"]
        names = self._pixels(images=np.zeros((1, *self.image_shape), np.uint8))["classes"][0]
        self.class_names = tuple(name.decode() for name in names.numpy())

    def answers(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """The signature's outputs for one batch."""
        return {name: values.numpy() for name, values in self._pixels(images=images).items()}

    def probabilities(self, images: Images) -> np.ndarray:
        return in_batches(lambda batch: self._pixels(images=batch)["probabilities"], images)

    def digest(self) -> str:
        return digest(*(variable.numpy() for variable in self._loaded.weights))


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float
    familiarity: float | None  # An export of a bare `ITN` has none.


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
    classifier, files = ServedClassifier(model), []
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        files += pictures_at(path)
    reader = PictureReader(classifier.levels)
    for start in range(0, len(files), _BATCH):
        batch = files[start : start + _BATCH]
        if pictures := list(reader.pixels(batch, classifier.image_shape, classifier.resize)):
            answers = classifier.answers(np.stack([picture.pixels for _, picture in pictures]))
            familiar = answers.get("familiarity", np.full(len(pictures), None)).tolist()
            for i, (path, _) in enumerate(pictures):
                label, probability = answers["label"][i].decode(), answers["probabilities"][i].max()
                yield Prediction(str(path), label, float(probability), familiar[i])
    reader.report_broken()
