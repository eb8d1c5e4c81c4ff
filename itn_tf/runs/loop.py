"""The resumable training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from itn_tf.files import for_tensorflow
from itn_tf.runs import replicas
from itn_tf.runs.checkpoint import Progress, restore_checkpoint, save_checkpoint
from itn_tf.runs.cluster import Cluster
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.runs.progress import progress_bar

CHECKPOINT_SECONDS = 15.0
_LOG_POINTS = 25
_SHORTEST_LOG = 12  # Steps. Some figures come only once in so many.

Batch = tuple[np.ndarray, ...]


def compiled_step(model: keras.Model) -> Callable[[Batch], dict[str, tf.Tensor]]:
    """`model.train_step` as a graph that shares a whole batch among the model's replicas."""
    strategy = model.distribute_strategy

    def on_replica(batch: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
        if replicas.count() > 1:
            batch = tuple(part[replicas.index() :: replicas.count()] for part in batch)
        return dict(model.train_step(batch))

    @tf.function(autograph=False)
    def step(batch: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
        logs = strategy.run(on_replica, (batch,))
        return {name: strategy.reduce("mean", value, axis=None) for name, value in logs.items()}

    return step


@contextmanager
def _log(folder: Path) -> Iterator[None]:
    with (
        for_tensorflow(folder, writes=True) as path,
        closing(tf.summary.create_file_writer(path)) as writer,
        writer.as_default(),
    ):
        yield


def run_training(
    model: keras.Model,
    batch_at: Callable[[int], Batch],
    steps: int,
    run: Path,
    cluster: Cluster,
    bfloat16: bool,
    monitor: Callable[[], dict[str, float]] = dict,
) -> Progress:
    """Trains a built and compiled model up to `steps`, from the run's checkpoint if it has one.

    Args:
        batch_at: a step's batch; the same whenever it is asked for.
        monitor: further figures to log, such as a held-out error.
    """
    with cluster.strategy.scope():
        progress = restore_checkpoint(model, run, cluster)
    if progress.step >= steps:
        return progress
    step = compiled_step(model)
    log_every = max(math.ceil(steps / _LOG_POINTS), min(steps // 4, _SHORTEST_LOG), 1)
    log = _log(run / "logs") if cluster.is_chief else nullcontext()
    bar = progress_bar("Training", steps, progress.step)
    with log, bar, bfloat16_convolutions(bfloat16):
        saved_at = -math.inf
        while progress.step < steps:
            if cluster.chiefs(time.monotonic() - saved_at >= CHECKPOINT_SECONDS):
                save_checkpoint(model, progress, run, cluster)
                saved_at = time.monotonic()
            started = time.monotonic()
            logs = {name: float(value) for name, value in step(batch_at(progress.step)).items()}
            progress.step += 1
            if not all(map(math.isfinite, logs.values())):
                raise progress.divergence(run)
            if (steps - progress.step) % log_every == 0:
                logs |= monitor() if cluster.is_chief else {}
                for name, value in logs.items():
                    tf.summary.scalar(name, value, progress.step)
                tf.summary.flush()
                progress.history.append({"step": progress.step} | logs)
                model.reset_metrics()
            progress.seconds += time.monotonic() - started
            bar.set_postfix_str(f"loss {logs['loss']:.3f}", refresh=False)
            bar.update()
    save_checkpoint(model, progress, run, cluster)
    return progress
