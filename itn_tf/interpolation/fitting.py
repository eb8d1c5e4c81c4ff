"""Fine-tuning by gradient descent: of a head, and with it of BN parameters or the whole network.

Small tasks run side by side as the groups of one batch, and a whole descent is one graph call.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import tensorflow as tf

from itn_tf.data.batches import batch_rows
from itn_tf.interpolation.network import Network
from itn_tf.interpolation.spaces import Space

Scope = Literal["head", "space", "bn", "all"]

BATCH = 32


class Task(NamedTuple):
    """Labelled images, and where the descent starts."""

    images: np.ndarray
    labels: np.ndarray
    head: np.ndarray  # [D + 1, K]: the kernel above the bias
    spaces: Sequence[Space] = ()  # For the scope "space": one for each BN layer.


class Tuned(NamedTuple):
    """A fine-tuned network."""

    affine: np.ndarray  # [2, C]
    head: np.ndarray  # [D + 1, K]
    kernels: Sequence[np.ndarray] = ()


def adam(
    loss: Callable[[Any, tf.Tensor], tf.Tensor], start: Any, rates: Any, steps: tf.Tensor
) -> Any:
    """Minimises `loss(parameters, step)` under a cosine decay. `rates` is nested as `start` is.

    Keras's optimisers own variables; this keeps none, so a new task needs no reset and no retrace.
    """

    def advance(step: tf.Tensor, values: Any, first: Any, second: Any) -> tuple[Any, ...]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(values)
            objective = loss(values, step)
        gradients = tape.gradient(objective, values)
        time = tf.cast(step, tf.float32)
        decay = (1 + tf.cos(math.pi * time / tf.cast(steps, tf.float32))) / 2
        size = decay * tf.sqrt(1 - 0.99 ** (time + 1)) / (1 - 0.8 ** (time + 1))
        each = tf.nest.map_structure
        first = each(lambda m, g: 0.8 * m + 0.2 * g, first, gradients)
        second = each(lambda v, g: 0.99 * v + 0.01 * g * g, second, gradients)
        values = each(
            lambda x, rate, m, v: x - size * rate * m / (tf.sqrt(v) + 1e-8),
            values,
            rates,
            first,
            second,
        )
        return step + 1, values, first, second

    zeros = tf.nest.map_structure(tf.zeros_like, start)
    return tf.while_loop(lambda step, *_: step < steps, advance, (0, start, zeros, zeros))[1]


class FineTuner:
    """Fine-tunes one network on any number of tasks, without a new graph for each size of task."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._layer_of_channel = np.repeat(np.arange(len(network.widths)), network.widths)
        self._descend = tf.function(self._descent, autograph=False)

    def __call__(
        self, tasks: Sequence[Task], scope: Scope, rate: float, steps: int, seed: int = 0
    ) -> list[Tuned]:
        """The result for each task. Tasks must agree in their numbers of images and classes.

        Args:
            scope: what moves beside the head: nothing, the weights in the task's `spaces`,
                all γ and β, or those and the convolutions.
            rate: Adam's rate for that; with the scope "head", for the head.
        """
        count = len(tasks[0].labels)
        size = min(count, BATCH)
        rows = np.stack([batch_rows(count, size, seed, step) for step in range(steps)])
        group = 1 if scope == "all" else min(len(tasks), BATCH // size)
        # Beside a moving body, a head with few pictures does best staying near its start.
        head_rate = rate if scope == "head" else np.clip(0.003 * count, 0.03, 0.3)
        results: list[Tuned] = []
        for first in range(0, len(tasks), group):
            # The last group repeats a task rather than trace another graph.
            members = [tasks[min(i, len(tasks) - 1)] for i in range(first, first + group)]
            images, labels, heads = (np.stack([task[i] for task in members]) for i in range(3))
            spaces = (
                self._side_by_side([task.spaces for task in members]) if scope == "space" else None
            )
            inputs = images, labels, heads, spaces, rows, np.array([rate, head_rate], "f")
            outputs = self._run(scope, inputs)
            affines, heads, kernels = tf.nest.map_structure(np.asarray, outputs)
            for i in range(group):
                results.append(Tuned(affines[i], heads[i], kernels))
        return results[: len(tasks)]

    def _run(self, scope: Scope, inputs: tuple[Any, ...]) -> Any:
        """`_descent`, in a graph that takes any number of images and steps."""
        tensors = tf.nest.map_structure(lambda x: x if x is None else tf.constant(x), inputs)
        images, labels, heads, spaces, rows, rates = tensors
        images, labels = (tf.TensorSpec([len(x), None, *x.shape[2:]], x.dtype) for x in tensors[:2])
        specs = images, labels, heads, spaces, tf.TensorSpec([None, None], rows.dtype), rates
        return self._descend.get_concrete_function(scope, *specs)(scope, *tensors)

    def _side_by_side(self, tasks: Sequence[Sequence[Space]]) -> Space:
        """All layers of all tasks as one space, padded with null directions."""
        most = max(1, *(len(space.start) for spaces in tasks for space in spaces))
        directions = np.zeros((len(tasks), most, *self.network.affine.shape), np.float32)
        start = np.zeros((len(tasks), most, len(self.network.widths)), np.float32)
        for task, spaces in enumerate(tasks):
            parts = self.network.by_layer(directions[task])
            for layer, (space, part) in enumerate(zip(spaces, parts, strict=True)):
                part[: len(space.start)] = space.directions
                start[task, : len(space.start), layer] = space.start
        origin = np.stack([np.concatenate([s.origin for s in spaces], 1) for spaces in tasks])
        return Space(origin, directions, start)

    def _descent(
        self,
        scope: Scope,
        images: tf.Tensor,
        labels: tf.Tensor,
        heads: tf.Tensor,
        space: Space | None,
        rows: tf.Tensor,
        rates: tf.Tensor,
    ) -> tuple[Any, ...]:
        network, (tasks, _, *shape) = self.network, images.shape
        template = tf.tile(network.affine[None], [tasks, 1, 1])
        body = (
            {"weights": space.start} if space else {} if scope == "head" else {"affines": template}
        )
        kernels = [tf.convert_to_tensor(conv.kernel) for conv in network.convolutions]
        kernels = kernels if scope == "all" else []

        def affines(body: dict[str, tf.Tensor]) -> tf.Tensor:
            if not space:
                return body.get("affines", template)
            weights = tf.gather(body["weights"], self._layer_of_channel, axis=2)
            return space.origin + tf.reduce_sum(weights[:, :, None] * space.directions, 1)

        def features(images: tf.Tensor, body: Any, kernels: Any) -> tf.Tensor:
            flat = network(tf.reshape(images, [-1, *shape]), affines(body), kernels)[0]
            return tf.reshape(flat, [tasks, -1, network.feature_size])

        # The head learns on centred features of unit length, so one rate suits every template.
        sample = features(
            images if scope == "head" else tf.gather(images, rows[0], axis=1), body, kernels
        )
        centre = tf.reduce_mean(sample, 1, keepdims=True)
        length = tf.sqrt(tf.reduce_mean(tf.reduce_sum((sample - centre) ** 2, 2), 1) + 1e-6)
        length = length[:, None, None]
        head = heads[:, :-1] * length, heads[:, -1:] + centre @ heads[:, :-1]
        # Each class weighs the same, however many images it has.
        targets = tf.one_hot(labels, heads.shape[2])
        sizes = tf.reduce_sum(targets, 1, keepdims=True)
        targets *= tf.reduce_max(sizes, 2, keepdims=True) / tf.maximum(sizes, 1)

        def loss(values: Any, step: tf.Tensor) -> tf.Tensor:
            (kernel, bias), body, kernels = values
            if scope == "head":
                batch = tf.gather(sample, rows[step], axis=1)
            else:
                batch = features(tf.gather(images, rows[step], axis=1), body, kernels)
            log_probabilities = tf.nn.log_softmax((batch - centre) / length @ kernel + bias)
            return -tf.reduce_sum(tf.gather(targets, rows[step], axis=1) * log_probabilities)

        rate, head_rate = tf.unstack(rates)
        each = (head_rate, head_rate / 10), dict.fromkeys(body, rate), [rate] * len(kernels)
        (kernel, bias), body, kernels = adam(loss, (head, body, kernels), each, tf.shape(rows)[0])
        heads = tf.concat([kernel / length, bias - centre @ kernel / length], 1)
        return affines(body), heads, kernels
