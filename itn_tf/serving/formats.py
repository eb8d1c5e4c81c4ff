"""An export of any format as a model that answers. Only a SavedModel imports TensorFlow."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.data.batches import in_batches
from itn_tf.data.resizing import pillow_conformer
from itn_tf.data.shapes import Conform
from itn_tf.data.stored import Images
from itn_tf.errors import UserError
from itn_tf.files import digest, reading
from itn_tf.serving.settings import format_of
from itn_tf.serving.versions import find_saved_model


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """For imports of what only this format needs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"The format {name} needs {error.name}. In the folder of itn_tf, run: "
            f"pip install '.[{name}]' (that is, itn_tf[{name}])"
        ) from None


def format_module(name: str) -> Any:
    """It has `load`, which gives a `Manifest` and a `Runtime`; and for a file, `convert`."""
    with needing_extra(name):
        return importlib.import_module(f"{__package__}.{name}")


class ServedClassifier:
    """The export that `--model` names."""

    def __init__(self, model: str | Path) -> None:
        path, self.format = Path(model).expanduser(), format_of(model)
        self.path = find_saved_model(path) if self.format == "saved_model" else path
        with reading(self.path, "Give an export of itn_tf, or export it again."):
            self.manifest, self._runtime = format_module(self.format).load(self.path)
        self.image_shape, self.resize, self.levels, self.class_names, _ = self.manifest

    def conformer(self) -> Conform:
        if self.format != "saved_model":
            return pillow_conformer(self.image_shape, self.resize)
        from itn_tf.data.pixels import conformer

        return conformer(self.image_shape, self.resize)

    def answers(self, images: Images) -> dict[str, np.ndarray]:
        """Its outputs, for any number of images at its size."""
        return in_batches(self._runtime, images, in_pairs=self.format == "saved_model")

    def probabilities(self, images: Images) -> np.ndarray:
        return self.answers(images)["probabilities"]

    def run_folder(self) -> Path:
        """Where the run would be, if this were the export in one."""
        return self.path.resolve().parent.parent

    def digest(self) -> str:
        if self.path.is_file():
            return digest(self.path.read_bytes())
        return digest(*format_module(self.format).read_weights(self.path))
