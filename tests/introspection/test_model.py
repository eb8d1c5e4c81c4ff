from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax

from itn_tf import ITN, export_model
from itn_tf.data.pixels import centred
from itn_tf.introspection import losses
from itn_tf.introspection.adversary import ascended, warp_amounts
from itn_tf.introspection.negatives import Positives
from itn_tf.runs import replicas
from itn_tf.runs.cluster import make_strategy
from itn_tf.warps.policy import WarpPolicy
from tests.helpers import tiny_backbone

SMALL = {"chains": 8, "pool_size": 32, "warp": "affine", "range_search": "off"}
SEED = tf.constant([3, 4])


def build(optimizer="adam", adversary_optimizer="adam", **settings):
    keras.utils.set_random_seed(0)
    model = ITN(tiny_backbone(), 10, **SMALL | settings)
    model.compile(optimizer, adversary_optimizer)
    model.build((None, 28, 28, 1))
    return model


def mirrored():
    return make_strategy("mirrored")


@pytest.fixture
def batch(digits):
    return digits["x_train"][:64], digits["y_train"][:64]


def test_fit_with_callbacks_then_save_reload_and_go_on(digits, batch, tmp_path):
    model = ITN(tiny_backbone(), 10, **SMALL)
    model.compile(
        keras.optimizers.Adam(3e-3), metrics=["accuracy", "sparse_top_k_categorical_accuracy"]
    )
    history = model.fit(
        digits["x_train"],
        digits["y_train"],
        epochs=2,
        validation_data=(digits["x_test"], digits["y_test"]),
        callbacks=[
            keras.callbacks.ModelCheckpoint(tmp_path / "itn.keras"),
            keras.callbacks.EarlyStopping("val_accuracy", patience=5),
        ],
        verbose=0,
    ).history
    assert history["val_sparse_top_k_categorical_accuracy"][-1] > history["val_accuracy"][-1] > 0.8
    assert 0 < history["arrived"][-1] <= 1

    reloaded = keras.saving.load_model(tmp_path / "itn.keras")
    for either in (model, reloaded):
        either.train_on_batch(*batch)
    for part in (
        lambda m: m.weights,
        lambda m: m.optimizer.variables,
        lambda m: m.adversary_optimizer.variables,
    ):
        assert len(part(model)) > 2
        for ours, theirs in zip(part(model), part(reloaded), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-6)
    served = tf.saved_model.load(str(export_model(model.classifier, tmp_path / "base")))
    actual = served.signatures["pixels"](images=batch[0])["probabilities"]
    np.testing.assert_allclose(actual, model(batch[0]), atol=1e-4)


def test_the_logged_loss_is_the_cross_entropy(batch):
    model = build(method="plain")
    logits = model.classifier.head(model.classifier.backbone(centred(batch[0]), training=True))
    expected = -log_softmax(logits.numpy(), 1)[range(64), batch[1]].mean()
    assert model.train_on_batch(*batch, return_dict=True)["loss"] == pytest.approx(
        expected, rel=1e-5
    )


def test_a_round_descends_eq_8_at_points_between_positives_and_negatives(batch, monkeypatch):
    model = build(negatives_every=1, critic_weight=0.01, score_penalty=0, chains=64, pool_size=64)
    positives, seen = centred(batch[0]), {}
    penalty = losses.gradient_penalty

    def spy(critic, real, fake, mix):
        seen["mix"] = mix.numpy()
        return penalty(critic, real, fake, mix)

    monkeypatch.setattr(losses, "gradient_penalty", spy)
    statistics = [v.numpy() for v in model.classifier.non_trainable_weights]
    result = model.source.round(model.classifier, positives, SEED)
    assert seen["mix"].shape == (64,) and 0 <= seen["mix"].min() < 0.1 < 0.9 < seen["mix"].max() < 1
    for before, after in zip(statistics, model.classifier.non_trainable_weights, strict=True):
        np.testing.assert_array_equal(before, after)

    critic = partial(model.source.scores, model.classifier)
    with tf.GradientTape() as tape:
        gap = tf.reduce_mean(model.source.loss(model.classifier, positives, result.negatives, None))

    def critic_loss():
        gap = np.mean(critic(result.negatives)) - np.mean(critic(positives))
        return gap + 10 * np.mean(penalty(critic, positives, result.negatives, seen["mix"]))

    kernel, gradient = model.source.head.kernel, result.gradients[-2]
    gradient += tape.gradient(gap, kernel)
    direction, start, values = gradient / tf.norm(gradient), kernel.numpy(), []
    for sign in (1, -1):
        kernel.assign(start + sign * 1e-2 * direction)
        values.append(0.01 * critic_loss())
    assert (values[0] - values[1]) / 2e-2 == pytest.approx(float(tf.norm(gradient)), rel=0.01)


