"""The terms of ITN's objective, each for every image of a batch."""

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from itn_tf.introspection.settings import NegativeSettings

Critic = Callable[[tf.Tensor], tf.Tensor]


def classification_loss(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """−log q(y | x) (Zhao et al., eq. 7), for `[N, K]` one-hot or soft targets."""
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), 1)


def smoothed_loss(logits: tf.Tensor, targets: tf.Tensor, smoothing: float) -> tf.Tensor:
    """L_c, less its least value. One-hot targets give `smoothing` to all classes alike."""
    share = smoothing * tf.cast(tf.reduce_max(targets, 1, keepdims=True) == 1, targets.dtype)
    targets = (1 - share) * targets + share / logits.shape[1]
    return tf.reduce_sum(tf.math.xlogy(targets, targets), 1) + classification_loss(logits, targets)


def critic_loss(real: tf.Tensor, fake: tf.Tensor, settings: NegativeSettings) -> tf.Tensor:
    """f(x⁻) − f(xᵀ), the first term of L_w (eq. 8), with a small pull of all scores towards 0."""
    return fake - real + settings.score_penalty * (real**2 + fake**2)


def score_and_gradient(critic: Critic, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """f(x) and ∇f(x). The critic must score each image independently of the others."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(images)
        scores = critic(images)
    return scores, tape.gradient(scores, images)


def gradient_penalty(critic: Critic, real: tf.Tensor, fake: tf.Tensor, mix: tf.Tensor) -> tf.Tensor:
    """(‖∇f(x̂)‖₂ − 1)² at x̂ = mix·real + (1 − mix)·fake (eq. 8, second term).

    Args:
        mix: `[N]`, uniform on [0, 1].
    """
    _, gradient = score_and_gradient(critic, fake + mix[:, None, None, None] * (real - fake))
    # The root has no derivative at 0.
    return (tf.sqrt(tf.reduce_sum(gradient**2, [1, 2, 3]) + 1e-12) - 1) ** 2


def rejection_loss(logits: tf.Tensor) -> tf.Tensor:
    """−log(1 − sigmoid(logit)): ICN's loss, for the class that each pseudo-negative resembles."""
    return tf.nn.softplus(logits)


def drift_penalty(distribution: tf.Tensor) -> tf.Tensor:
    """The KL divergence of the adversary's normal distribution from the unbiased N(0, I)."""
    mean, log_std = distribution[:, 0], distribution[:, 1]
    return tf.reduce_sum((mean**2 + tf.math.expm1(2 * log_std)) / 2 - log_std, 1)


def l2_loss(features: tf.Tensor) -> tf.Tensor:
    """‖φ(x)‖² (Hariharan and Girshick)."""
    return tf.reduce_sum(features**2, 1)


def sgm_loss(features: tf.Tensor, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Σₖ(pₖ − yₖ)²·‖φ(x)‖², the squared magnitude of the head's gradient (the same authors)."""
    return tf.reduce_sum((tf.nn.softmax(logits) - targets) ** 2, 1) * l2_loss(features)


def gradients(
    tape: tf.GradientTape, objective: tf.Tensor, variables: Sequence[keras.Variable]
) -> list[tf.Tensor]:
    """The objective's gradients, with zeros for variables that it does not depend on."""
    found = zip(tape.gradient(objective, variables), variables, strict=True)
    return [tf.zeros(v.shape) if gradient is None else gradient for gradient, v in found]
