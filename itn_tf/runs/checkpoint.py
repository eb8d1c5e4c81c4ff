"""The one checkpoint of a run: every variable of a Keras model, and the loop's progress.

`save_weights` and `tf.train.Checkpoint` need a disk that all workers share. Here the chief alone
writes, and sends the file to the others. It also holds the progress, so one rename commits both.
"""

import io
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np

from itn_tf.errors import DivergenceError
from itn_tf.files import check_version, read_arrays, reading, write_arrays
from itn_tf.runs.cluster import Cluster

CHECKPOINT = "checkpoints/last.npz"
_VERSION = 1


@dataclass
class Progress:
    """How far training has come. `history` has the logs of evenly spaced steps."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)

    def metrics(self) -> dict[str, float]:
        return {"steps": self.step, "train_seconds": round(self.seconds, 1)}

    def divergence(self, run: Path) -> DivergenceError:
        return DivergenceError(
            f"The loss or a weight stopped being finite by step {self.step}. "
            f"The last good checkpoint is kept in {run / CHECKPOINT}. "
            "Train again with a lower --learning_rate and a new --out."
        )


def save_checkpoint(model: keras.Model, progress: Progress, run: Path, cluster: Cluster) -> None:
    """Metrics are summed over workers as they are read, so all of them must call this."""
    state = {name: variable.numpy() for name, variable in variables_of(model).items()}
    if not all(np.isfinite(values).all() for values in state.values()):
        raise progress.divergence(run)
    if cluster.is_chief:
        notes = {"version": _VERSION, "progress": json.dumps(asdict(progress))}
        write_arrays(run / CHECKPOINT, state | notes)


def restore_checkpoint(model: keras.Model, run: Path, cluster: Cluster) -> Progress:
    """Loads the chief's checkpoint, if it has one, into a built and compiled model."""
    path = run / CHECKPOINT
    contents = cluster.gather(path.read_bytes() if cluster.is_chief and path.exists() else b"")[0]
    if not contents:
        return Progress()
    with reading(path, "It is damaged; delete it to train from the start."):
        arrays = read_arrays(io.BytesIO(contents))
        check_version(path, int(arrays["version"]), _VERSION)
        for name, variable in variables_of(model).items():
            variable.assign(arrays[name])
        return Progress(**json.loads(str(arrays["progress"])))


def variables_of(model: keras.Model) -> dict[str, keras.Variable]:
    """Named by place, because Keras numbers the names of layers anew in each process."""
    groups = {"weights": model.weights, "metrics": model.metrics_variables}
    for owner in (model, *model.layers):
        groups |= {k: v.variables for k, v in vars(owner).items() if isinstance(v, keras.Optimizer)}
    return {f"{k}/{i}": variable for k, group in groups.items() for i, variable in enumerate(group)}
