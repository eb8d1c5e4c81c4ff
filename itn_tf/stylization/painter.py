"""The style network as a Keras model that `run_training` can train."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from itn_tf.data.pixels import centred
from itn_tf.runs import replicas
from itn_tf.runs.optimizer import FusedAdam, warm_cosine
from itn_tf.stylization.network import stages, stylise
from itn_tf.stylization.normalization import ConditionalNorm
from itn_tf.stylization.perceptual import Grams, Perception
from itn_tf.stylization.settings import Recipe


class Painter(keras.Model):
    """Learns from batches of uint8 photographs, each with the number of a style.

    Args:
        norms: a layer for each stage: a `ConditionalNorm`, or one that knows a single style.
        grams: of each style's painting.
        kernels: to keep fixed; without them, new ones are learned.
    """

    def __init__(
        self,
        recipe: Recipe,
        norms: Sequence[keras.Layer],
        perception: Perception,
        grams: Grams,
        kernels: Sequence[Any] = (),
    ) -> None:
        super().__init__()
        self.recipe, self.norms, self.perception, self.grams = (
            recipe,
            list(norms),
            perception,
            grams,
        )
        self.kernels = [
            self.add_weight(
                stage.kernel_shape, "he_uniform", trainable=not kernels, name=f"kernel{i}"
            )
            for i, stage in enumerate(stages(recipe.width))
        ]
        for own, given in zip(self.kernels, kernels, strict=False):
            own.assign(given)
        self.means = {name: keras.metrics.Mean(name=name) for name in ("loss", "content", "style")}
        self.built = True

    def prepare(self, rate: float, steps: int) -> None:
        """Compiles the model, and builds its optimiser."""
        optimizer = FusedAdam(warm_cosine(rate, steps), beta_2=0.99)
        self.compile(optimizer, jit_compile=False)
        self.optimizer.build(self.trainable_variables)

    def errors(self, photographs: tf.Tensor, styles: tf.Tensor) -> dict[str, tf.Tensor]:
        """`Perception.loss` of the pastiches."""
        images, mixtures = centred(photographs), tf.one_hot(styles, self.grams[0].shape[0])

        def normalise(number: int, x: tf.Tensor) -> tf.Tensor:
            norm = self.norms[number]
            return norm(x, mixtures) if isinstance(norm, ConditionalNorm) else norm(x)

        pastiches = stylise(images, [kernel.value for kernel in self.kernels], normalise)
        grams = [tf.gather(block, styles) for block in self.grams]
        return self.perception.loss(pastiches, images, grams, self.recipe.style_weight)

    def train_step(self, data: tuple[tf.Tensor, tf.Tensor]) -> dict[str, tf.Tensor]:
        present = tf.ones(tf.shape(data[1]))
        photographs, styles, weights = replicas.never_empty([*data, present])
        count = replicas.total(tf.reduce_sum(weights))
        with tf.GradientTape() as tape:
            errors = self.errors(photographs, styles)
            objective = tf.reduce_sum(weights * errors["loss"]) / count
        self.optimizer.apply(tape.gradient(objective, self.trainable_variables))
        for name, values in errors.items():
            self.means[name].update_state(values, weights)
        return {name: mean.result() for name, mean in self.means.items()}
