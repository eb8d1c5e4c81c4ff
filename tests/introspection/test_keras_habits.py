"""`ITN` beside a stock model that has the same weights."""

import keras
import numpy as np
import pytest

from itn_tf import ITN
from tests.helpers import tiny_backbone

EYE = np.eye(10, dtype="f")


@pytest.fixture
def batch(digits):
    return digits["x_train"][:64, ::2, ::2], digits["y_train"][:64]


def twins(loss, arguments, **settings):
    keras.utils.set_random_seed(0)
    ours = ITN(tiny_backbone(), 10, **{"method": "plain"} | settings)
    ours.build((None, 14, 14, 1))
    layers = (
        keras.layers.Rescaling(1 / 127.5, -1),
        tiny_backbone(),
        keras.layers.Dense(10, "softmax"),
    )
    stock = keras.Sequential([keras.Input((14, 14, 1)), *layers])
    stock.set_weights(ours.classifier.get_weights())
    for model in (ours, stock):
        model.compile(loss=loss, **arguments())
    return ours, stock


def assert_trained_alike(models, *data, **options):
    ours, stock = (m.fit(*data, shuffle=False, epochs=2, verbose=0, **options) for m in models)
    for name, values in stock.history.items():
        np.testing.assert_allclose(ours.history[name], values, rtol=1e-3, atol=1e-4, err_msg=name)
    for pair in zip(models[0].classifier.get_weights(), models[1].get_weights(), strict=True):
        np.testing.assert_allclose(*pair, atol=1e-4)


@pytest.mark.parametrize("mixed", [0, 0.3], ids=["one-hot", "soft"])
def test_categorical_labels_and_metrics(batch, mixed):
    def arguments():
        metrics = [keras.metrics.CategoricalAccuracy(), keras.metrics.AUC(name="auc")]
        return {"optimizer": keras.optimizers.SGD(0.05), "metrics": metrics}

    # Soft labels are used as given, whatever the smoothing.
    models = twins("categorical_crossentropy", arguments, label_smoothing=mixed)
    labels = (1 - mixed) * EYE[batch[1]] + mixed * EYE[(batch[1] + 1) % 10]
    assert_trained_alike(models, batch[0], labels, validation_data=(batch[0], labels))


@pytest.mark.parametrize("kind", ["sample_weight", "class_weight"])
def test_weights_count_in_the_loss_and_in_weighted_metrics_only(batch, kind):
    def arguments():
        weighted = [keras.metrics.SparseCategoricalAccuracy(name="weighted")]
        plain = {"optimizer": keras.optimizers.SGD(0.02), "metrics": ["accuracy"]}
        return plain | {"weighted_metrics": weighted}

    weights = {"sample_weight": 0.1 + batch[1] % 3, "class_weight": {0: 5.0, 1: 0.1}}[kind]
    models = twins("sparse_categorical_crossentropy", arguments, label_smoothing=0)
    assert_trained_alike(models, batch[0], batch[1][:, None], **{kind: weights})


def test_a_loss_scale_changes_no_step(batch):
    def arguments():
        return {"optimizer": keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.05), 64.0)}

    assert_trained_alike(
        twins("sparse_categorical_crossentropy", arguments, label_smoothing=0), *batch
    )


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_the_whole_algorithm_trains_in_mixed_precision(digits, policy):
    images, labels = digits["x_train"][:640, ::2, ::2], digits["y_train"][:640]
    keras.config.set_dtype_policy(policy)
    try:
        settings = {"method": "itn", "warp": "affine", "range_search": "off", "chains": 4}
        models = twins(
            "sparse_categorical_crossentropy",
            lambda: {"optimizer": keras.optimizers.Adam(0.02)},
            **settings,
        )
        for model in models:
            model.fit(images, labels, epochs=3, verbose=0)
        ours, stock = (np.mean(m.predict(images, verbose=0).argmax(1) == labels) for m in models)
    finally:
        keras.config.set_dtype_policy("float32")
    assert ours > max(0.6, stock - 0.3)


def test_accumulated_gradients_are_a_stock_models_and_each_part_draws_new_warps(batch):
    def arguments(rate=0.05):
        return {"optimizer": keras.optimizers.SGD(rate, gradient_accumulation_steps=2)}

    loss = "sparse_categorical_crossentropy"
    assert_trained_alike(twins(loss, arguments, label_smoothing=0), *batch)
    ours, _ = twins(loss, lambda: arguments(0.0), method="augment", warp="affine")
    assert len({float(ours.train_on_batch(*batch, return_dict=True)["loss"]) for _ in "abcd"}) == 4
