"""The optimiser of every training run."""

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

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        # Under a strategy, `variable` is one replica's copy.
        place = self.places[id(tf.distribute.get_strategy().extended.value_container(variable))]
        step = tf.cast(self.iterations + 1, tf.float32)
        if self.kernel_decay and len(variable.shape) > 1:
            variable.assign_sub(self.kernel_decay * learning_rate * variable)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self.moments[0][place].handle,
            v=self.moments[1][place].handle,
            beta1_power=self.betas[0] ** step,
            beta2_power=self.betas[1] ** step,
            lr=learning_rate,
            beta1=self.betas[0],
            beta2=self.betas[1],
            epsilon=1e-7,
            grad=gradient,
        )
