import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax, rel_entr, softmax

from itn_tf.introspection import losses


@pytest.mark.parametrize("seed", range(3))
def test_classifier_losses_agree_with_numpy(seed):
    random = np.random.default_rng(seed)
    logits = random.normal(0, 4, (6, 5)).astype("float32")
    features = random.normal(size=(6, 7)).astype("float32")
    labels = random.integers(5, size=6)
    norms = np.linalg.norm(features, axis=1) ** 2
    residuals = np.linalg.norm(softmax(logits, 1) - np.eye(5)[labels], axis=1) ** 2
    targets = 0.8 * np.eye(5)[labels] + 0.04
    one_hot, soft = np.eye(5, dtype="f")[labels], softmax(features[:, :5], 1)
    for actual, expected in [
        (
            losses.smoothed_loss(logits, tf.constant(soft), 0.2),
            rel_entr(soft, softmax(logits, 1)).sum(1),
        ),
        (losses.classification_loss(logits, one_hot), -log_softmax(logits, 1)[range(6), labels]),
        (losses.rejection_loss(logits), np.log1p(np.exp(logits))),
        (losses.l2_loss(features), norms),
        (
            losses.smoothed_loss(logits, tf.constant(one_hot), 0.2),
            rel_entr(targets, softmax(logits, 1)).sum(1),
        ),
        (losses.drift_penalty(np.stack([features, 0 * features], 1)), norms / 2),
        (losses.drift_penalty(np.log([[[1.0], [2.0]]])), [1.5 - np.log(2)]),
        (losses.sgm_loss(features, tf.constant(logits), one_hot), residuals * norms),
    ]:
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_gradient_penalty_agrees_with_numpy(seed):
    random = np.random.default_rng(seed)
    real, fake = random.normal(size=(2, 4, 3, 5, 2))
    weights, mix = random.normal(size=(3, 5, 2)), random.random(4)
    actual = losses.gradient_penalty(
        lambda x: tf.reduce_sum(weights * tf.sin(x), [1, 2, 3]),
        *map(tf.constant, (real, fake, mix)),
    )
    points = [m * r + (1 - m) * f for m, r, f in zip(mix, real, fake, strict=True)]
    expected = [(np.linalg.norm(weights * np.cos(point)) - 1) ** 2 for point in points]
    np.testing.assert_allclose(actual, expected, rtol=1e-8)


def test_gradient_penalty_has_a_finite_gradient_where_the_critic_is_flat():
    weight, images = tf.Variable(0.0), tf.ones((2, 3, 3, 1))
    with tf.GradientTape() as tape:
        penalty = losses.gradient_penalty(
            lambda x: weight * tf.reduce_sum(x, [1, 2, 3]), images, -images, tf.constant([0.2, 0.7])
        )
    np.testing.assert_allclose(penalty, 1, atol=1e-5)
    assert np.isfinite(tape.gradient(penalty, weight))
