import numpy as np
import pytest
import tensorflow as tf

from itn_tf.stylization.network import stages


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
