import numpy as np
import pytest
import tensorflow as tf

from itn_tf.stylization.network import stages
from itn_tf.stylization.winograd import FixedConvolution


@pytest.mark.parametrize("stage", dict.fromkeys(stages(2)), ids=str)
def test_a_stage_equals_enlarging_reflecting_and_convolving(stage):
    random, margin = np.random.default_rng(0), [stage.size // 2] * 2
    for height, width in random.integers(stage.size // 2 + 1, 14, (6, 2)):
        x = tf.constant(random.normal(size=(2, height, width, stage.inputs)), tf.float32)
        kernel = tf.constant(random.normal(size=stage.kernel_shape), tf.float32)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch([x, kernel])
            large = tf.repeat(tf.repeat(x, stage.enlargement, 1), stage.enlargement, 2)
            padded = tf.pad(large, [[0, 0], margin, margin, [0, 0]], "REFLECT")
            both = stage.convolve(x, kernel), tf.nn.conv2d(padded, kernel, stage.stride, "VALID")
        ours, plain = ([y, *tape.gradient(y, [x, kernel], tf.sin(both[1]))] for y in both)
        for pair in zip(ours, plain, strict=True):
            np.testing.assert_allclose(*pair, atol=2e-4)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 4, 8), (3, 7, 5), (1, 13, 18)])
def test_winograds_convolution_and_its_gradient_are_the_plain_ones(shape):
    random = np.random.default_rng(sum(shape))
    kernel, x, slope = (
        tf.constant(random.normal(size=size), tf.float32)
        for size in ((3, 3, 5, 6), (*shape, 5), (*shape, 6))
    )
    found = []
    for convolve in (
        FixedConvolution(kernel.numpy()),
        lambda x: tf.nn.conv2d(x, kernel, 1, "SAME"),
    ):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = convolve(x)
        found.append((y, tape.gradient(y, x, slope)))
    for own, plain in zip(*found, strict=True):
        np.testing.assert_allclose(own, plain, atol=2e-4)