def test_the_adversary_raises_the_loss_and_only_its_penalty_keeps_warps_varied(digits):
    images, labels = digits["x_train"][:1920], digits["y_train"][:1920]
    trained = build(keras.optimizers.Adam(3e-3), method="plain")
    trained.fit(images, labels, epochs=2, verbose=0)
    results = {}
    for name, settings in {
        "default": {},
        "literal": {"adversary_penalty": 0},
    }.items():
        model = build(
            keras.optimizers.SGD(0.0),
            keras.optimizers.Adam(5e-3),
            method="itn_ng",
            adversary_every=1,
            **settings,
        )
        model.classifier.set_weights(trained.classifier.get_weights())

        def loss(model=model):
            warped, _ = model.transform(centred(images), SEED)
            logits = trained.classifier.head(trained.classifier.backbone(warped))
            return np.mean(losses.classification_loss(logits, np.eye(10, dtype="f")[labels]))

        before = loss()
        model.fit(images, labels, epochs=3, verbose=0)
        amounts = warp_amounts(model.adversary(centred(images)), SEED).numpy()
        results[name] = loss() / before, np.mean(np.abs(amounts) > 0.99)
    assert results["default"][0] > 1.1 and results["default"][1] < 0.05
    assert results["literal"][1] > 0.5


def test_every_step_learns_from_as_many_pseudo_negatives_as_there_are_chains(batch, monkeypatch):
    model, counts = build(), []
    loss = model.source.loss
    monkeypatch.setattr(model.source, "loss", lambda *a: counts.append(len(a[2])) or loss(*a))
    positives = Positives(centred(batch[0]), tf.constant(1.0))
    updates = [model.source.update(model.classifier, positives, step, SEED) for step in range(3)]
    assert counts == [8] * 3 and [bool(own.happened) for own in updates] == [True, False, False]
    assert all(np.any(own.gradients[0]) for own in updates)


def test_the_adversary_ascends_the_plain_cross_entropy_whatever_the_smoothing(batch):
    moved = []
    for smoothing in (0, 0.9):
        still, plain = keras.optimizers.SGD(0.0), keras.optimizers.SGD(1.0)
        model = build(still, plain, method="itn_ng", label_smoothing=smoothing)
        model.train_on_batch(*batch)
        moved.append(model.adversary.get_weights()[-1])
    np.testing.assert_allclose(*moved, atol=1e-6)
    assert np.abs(moved[0]).max() > 1e-4


def test_the_gradient_adversary_raises_the_loss_within_the_same_ranges(digits, batch):
    trained = build(keras.optimizers.Adam(3e-3), method="plain")
    trained.fit(digits["x_train"][:1920], digits["y_train"][:1920], epochs=2, verbose=0)
    found = {}
    for adversary in ("none", "gradient"):
        model = build(keras.optimizers.SGD(0.0), method="augment", adversary=adversary)
        model.classifier.set_weights(trained.classifier.get_weights())
        found[adversary] = model.train_on_batch(*batch, return_dict=True)["loss"]
    assert found["gradient"] > 1.2 * found["none"]
    moved = ascended(lambda x: x * [1, -1, 0], tf.constant([[0.5, 0.5, 0.5]]))
    assert moved.numpy().tolist() == [[1, -0.5, 0.5]]


