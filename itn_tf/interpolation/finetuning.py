"""Fine-tuning by gradient descent: of a head, and with it of γ and β, their mixtures, or all."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.normalization import leaves, norms_of
from itn_tf.data.batches import batch_rows
from itn_tf.data.pixels import centred
from itn_tf.heads.linear import Linear
from itn_tf.interpolation.layers import PCBN, ComBN, InterpolatedNorm, interpolate_network

BATCH = 32
_LAYERS = {"combn": ComBN, "pcbn": PCBN}


class Task(NamedTuple):
    """Labelled images, and where the descent starts."""

    images: np.ndarray
    labels: np.ndarray
    head: np.ndarray | None = None  # [D + 1, K], the kernel above the bias; or zeros
    components: np.ndarray = np.zeros(0)  # [J, 2, C], to interpolate


class Tuned(NamedTuple):
    head: Linear
    affine: np.ndarray | None = None  # [2, C]; None keeps the template's.
    kernels: Sequence[np.ndarray] = ()


def adam(loss: Callable[..., tf.Tensor], start: tf.Tensor, rates: Any, steps: Any) -> tf.Tensor:
    """Minimises `loss(vector, step)` under a cosine decay.

    Keras's optimisers own variables; this keeps none, so a new task needs no reset and no retrace.
    """

    def advance(step: tf.Tensor, x: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> Any:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(x)
            objective = loss(x, step)
        gradient, time = tape.gradient(objective, x), tf.cast(step, tf.float32)
        decay = (1 + tf.cos(math.pi * time / tf.cast(steps, tf.float32))) / 2
        size = decay * tf.sqrt(1 - 0.99 ** (time + 1)) / (1 - 0.8 ** (time + 1))
        first, second = 0.8 * first + 0.2 * gradient, 0.99 * second + 0.01 * gradient**2
        return step + 1, x - size * rates * first / (tf.sqrt(second) + 1e-8), first, second

    return tf.while_loop(lambda step, *_: step < steps, advance, (0, start, *[0 * start] * 2))[1]


class FineTuner:
    """Fine-tunes one template on any number of tasks, from any thread, with few graphs."""

    def __init__(self, template: Backbone) -> None:
        self.template, self.affine, self._lock = template, template.affine(), threading.Lock()
        self._prepared = cache(self._prepare)

    def __call__(self, task: Task, scope: str, rate: float, steps: int, seed: int = 0) -> Tuned:
        """Descends from the template.

        Args:
            scope: what moves beside the head: `last`, nothing; `bn`, γ and β; `full`, those and
                the kernels; `combn` or `pcbn`, each layer's mixture of the task's components.
            rate: Adam's rate for that; with `last`, for the head.
        """
        count = len(task.labels)
        with self._lock:  # One graph serves all numbers of components up to a power of two.
            mixed, descend = self._prepared(scope, 1 << (len(task.components) - 1).bit_length())
        ends = np.cumsum([layer.origin.shape[1] for layer in mixed], dtype=int)
        tables, starts = (np.split(x, ends, -1) for x in (task.components, self.affine))
        spaces = []
        for layer, table, start in zip(mixed, tables, starts, strict=False):
            for variable, value in zip(layer.weights, layer.space_rule(table, start), strict=False):
                spaces.append(np.zeros(variable.shape, np.float32))  # Unused directions stay null.
                spaces[-1][: len(value)] = value
        rows = np.stack([batch_rows(count, min(count, BATCH), seed, step) for step in range(steps)])
        zeros = np.zeros((self.template.output_shape[1] + 1, task.labels.max() + 1))
        head = np.float32(zeros if task.head is None else task.head)
        # Beside a moving body, a head with few pictures does best staying near its start.
        rates = np.array(
            [rate, rate if scope == "last" else np.clip(0.003 * count, 0.03, 0.3)], "f"
        )
        found = descend(task.images, np.int64(task.labels), head, rows, rates, spaces)
        weights, affine, kernels = tf.nest.map_structure(np.asarray, found)
        return Tuned(Linear(weights), None if scope == "last" else affine, kernels)

    def _prepare(self, scope: str, components: int) -> tuple[list[InterpolatedNorm], Any]:
        """The layers whose spaces each task fills in, and the whole descent as one graph."""
        network, kernels = self.template, self.template.kernels() if scope == "full" else []
        if scope in _LAYERS:  # Random components span as many directions as any do.
            table = np.random.default_rng(0).normal(size=(components, *self.affine.shape))
            network = interpolate_network(network, table, _LAYERS[scope])
        mixed = [layer for layer in leaves(network) if isinstance(layer, InterpolatedNorm)]
        norms, given = norms_of(network), [v for layer in mixed for v in layer.weights[:3]]
        moving = [v for x in norms for v in (x.gamma, x.beta)] + [x.mixture for x in mixed]
        moving = [] if scope == "last" else moving + kernels
        sizes = [math.prod(variable.shape) for variable in moving]

        def descend(images: Any, labels: Any, head: Any, rows: Any, rates: Any, spaces: Any) -> Any:
            def under(vector: tf.Tensor, compute: Callable[[], Any]) -> Any:
                parts = tf.split(vector, [*sizes, -1])
                moved = [(v, tf.reshape(p, v.shape)) for v, p in zip(moving, parts, strict=False)]
                with keras.StatelessScope([*zip(given, spaces, strict=True), *moved]):
                    return compute(), tf.reshape(parts[-1], [head.shape[0], -1])

            def run(images: tf.Tensor) -> tf.Tensor:
                return network(centred(images), training=False)

            with keras.StatelessScope([*zip(given, spaces, strict=True)]):
                sample = run(tf.gather(images, rows[0]) if moving else images)
                body = [tf.reshape(variable.value, [-1]) for variable in moving]
            # The head learns on centred features of unit length, so one rate suits every template.
            centre = tf.reduce_mean(sample, 0, keepdims=True)
            length = tf.sqrt(tf.reduce_mean(tf.reduce_sum((sample - centre) ** 2, 1)) + 1e-6)
            own = head[:-1] * length, head[-1:] + centre @ head[:-1]
            # Each class weighs the same, however many images it has.
            targets = tf.one_hot(labels, tf.shape(head)[1])
            counts = tf.reduce_sum(targets, 0)
            targets *= tf.reduce_max(counts) / tf.maximum(counts, 1)

            def loss(vector: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
                batch = tf.gather(images if moving else sample, rows[step])
                features, weights = under(vector, lambda: run(batch) if moving else batch)
                logits = Linear(weights).logits((features - centre) / length)
                return -tf.reduce_sum(tf.gather(targets, rows[step]) * tf.nn.log_softmax(logits))

            def results() -> tuple[tf.Tensor, list[tf.Tensor]]:
                affines = [x.affine() for x in mixed] + [
                    tf.stack([x.gamma.value, x.beta.value]) for x in norms
                ]
                return tf.concat(affines, 1), [kernel.value for kernel in kernels]

            start = tf.concat([*body, *(tf.reshape(part, [-1]) for part in own)], 0)
            each = tf.repeat([rates[0], rates[1], rates[1] / 10], [sum(sizes), *map(tf.size, own)])
            found, weights = under(adam(loss, start, each, tf.shape(rows)[0]), results)
            kernel = weights[:-1] / length
            return tf.concat([kernel, weights[-1:] - centre @ kernel], 0), *found

        spec, size = tf.TensorSpec, self.template.output_shape[1] + 1
        specs = [
            spec(self.template.input_shape, "uint8"),
            spec([None], "int64"),
            spec([size, None]),
        ]
        specs += [spec([None, None], "int64"), spec([2]), [spec(v.shape) for v in given]]
        graph = tf.function(descend, specs, autograph=False)
        graph.get_concrete_function()
        return mixed, graph
