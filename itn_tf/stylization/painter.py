"""The style network as a Keras model that `run_training` can train."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from itn_tf.data.batches import batch_rows
from itn_tf.data.pixels import centred
from itn_tf.data.stored import Images
from itn_tf.runs import replicas
from itn_tf.runs.checkpoint import Progress
from itn_tf.runs.cluster import Cluster
from itn_tf.runs.loop import run_training
from itn_tf.runs.optimizer import Muon, warm_cosine
from itn_tf.stylization.network import conditional_norm, grained, stages, stylise
from itn_tf.stylization.perceptual import Grams, Perception
from itn_tf.stylization.pictures import random_crops
from itn_tf.stylization.settings import Descent, Recipe


class Painter(keras.Model):
    """Learns from batches of uint8 photographs, each with the number of a style.

    Args:
        norms: for each stage, the `[J, 2, C]` table to start from, or a layer of one style.
        grams: of each style's painting.
        kernels: to keep fixed; without them, new ones are learned.
    """

    def __init__(
        self,
        recipe: Recipe,
        norms: Sequence[Any],
        perception: Perception,
        grams: Grams,
        kernels: Sequence[Any] = (),
    ) -> None:
        super().__init__()
        self.recipe, self.perception, self.grams = recipe, perception, grams
        self.kernels = [
            self.add_weight(
                stage.kernel_shape, "he_uniform", trainable=not kernels, name=f"kernel{i}"
            )
            for i, stage in enumerate(stages(recipe.width))
        ]
        for own, given in zip(self.kernels, kernels, strict=False):
            own.assign(given)
        self.norms = [keras.Variable(x) if isinstance(x, np.ndarray) else x for x in norms]
        self.means = {name: keras.metrics.Mean(name=name) for name in ("loss", "content", "style")}
        self.built = True

    def learn(
        self, scenes: Images, settings: Descent, rate: float, folder: Path, cluster: Cluster
    ) -> Progress:
        """Trains on crops of the scenes, from the folder's checkpoint if it has one."""
        with cluster.strategy.scope():
            self.compile(Muon(warm_cosine(rate, settings.steps), 0.9, 0.99), jit_compile=False)
            self.optimizer.build(self.trainable_variables)

        def batch_at(step: int) -> tuple[np.ndarray, ...]:
            size, seed = settings.batch_size, settings.seed
            styles = batch_rows(len(self.grams[0]), size, seed + 1, step)
            crops = random_crops(scenes, self.recipe.crop, size, seed, step)
            return crops, grained(crops, self.recipe.grain, (seed, step)).numpy(), styles

        return run_training(self, batch_at, settings.steps, folder, cluster, settings.bfloat16)

    def errors(
        self, photographs: tf.Tensor, inputs: tf.Tensor, styles: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """`Perception.loss` of the pastiches of `inputs`, which are the photographs `grained`."""
        images, mixtures = centred(photographs), tf.one_hot(styles, self.grams[0].shape[0])

        def normalise(number: int, x: tf.Tensor) -> tf.Tensor:
            norm = self.norms[number]
            return norm(x) if callable(norm) else conditional_norm(x, norm.value, mixtures)

        pastiches = stylise(centred(inputs), [kernel.value for kernel in self.kernels], normalise)
        grams = [tf.gather(block, styles) for block in self.grams]
        content = self.perception.content(images)
        return self.perception.loss(pastiches, images, content, grams, self.recipe.style_weight)

    def train_step(self, data: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
        present = tf.ones(tf.shape(data[-1]))
        *batch, weights = replicas.never_empty([*data, present])
        count = replicas.total(tf.reduce_sum(weights))
        with tf.GradientTape() as tape:
            errors = self.errors(*batch)
            objective = tf.reduce_sum(weights * errors["loss"]) / count
        self.optimizer.apply(tape.gradient(objective, self.trainable_variables))
        for name, mean in self.means.items():
            mean.update_state(errors[name], weights)
        return {name: mean.result() for name, mean in self.means.items()}
