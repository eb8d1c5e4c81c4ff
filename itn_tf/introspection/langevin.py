"""Langevin dynamics that climb the critic's score."""

import math

import tensorflow as tf

from itn_tf.introspection.losses import Critic, score_and_gradient
from itn_tf.introspection.settings import NegativeSettings


def gaussian_starts(images: tf.Tensor, count: int, seed: tf.Tensor) -> tf.Tensor:
    """Draws from p₀⁻: the Gaussian with the mean and full covariance of `images`, clipped."""
    size = tf.shape(images)[0]
    mean = tf.reduce_mean(images, 0)
    mixture = tf.random.stateless_normal([count, size], seed) / tf.sqrt(tf.cast(size, tf.float32))
    return tf.clip_by_value(mean + tf.tensordot(mixture, images - mean, 1), -1, 1)


def stop_scores(targets: tf.Tensor, noise_score: tf.Tensor, threshold: float) -> tf.Tensor:
    """The targets less T_u, in units of the way to them from the score of noise.

    A critic's scale is arbitrary. In these units, the paper's 0.001 to 0.1 span most of that way.
    """
    return targets - 9 * threshold * tf.maximum(0.0, targets - noise_score)


def langevin(
    critic: Critic,
    starts: tf.Tensor,
    targets: tf.Tensor,
    settings: NegativeSettings,
    seed: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Repeats x ← x + λ/2·∇f(x) + η (eq. 11) on each image until f(x) reaches its target.

    λ falls linearly over the steps. The gradient penalty holds ‖∇f‖ near 1, so λ grows with the
    root of the number of pixels, and a pixel moves equally far at any image size.

    Args:
        starts: `[N, H, W, C]` in [-1, 1].
        targets: `[N]` scores.

    Returns:
        The images, and `[N]` whether each stopped at its target rather than at the step cap.
    """
    cap = settings.langevin_steps
    first_step = settings.langevin_step_size * math.sqrt(starts.shape[1:].num_elements())

    def advance(step: tf.Tensor, images: tf.Tensor, arrived: tf.Tensor) -> tuple[tf.Tensor, ...]:
        scores, gradient = score_and_gradient(critic, images)
        arrived |= scores >= targets
        share = 1 - tf.cast(step, tf.float32) / cap
        noise = tf.random.stateless_normal(tf.shape(images), tf.random.fold_in(seed, step))
        # The last step goes only a little past the target, or the target would hardly matter.
        enough = (targets - scores) / (tf.reduce_sum(gradient**2, [1, 2, 3]) + 1e-12)
        size = tf.minimum(share * first_step, enough + first_step / 10)[:, None, None, None]
        move = size * gradient + tf.sqrt(share) * settings.langevin_noise * noise
        moved = tf.clip_by_value(images + move, -1, 1)
        images = tf.ensure_shape(tf.compat.v1.where(arrived, images, moved), starts.shape)
        return step + 1, images, tf.ensure_shape(arrived, targets.shape)

    # Inlined into a branch that is not taken, and rewritten for bfloat16, this loop makes
    # TensorFlow return empty tensors for the whole step.
    @tf.function(autograph=False, experimental_attributes={"_noinline": True})
    def chains(starts: tf.Tensor) -> list[tf.Tensor]:
        return tf.while_loop(
            lambda step, _, arrived: (step < cap) & ~tf.reduce_all(arrived),
            advance,
            (tf.constant(0), starts, tf.zeros_like(targets, tf.bool)),
        )[1:]

    images, arrived = chains(starts)
    return tf.stop_gradient(images), arrived
