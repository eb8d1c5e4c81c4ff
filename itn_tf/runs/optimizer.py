"""The optimisers of training runs."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf


def warm_cosine(peak: float, steps: int) -> keras.optimizers.schedules.LearningRateSchedule:
    """A learning rate that rises for a twentieth of the steps, and then decays to 0."""
    warm_up = steps // 20
    return keras.optimizers.schedules.CosineDecay(
        0.0 if warm_up else peak, steps - warm_up, warmup_target=peak, warmup_steps=warm_up
    )


class FusedAdam(keras.Optimizer):
    """AdamW in one operation for each weight, where Keras's takes about twenty.

    Args:
        kernel_decay: decoupled weight decay, for all but vectors such as γ, β and biases.
    """

    def __init__(
        self, rate: Any, beta_1: float = 0.9, beta_2: float = 0.999, kernel_decay: float = 0.0
    ) -> None:
        super().__init__(rate)
        self.betas, self.kernel_decay = (beta_1, beta_2), kernel_decay

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self.moments = self.add_optimizer_variables(variables, ["momentum", "velocity"])
        self.places = {id(variable.value): place for place, variable in enumerate(variables)}

    def moments_of(self, variable: Any) -> list[keras.Variable]:
        # Under a strategy, `variable` is one replica's copy.
        place = self.places[id(tf.distribute.get_strategy().extended.value_container(variable))]
        return [own[place] for own in self.moments]

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        momentum, velocity = self.moments_of(variable)
        step = tf.cast(self.iterations + 1, tf.float32)
        if self.kernel_decay and len(variable.shape) > 1:
            variable.assign_sub(self.kernel_decay * learning_rate * variable)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=momentum.handle,
            v=velocity.handle,
            beta1_power=self.betas[0] ** step,
            beta2_power=self.betas[1] ** step,
            lr=learning_rate,
            beta1=self.betas[0],
            beta2=self.betas[1],
            epsilon=1e-7,
            grad=gradient,
        )


class Muon(FusedAdam):
    """Orthogonalised momentum (Jordan et al., 2024) for inner convolutions, and Adam otherwise."""

    _SIZE, _DECAY = 0.15, 0.02  # Of a step's elements and of the kernel, for a rate of 1.

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        if len(variable.shape) < 4 or min(variable.shape[2:]) <= 3:
            return super().update_step(gradient, variable, learning_rate)
        momentum = self.moments_of(variable)[0]
        average = self.betas[0] * momentum + gradient
        momentum.assign(average)
        matrix = tf.reshape(gradient + self.betas[0] * average, [-1, variable.shape[3]])
        step = tf.reshape(orthogonalised(matrix), variable.shape) * matrix.shape[0] ** 0.5
        variable.assign_sub(learning_rate * (self._SIZE * step + self._DECAY * variable))


def orthogonalised(matrix: tf.Tensor) -> tf.Tensor:
    """A tall matrix with its singular values moved near 1, by Newton-Schulz iterations."""
    matrix /= tf.norm(matrix) + 1e-12
    for _ in range(5):
        square = tf.matmul(matrix, matrix, transpose_a=True)
        matrix = 3.4445 * matrix + matrix @ (2.0315 * square @ square - 4.775 * square)
    return matrix
