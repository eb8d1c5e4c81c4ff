import keras
import numpy as np
import pytest
import tensorflow as tf

from itn_tf.backbones.backbone import Pooling
from itn_tf.backbones.bcnn import Swish
from itn_tf.backbones.catalog import ARCHITECTURES, FROM_SCRATCH, make_backbone
from itn_tf.backbones.normalization import FusedBatchNorm


def test_fused_batch_norm_agrees_with_keras():
    random = np.random.default_rng(0)
    images = tf.constant(random.normal(2, 3, (16, 9, 7, 4)), tf.float32)
    weights, results = list(random.uniform(0.5, 2, (4, 4))), []
    for layer in (FusedBatchNorm(), keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)):
        layer.build(images.shape)
        layer.set_weights(weights)
        results.append([layer(images, training=True), layer(images), *layer.get_weights()])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("shape", [(1, 1, 1), (19, 45, 3)])
@pytest.mark.parametrize("name", ["bcnn", "resnet32"])
def test_every_backbone_from_random_weights_takes_any_size(name, shape):
    assert name in FROM_SCRATCH and len(FROM_SCRATCH) == 2 < len(ARCHITECTURES)
    images = tf.random.stateless_normal((2, *shape), (0, 0))
    for values in make_backbone(name, shape).body()(images).values():
        assert values.shape.rank == 2 and np.abs(values[0] - values[1]).max() > 0


def test_resnet32_has_31_convolutions_on_its_main_path():
    layers = make_backbone("resnet32", (32, 32, 3)).layers
    assert sum(getattr(layer, "kernel_size", None) == (3, 3) for layer in layers) == 31


@pytest.mark.parametrize("make", [Swish, FusedBatchNorm])
def test_fast_layers_have_the_stock_ones_first_and_second_gradients(make):
    x, found = tf.random.stateless_normal((2, 3, 4, 5), (0, 0)), []
    stock = keras.layers.BatchNormalization(epsilon=1e-5)
    for layer in (make(), keras.layers.Activation("silu") if make is Swish else stock):
        layer.build(x.shape)
        layer.set_weights(np.random.default_rng(0).uniform(0.5, 2, (len(layer.weights), 5)))
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = tf.sin(layer(x))
            penalty = inner.gradient(y, x) ** 2
        found.append([y, penalty, *outer.gradient(penalty, [x, *layer.trainable_weights])])
    for pair in zip(*found, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("sides", "margins"), [((9, 4), (2, 1)), ((3, 2), (1, 0)), ((2, 1), ())])
def test_pooling_gives_the_means_of_the_whole_and_of_its_middle(sides, margins):
    x = np.random.default_rng(0).normal(size=(2, *sides, 3)).astype("f")
    views = [x, keras.layers.Cropping2D(margins)(x)] if margins else [x]
    expected = np.concatenate([np.mean(view, (1, 2)) for view in views], 1)
    np.testing.assert_allclose(Pooling()(x), expected, atol=1e-6)


def test_with_a_gpu_fixed_statistics_avoid_the_fused_kernel(monkeypatch):
    layer, x = FusedBatchNorm(), tf.random.stateless_normal((2, 3, 4, 5), (0, 0))
    expected = layer(x)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [kind])
    graph = tf.function(layer).get_concrete_function(x)
    assert not any("FusedBatchNorm" in op.type for op in graph.graph.get_operations())
    np.testing.assert_allclose(graph(x), expected, atol=1e-6)
