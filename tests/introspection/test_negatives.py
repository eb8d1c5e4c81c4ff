import numpy as np
import pytest
import tensorflow as tf

from itn_tf.introspection.langevin import gaussian_starts, langevin, stop_scores
from itn_tf.introspection.pool import Pool
from itn_tf.introspection.settings import NegativeSettings

SEED = tf.constant([0, 1])


def brightness(images):
    """A critic with a gradient of norm 1 on 4×4 images."""
    return tf.reduce_sum(images, [1, 2, 3]) / 4


def climb(targets, **settings):
    settings = NegativeSettings(langevin_steps=100, langevin_step_size=0.01, **settings)
    run = tf.function(lambda x: langevin(brightness, x, tf.constant(targets), settings, SEED))
    images, arrived = run(tf.zeros((len(targets), 4, 4, 1)))
    return brightness(images).numpy(), list(arrived.numpy())


def test_each_chain_stops_on_its_own_at_its_target_or_at_the_cap():
    scores, arrived = climb([-1.0, 0.5, 1.0, 9.0], langevin_noise=0)
    assert arrived == [True, True, True, False]
    np.testing.assert_allclose(scores, [0, 0.5, 1, 0.04 * 50.5], atol=0.005)


@pytest.mark.parametrize("scale", [0.1, 1.0])
def test_the_papers_thresholds_span_the_way_from_noise_at_any_scale_of_the_critic(scale):
    stops = [float(stop_scores(tf.constant(scale), 0.0, t)) for t in (1e-3, 5e-2, 1e-1)]
    np.testing.assert_allclose(climb(stops, langevin_noise=0)[0] / scale, [1, 0.55, 0.1], atol=0.05)


def test_chains_get_noise_of_their_own():
    scores, _ = climb([9.0] * 200, langevin_noise=0.01)
    np.testing.assert_allclose(scores.std(), 0.01 * np.sqrt(50.5), rtol=0.2)


def test_starts_have_the_mean_and_covariance_of_the_data():
    random = np.random.default_rng(0)
    data = (0.1 + random.normal(size=(50, 4)) @ random.normal(0, 0.08, (4, 4))).astype("float32")
    starts = gaussian_starts(data.reshape(50, 2, 2, 1), 20000, SEED).numpy().reshape(-1, 4)
    np.testing.assert_allclose(starts.mean(0), data.mean(0), atol=0.005)
    np.testing.assert_allclose(np.cov(starts.T), np.cov(data.T, bias=True), atol=0.001)


def pool_of(**settings):
    pool = Pool(NegativeSettings(**settings))
    pool.build((None, 1, 1, 1))
    return pool


def test_the_pool_keeps_the_newest_and_hands_out_the_oldest():
    pool = pool_of(pool_size=5, chains=2, restart_share=0)
    for first in (1.0, 3.0, 5.0, 7.0):
        pool.record(
            tf.reshape([first, first + 1], (2, 1, 1, 1)), tf.constant(0.0), tf.constant(True)
        )
        pool.record(tf.zeros((2, 1, 1, 1)), tf.constant(0.0), tf.constant(False))
    assert sorted(pool.samples().numpy().ravel()) == [4, 5, 6, 7, 8]
    assert list(pool.starts(tf.zeros((2, 1, 1, 1)), SEED).numpy().ravel()) == [4, 5]
    drawn = [pool.draw(tf.constant([0, i]))[0] for i in range(20)]
    assert set(np.ravel(drawn)) == {4, 5, 6, 7, 8}


def test_targets_follow_the_normal_fitted_to_the_recorded_scores():
    pool, scores = pool_of(chains=5000, pool_size=1), [3.0, 4.0, 8.0, 5.0]
    for score in scores[:-1]:
        pool.record(tf.zeros((5000, 1, 1, 1)), tf.constant(score), tf.constant(True))
    targets = pool.targets(tf.constant(scores[-1]), SEED).numpy()
    np.testing.assert_allclose([targets.mean(), targets.std()], [5, np.std(scores)], atol=0.1)
