import keras
import numpy as np
import pytest
import tensorflow as tf

from itn_tf.introspection.settings import TrainSettings
from itn_tf.networks.backbones import BACKBONES
from itn_tf.networks.normalization import FusedBatchNorm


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
def test_every_backbone_that_train_offers_takes_any_size(shape):
    (field,) = (field for field in TrainSettings.declared() if field.name == "backbone")
    for name in field.metadata["choices"]:
        assert BACKBONES[name](shape)(tf.zeros((2, *shape))).shape.rank == 2


def test_resnet32_has_31_convolutions_on_its_main_path():
    layers = BACKBONES["resnet32"]((32, 32, 3)).layers
    assert sum(getattr(layer, "kernel_size", None) == (3, 3) for layer in layers) == 31
