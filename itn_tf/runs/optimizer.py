"""The optimiser of every training run."""

from typing import Any

import keras
import tensorflow as tf


def warm_cosine(peak: float, steps: int) -> keras.optimizers.schedules.LearningRateSchedule:
    """A learning rate that rises for a twentieth of the steps, and then decays to 0."""
    warm_up = steps // 20
    return keras.optimizers.schedules.CosineDecay(
        0.0 if warm_up else peak, steps - warm_up, warmup_target=peak, warmup_steps=warm_up
    )


class FusedAdam(keras.optimizers.Adam):
    """AdamW in one operation for each weight, where Keras's takes about twenty.

    Args:
        kernel_decay: decoupled weight decay, for all but vectors such as γ, β and biases.
    """

    def __init__(self, *args: Any, kernel_decay: float = 0.0, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.kernel_decay = kernel_decay

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        if self.kernel_decay and len(variable.shape) > 1:
            variable.assign_sub(self.kernel_decay * learning_rate * variable)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].handle,
            v=self._velocities[index].handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )
