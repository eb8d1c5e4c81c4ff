import keras
import numpy as np
import pytest
from keras import layers

from itn_tf import PCBN, ComBN, interpolate_network
from itn_tf.backbones.normalization import norms_of
from itn_tf.data.pixels import centred
from itn_tf.runs.cluster import make_strategy

IMAGES = np.random.default_rng(0).normal(size=(16, 8, 8, 2)).astype("float32")


def users_network(seed):
    """Nested, with stock BN layers of several kinds. Only those differ between seeds."""
    keras.utils.set_random_seed(0)
    inner = keras.Sequential([layers.Conv2D(6, 3), layers.BatchNormalization(scale=False)])
    x = inputs = keras.Input((8, 8, 2))
    x = layers.Dense(7)(layers.Flatten()(layers.ReLU()(inner(x))))
    network = keras.Model(inputs, layers.BatchNormalization(epsilon=0.1)(x))
    random = np.random.default_rng(seed)
    for norm in norms_of(network):
        norm.set_weights([random.uniform(0.5, 1.5, w.shape) for w in norm.get_weights()])
    return network


def interpolated(network):
    nested = [network.layers[1].layers[1], network.layers[-1]]
    assert all(isinstance(layer, ComBN | PCBN) for layer in nested)
    return nested


@pytest.mark.parametrize("seed", range(3))
def test_combn_equals_the_papers_sum_of_bn_layers(seed):
    components = [users_network(s) for s in range(1, 5)]
    layer = interpolated(interpolate_network(users_network(0), components))[1]
    np.testing.assert_allclose(layer.mixture, 0.25)
    random = np.random.default_rng(seed)
    alpha, x = random.normal(size=4), random.normal(size=(5, 7)).astype("float32")
    layer.mixture.assign(alpha)
    literal = sum(
        a * c.layers[-1](x, training=False) for a, c in zip(alpha, components, strict=True)
    )
    np.testing.assert_allclose(layer(x, training=True), literal, atol=1e-5)


def test_one_hot_weights_reproduce_a_component():
    components = [users_network(s) for s in range(1, 4)]
    converted = interpolate_network(users_network(0), components)
    for one_hot, component in zip(np.eye(3), components, strict=True):
        for layer in interpolated(converted):
            layer.mixture.assign(one_hot)
        np.testing.assert_allclose(converted(IMAGES), component(IMAGES), atol=1e-5)


def test_pcbn_drops_null_directions_and_starts_nearest_to_the_template():
    components = [users_network(s) for s in (1, 2, 3, 3)]
    converted = interpolate_network(components[1], components, PCBN)
    axes = interpolated(converted)[1].directions.numpy().reshape(-1, 14)
    np.testing.assert_allclose(axes @ axes.T, np.eye(4), atol=1e-5)  # Two for γ, two for β.
    np.testing.assert_allclose(converted(IMAGES), components[1](IMAGES), atol=1e-4)
    alone = interpolate_network(users_network(0), components[:1], PCBN)
    np.testing.assert_allclose(alone(IMAGES), components[0](IMAGES), atol=1e-5)


@pytest.mark.parametrize("kind", [ComBN, PCBN])
def test_only_the_mixture_trains_on_two_replicas_and_the_model_reloads(kind, tmp_path):
    template, components = users_network(0), [users_network(s) for s in range(1, 4)]
    with make_strategy("mirrored").scope():
        model = interpolate_network(template, components, kind)
        model.compile(keras.optimizers.Adam(0.05), "mse")
    before = model.get_weights()
    losses = model.fit(IMAGES, components[0](IMAGES).numpy(), 8, epochs=15, verbose=0).history[
        "loss"
    ]
    assert losses[-1] < losses[0] / 2
    changed = [
        v.name for v, old in zip(model.weights, before, strict=True) if (v.numpy() != old).any()
    ]
    assert changed == ["mixture"] * 2 and template.trainable_weights
    model.save(tmp_path / "m.keras")
    reloaded = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_allclose(reloaded(IMAGES), model(IMAGES), atol=1e-6)
    assert len(reloaded.trainable_weights) == 2


def test_layers_over_a_bank_agree_with_its_components(bank, digits):
    images = digits["x_test"][:8]
    converted = interpolate_network(bank.template, bank.affines)
    for mixture in converted.trainable_weights:
        mixture.assign(np.eye(6)[2])
    expected = bank.embed(images, bank.affines[2])["features"]
    np.testing.assert_allclose(converted(centred(images)), expected, atol=1e-4)


def test_components_of_another_network_are_refused(bank):
    for components in ([bank.template], bank.affines, []):
        with pytest.raises(ValueError, match=r"omponent|not like"):
            interpolate_network(users_network(0), components)


def test_layer_normalisation_interpolates_as_batch_normalisation_does(tmp_path):
    network = keras.Sequential([keras.Input((5,)), layers.LayerNormalization()])
    table = np.random.default_rng(0).normal(size=(3, 2, 5)).astype("f")
    interpolate_network(network, table).save(tmp_path / "m.keras")
    network.set_weights(table.mean(0))
    x = IMAGES.reshape(-1, 8)[:, :5]
    np.testing.assert_allclose(
        keras.saving.load_model(tmp_path / "m.keras")(x), network(x), atol=1e-5
    )
