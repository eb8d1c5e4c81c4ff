"""The one checkpoint of a run: every variable of a Keras model, and the loop's progress."""

import io
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np

from itn_tf.files import check_version, read_arrays, reading, write_arrays
from itn_tf.runs.team import Team

_VERSION = 1


@dataclass
class Progress:
    """How far training has come. `history` has the logs of evenly spaced steps."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


def checkpoint_path(run: Path) -> Path:
    return run / "checkpoints" / "last.npz"


def read_state(model: keras.Model) -> dict[str, np.ndarray]:
    """The values to store. Metrics are summed over workers, so all of them must call this."""
    return {name: variable.numpy() for name, variable in _variables(model).items()}


def save_checkpoint(state: dict[str, np.ndarray], progress: Progress, run: Path) -> None:
    notes = {"version": _VERSION, "progress": json.dumps(asdict(progress))}
    write_arrays(checkpoint_path(run), state | notes)


def restore_checkpoint(model: keras.Model, run: Path, team: Team) -> Progress:
    """Loads the chief's checkpoint, if it has one, into a built and compiled model."""
    path = checkpoint_path(run)
    contents = team.gather(path.read_bytes() if team.is_chief and path.exists() else b"")[0]
    if not contents:
        return Progress()
    with reading(path, "It is damaged; delete it to train from the start."):
        arrays = read_arrays(io.BytesIO(contents))
        check_version(path, int(arrays["version"]), _VERSION)
        for name, variable in _variables(model).items():
            variable.assign(arrays[name])
        return Progress(**json.loads(str(arrays["progress"])))


def _variables(model: keras.Model) -> dict[str, keras.Variable]:
    """Named by place, because Keras numbers the names of layers anew in each process."""
    groups = {"weights": model.weights, "metrics": model.metrics_variables}
    for layer in model._flatten_layers():
        for name, value in vars(layer).items():
            if isinstance(value, keras.Optimizer):
                groups[name] = value.variables
    return {f"{k}/{i}": variable for k, group in groups.items() for i, variable in enumerate(group)}
