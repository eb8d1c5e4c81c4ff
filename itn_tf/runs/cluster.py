"""The workers of one job. A lone process is a cluster of one, and talks to no one."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from itn_tf.errors import UserError
from itn_tf.files import read_arrays, write_arrays

_LOST = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


@cache  # Two mirrored strategies in one process would reuse each other's collective keys.
def make_strategy(name: str) -> tf.distribute.Strategy:
    """The strategy that `--strategy` names. Workers must make it before any other operation."""
    if name == "single":
        return tf.distribute.get_strategy()
    if os.environ.get("TF_CONFIG"):
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"TF_CONFIG does not name a cluster and a task: {error}") from None
    if name == "multi_worker":
        raise UserError("--strategy=multi_worker needs TF_CONFIG, with a cluster and this task.")
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy(devices)


class Cluster:
    """All workers must make the same calls, in the same order. Worker 0 is the chief."""

    def __init__(self, strategy: str) -> None:
        self.strategy, self.index, self.size = make_strategy(strategy), 0, 1
        if isinstance(self.strategy, tf.distribute.MultiWorkerMirroredStrategy):
            resolver = self.strategy.cluster_resolver
            jobs = resolver.cluster_spec().as_dict()
            chiefs = len(jobs.get("chief", ()))
            self.size = max(1, chiefs + len(jobs.get("worker", ())))
            self.index = (resolver.task_id or 0) + chiefs * (resolver.task_type == "worker")
        self.is_chief = self.index == 0

    def gather(self, message: bytes) -> list[bytes]:
        """Every worker's message, in their order."""
        if self.size == 1:
            return [message]
        words = np.frombuffer(message + bytes(-len(message) % 8), np.int64)
        own = tf.constant(np.concatenate([[len(message)], words]))
        values = self.strategy.experimental_distribute_values_from_function(lambda _: own)
        joined, messages = self.strategy.gather(values, axis=0).numpy(), []
        while len(joined):
            end = 1 + -(-joined[0] // 8)
            messages.append(joined[1:end].tobytes()[: joined[0]])
            joined = joined[end:]
        return messages[:: len(messages) // self.size]  # Each of a worker's devices sent it.

    def gather_arrays(self, arrays: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
        write_arrays(file := io.BytesIO(), arrays)
        return [read_arrays(io.BytesIO(message)) for message in self.gather(file.getvalue())]

    def chiefs(self, value: Any) -> Any:
        """The chief's `value`, which must suit JSON."""
        return json.loads(self.gather(json.dumps(value).encode())[0]) if self.size > 1 else value

    @contextmanager
    def together(self, work: Any) -> Iterator[None]:
        """All must describe the same `work` to enter, and all leave at once."""
        try:
            if len(set(self.gather(json.dumps(work).encode()))) > 1:
                raise UserError("The workers differ in flags or images. Give all the same.")
            yield
            self.gather(b"")
        except _LOST as error:
            raise ConnectionError(
                "Another worker has stopped. Start all of them again to resume."
            ) from error
