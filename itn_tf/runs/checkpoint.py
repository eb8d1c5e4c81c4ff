"""The one checkpoint of a run: every variable of a Keras model, and the loop's progress."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import h5py
import keras

from itn_tf.files import check_version, reading, replacing

_VERSION = 1


@dataclass
class Progress:
    """How far training has come. `history` has the logs of evenly spaced steps."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


def checkpoint_path(run: Path) -> Path:
    return run / "checkpoints" / "last.weights.h5"


def save_checkpoint(model: keras.Model, progress: Progress, run: Path) -> None:
    with replacing(checkpoint_path(run)) as draft:
        model.save_weights(draft)
        with h5py.File(draft, "a") as file:
            file.attrs["version"] = _VERSION
            file.attrs["progress"] = json.dumps(asdict(progress))
            file.attrs["metrics"] = [variable.numpy() for variable in model.metrics_variables]


def restore_checkpoint(model: keras.Model, run: Path) -> Progress:
    """Loads the run's checkpoint, if it has one, into a built and compiled model."""
    path = checkpoint_path(run)
    if not path.exists():
        return Progress()
    with reading(path, "It is damaged; delete it to train from the start."):
        with h5py.File(path) as file:
            check_version(path, file.attrs["version"], _VERSION)
            progress = Progress(**json.loads(file.attrs["progress"]))
            for variable, value in zip(model.metrics_variables, file.attrs["metrics"], strict=True):
                variable.assign(value)
        model.load_weights(path)
    return progress
