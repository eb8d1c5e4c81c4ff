import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from itn_tf.warps.families import Warp
from itn_tf.warps.sampler import sample
from itn_tf.warps.settings import WarpSettings
from itn_tf.warps.standard import shift_and_flip


@pytest.mark.parametrize("seed", range(5))
def test_sampler_agrees_with_scipy_inside_and_outside_the_image(seed):
    random = np.random.default_rng(seed)
    height, width, channels = random.integers(1, 9, 3)
    images = random.random((2, height, width, channels))
    rows, columns = random.uniform(-3, 11, (2, 2, 5, 4))
    actual = sample(tf.constant(images), tf.constant(rows), tf.constant(columns)).numpy()
    for n, c in np.ndindex(2, channels):
        points = [rows[n], columns[n]]
        expected = ndimage.map_coordinates(images[n, ..., c], points, order=1, mode="nearest")
        np.testing.assert_allclose(actual[n, ..., c], expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_gradients_agree_with_finite_differences(seed):
    random = np.random.default_rng(seed)
    inputs = [tf.constant(random.random((2, 5, 7, 2))), tf.constant(random.uniform(-1, 1, (2, 6)))]
    warp = tf.function(Warp(WarpSettings(warp="affine", max_rotation=40)))
    analytic, numeric = tf.test.compute_gradient(warp, inputs, delta=1e-6)
    assert np.abs(analytic[1]).max(0).min() > 0.01  # Every parameter of every image has an effect.
    for ours, theirs in zip(analytic, numeric, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_zero_amounts_change_nothing():
    images = tf.random.stateless_uniform((2, 6, 9, 3), (0, 0))
    np.testing.assert_allclose(Warp(WarpSettings())(images, tf.zeros((2, 27))), images, atol=1e-6)


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [(0, (4, -2)), (1, (4, 4)), (2, (4, 4)), (3, (2, 8)), (4, (2 + 8, 4)), (5, (2, 4 + 5))],
)
def test_each_range_is_in_its_stated_unit_on_an_oblong_image(parameter, expected):
    ranges = WarpSettings(warp="affine", max_rotation=90, max_shear=0.5, max_zoom=2, max_shift=0.2)
    image = np.zeros((1, 25, 41, 1), np.float32)
    image[0, 12 + 4, 20 + 2] = 1
    amounts = tf.one_hot([parameter], 6) * (-1 if parameter == 0 else 1)
    row, column = ndimage.center_of_mass(
        Warp(ranges)(tf.constant(image), amounts)[0, ..., 0].numpy()
    )
    np.testing.assert_allclose((column - 20, row - 12), expected, atol=0.25)


def test_standard_augmentation_makes_every_shift_and_mirror_and_no_other():
    image = np.zeros((400, 9, 12, 1), np.float32)
    image[:, 4, 2] = 1
    moved = shift_and_flip(tf.constant(image), 1, True, tf.constant([1, 2])).numpy()
    places = {tuple(np.argwhere(one[..., 0])[0]) for one in moved}
    assert places == {(row, column) for row in (3, 4, 5) for column in (1, 2, 3, 8, 9, 10)}


def test_compiled_warps_equal_plain_ones_in_values_and_gradients():
    warp, found = Warp(WarpSettings(mirror_share=0.5)), []
    images = tf.image.resize(tf.random.stateless_uniform((5, 4, 4, 3), (0, 0)), (120, 130)) - 0.5
    amounts = tf.random.stateless_uniform((5, len(warp.parameters)), (0, 1), -1, 1)
    for function in (warp, warp.compiled):
        with tf.GradientTape() as tape:
            tape.watch(amounts)
            warped = function(images, amounts)
        found.append((warped, tape.gradient(warped, amounts, images / images[0].numpy().size)))
    for pair in (*zip(*found, strict=True), (found[0][0], warp.for_any_batch(images, amounts))):
        np.testing.assert_allclose(*pair, atol=2e-5)
