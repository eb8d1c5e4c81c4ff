import keras
import numpy as np
import pytest
from keras import layers

from itn_tf.backbones.folding import folded
from itn_tf.backbones.normalization import norms_of
from itn_tf.backbones.resnet import resnet32


def tangled():
    """Only the last BN layer can be folded."""
    images = keras.Input((9, 12, 3))
    x = layers.BatchNormalization()(layers.Conv2D(4, 3, activation="relu")(images))
    x = layers.Conv2D(4, 1)(x)
    x = layers.Add()([x, layers.BatchNormalization()(x)])
    return keras.Model(
        images, layers.BatchNormalization(scale=False)(layers.Conv2D(4, 1, groups=1)(x))
    )


@pytest.mark.parametrize(("make", "left"), [(lambda: resnet32((9, 12, 3)), 0), (tangled, 2)])
def test_folding_changes_no_output(make, left):
    network, random = make(), np.random.default_rng(0)
    for norm in norms_of(network):
        norm.set_weights([random.uniform(0.3, 0.9, w.shape) for w in norm.weights])
    images, result = random.normal(size=(2, 9, 12, 3)), folded(network)
    np.testing.assert_allclose(result(images), network(images), rtol=1e-3, atol=1e-4)
    assert len(norms_of(result)) == left