@pytest.mark.parametrize(
    ("flags", "parts"),
    [
        ({}, (True, "network", "critic")),
        ({"range_search": "off"}, (False, "network", "critic")),
        ({"adversary": "none"}, (True, "none", "critic")),
        ({"method": "itn_ng"}, (True, "network", "")),
        ({"method": "plain", "adversary": "network", "range_search": "on"}, (False, "none", "")),
    ],
)
def test_each_part_is_switched_by_itself(flags, parts):
    model = ITN(tiny_backbone(), 10, max_rotation=40, **flags)
    assert model.parts[1:] == parts and bool(model.adversary) == (parts[1] == "network")
    assert model.ranges.max_rotation in ({50} if parts[0] else {40, None})


def test_learned_inversion_waits_and_stated_inversion_does_not(batch):
    def loss(stated, **flags):
        flags |= {"method": "augment", "warp": "lighting", "inversion_share": stated}
        model = build(keras.optimizers.SGD(0.0), **flags)
        model.use_policy(WarpPolicy(model.ranges.having(inversion_share=0.5)))
        return model.train_on_batch(*batch, return_dict=True)["loss"]

    assert loss(None) != loss(0.5) == loss(None, inversion_delay=0)


def test_an_unbiased_adversary_draws_uniformly():
    amounts = warp_amounts(tf.zeros((20000, 2, 1)), SEED).numpy()
    np.testing.assert_allclose(np.histogram(amounts, 5, (-1, 1))[0] / 20000, 0.2, atol=0.01)


def test_every_step_draws_new_warps_inside_a_graph(batch):
    model = build(keras.optimizers.SGD(0.0), method="augment")
    assert (
        len({float(model.train_on_batch(*batch, return_dict=True)["loss"]) for _ in range(4)}) == 4
    )


def test_replicas_get_different_seeds():
    strategy = mirrored()
    seeds = tf.function(lambda: strategy.run(lambda: replicas.step_seed(0, tf.constant(5))))()
    first, second = strategy.experimental_local_results(seeds)
    assert (first.numpy() != second.numpy()).any()


def test_mirrored_fit_keeps_replicas_equal_through_a_last_batch_of_one(digits):
    with mirrored().scope():
        model = ITN(
            tiny_backbone(), 10, **SMALL | {"chains": 4, "pool_size": 64, "negatives_every": 2}
        )
        model.compile(keras.optimizers.Adam(3e-3))
    history = model.fit(
        digits["x_train"][:321], digits["y_train"][:321], epochs=3, verbose=0
    ).history
    assert history["loss"][-1] < 0.8 * history["loss"][0]
    assert model.source.pool.written.numpy() == 17 * 2 * 4
    assert len(np.unique(model.source.pool.samples(), axis=0)) > 56  # Not two copies.
    for variable in model.weights:
        first, second = (copy.numpy() for copy in variable.value.values)
        assert np.isfinite(first).all()
        np.testing.assert_array_equal(first, second, variable.path)


@pytest.mark.parametrize("rows", [1, 5])
def test_two_replicas_take_the_steps_that_one_would_through_a_short_batch(batch, rows):
    def linear():
        keras.utils.set_random_seed(0)
        model = ITN(keras.Sequential([keras.layers.Flatten()]), 10, method="plain")
        model.compile(keras.optimizers.SGD(0.1))
        model.build((None, 28, 28, 1))
        return model

    with mirrored().scope():
        two = linear()
    one = linear()
    one.set_weights(two.get_weights())
    for model in (one, two):
        model.fit(
            batch[0][: 6 + rows], batch[1][: 6 + rows], batch_size=6, shuffle=False, verbose=0
        )
    np.testing.assert_allclose(one.get_weights()[0], two.get_weights()[0], atol=1e-5)


def test_pixels_from_0_to_1_and_labels_out_of_range_are_refused(batch):
    model, (images, labels) = build(method="plain"), batch
    with pytest.raises(tf.errors.InvalidArgumentError, match="Multiply 0-1 images by 255"):
        model.fit(images / 255, labels, verbose=0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="from 0 to 9"):
        model.fit(images, labels + 1, verbose=0)
    for predict in (model.predict, model.classifier):
        with pytest.raises(tf.errors.InvalidArgumentError, match="Multiply 0-1 images by 255"):
            predict(images / 255)
