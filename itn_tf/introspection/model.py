"""ITN as a Keras model: Algorithm 1 of Zhao et al."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import keras
import tensorflow as tf

from itn_tf.introspection import losses
from itn_tf.introspection.adversary import adversary_network, warp_amounts
from itn_tf.introspection.batches import Batch, unpack
from itn_tf.introspection.introspector import LOGS, Introspector
from itn_tf.introspection.settings import METHODS, ITNSettings
from itn_tf.networks.classifier import Classifier, centred
from itn_tf.runs import replicas
from itn_tf.warps.families import Warp
from itn_tf.warps.standard import shift_and_flip


@keras.saving.register_keras_serializable("itn_tf")
class ITN(keras.Model):
    """An Introspective Transformation Network, from pixels in 0–255 to class probabilities.

    Example:
        >>> backbone = keras.Sequential([keras.layers.Conv2D(8, 3), keras.layers.Flatten()])
        >>> model = ITN(backbone, classes=10, max_rotation=30)
        >>> model.compile(optimizer="adam")
        >>> model.fit(images, labels)

    Args:
        backbone: from `[N, H, W, C]` images in [-1, 1] to `[N, D]` features.
        classes: their number, or their names.
        **settings: any of `ITNSettings`, under the names of `train`'s flags.
    """

    def __init__(
        self, backbone: keras.Layer, classes: int | Sequence[str], **settings: Any
    ) -> None:
        keras_arguments = {
            k: settings.pop(k) for k in ("name", "trainable", "dtype") if k in settings
        }
        super().__init__(**keras_arguments)
        self.settings = ITNSettings.create(**settings)
        names = [str(c) for c in (classes if isinstance(classes, Iterable) else range(classes))]
        self.classifier = Classifier(backbone, keras.layers.Dense(len(names), name="head"), names)

        parts = METHODS[self.settings.method]
        warp = Warp(self.settings.warps)
        self.warp = warp if parts.warp else None
        self.adversary = adversary_network(len(warp.parameters)) if parts.adversary else None
        self.introspector = Introspector(self.settings.negatives) if parts.negatives else None

        logged = ["loss"]
        logged += ["adversary_drift"] * parts.adversary
        logged += list(LOGS) * parts.negatives
        self.means = {name: keras.metrics.Mean(name=name) for name in logged}
        self.means["accuracy"] = keras.metrics.SparseCategoricalAccuracy(name="accuracy")

    def build(self, input_shape: tuple[Any, ...]) -> None:
        if len(input_shape) != 4 or None in input_shape[1:]:
            raise ValueError(f"Images must be [N, H, W, C] with fixed sides, not {input_shape}.")
        shape = (None, *input_shape[1:])
        self.classifier.build(shape)
        if self.adversary:
            self.adversary.build(shape)
        if self.introspector:
            self.introspector.build(shape, (None, self.classifier.feature_size))

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return self.classifier(images)

    def transform(self, images: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """T(x; σ) for images in [-1, 1], with σ = g(x) + ζ; and g(x), 0 with no adversary."""
        count = tf.shape(images)[0]
        if not self.warp:
            return images, tf.zeros([count, 0])
        unbiased = tf.zeros([count, len(self.warp.parameters)])
        offsets = self.adversary(images) if self.adversary else unbiased
        return self.warp(images, warp_amounts(offsets, seed)), offsets

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        settings, backbone = self.settings, self.classifier.backbone
        images, labels, weights, share = self._unpack(data)
        seed = replicas.step_seed(settings.seed, self.optimizer.iterations)
        standard_seed, warp_seed, clean_seed, round_seed = tf.unstack(tf.random.split(seed, 4))
        images = shift_and_flip(
            centred(images),
            settings.standard_shift,
            settings.standard_flip,
            standard_seed,
        )
        clean = tf.random.stateless_uniform(tf.shape(labels), clean_seed) < settings.clean_share

        # Lines 7 and 10: L_c on S⁺ ∪ T(S⁺). One backward pass serves both players.
        with tf.GradientTape() as tape:
            warped, offsets = self.transform(images, warp_seed)
            positives = (
                tf.where(clean[:, None, None, None], images, warped) if self.warp else images
            )
            features = backbone(positives, training=True)
            logits = self.classifier.head(features)
            errors = losses.classification_loss(logits, labels)
            each = errors + settings.l2_weight * losses.l2_loss(features)
            each += settings.sgm_weight * losses.sgm_loss(features, logits, labels)
            # Only ψ feels this term. In units of the loss, it holds g equally early and late.
            drift = losses.drift_penalty(offsets)
            each -= settings.adversary_penalty * tf.stop_gradient(tf.reduce_mean(errors)) * drift
            objective = share * (tf.reduce_mean(weights * each) + sum(backbone.losses))
        descending, ascending = self._descending(), self._ascending()
        gradients = losses.gradients(tape, objective, descending + ascending)
        descent, ascent = gradients[: len(descending)], gradients[len(descending) :]
        replicas.average_statistics(backbone.non_trainable_weights, share)

        # Lines 8 and 12 to 14: pseudo-negatives, and L_w between them and T(S⁺).
        if self.introspector:
            due = self.optimizer.iterations % settings.negatives.negatives_every == 0
            result = self.introspector.round_if(due, self.classifier, warped, round_seed)
            descent = [a + share * b for a, b in zip(descent, result.gradients, strict=True)]
            self.introspector.pool.record(result.negatives, share * result.positive_score, due)
            for name, value in result.logs.items():
                self.means[name].update_state(value, tf.cast(due, tf.float32) * share)

        # Lines 10 and 11: θ and φ descend, ψ ascends.
        self.optimizer.apply(descent, descending)
        if self.adversary:
            self.adversary_optimizer.apply([-gradient for gradient in ascent], ascending)
            self.means["adversary_drift"].update_state(drift, weights)
        return self._logs(list(self.means), errors, logits, labels, weights)

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        images, labels, weights, _ = self._unpack(data)
        logits = self.classifier.head(self.classifier.backbone(centred(images), training=False))
        errors = losses.classification_loss(logits, labels)
        return self._logs(["loss", "accuracy"], errors, logits, labels, weights)

    def _unpack(self, data: Any) -> Batch:
        batch = unpack(data, len(self.classifier.class_names))
        if not self.built:
            self.build(batch.images.shape)
            self._build_optimizers()
        return batch

    def _descending(self) -> list[keras.Variable]:
        critic = self.introspector.trainable_weights if self.introspector else []
        return [*self.classifier.trainable_weights, *critic]

    def _ascending(self) -> list[keras.Variable]:
        return self.adversary.trainable_weights if self.adversary else []

    def _logs(
        self,
        names: Sequence[str],
        errors: tf.Tensor,
        logits: tf.Tensor,
        labels: tf.Tensor,
        weights: tf.Tensor,
    ) -> dict[str, tf.Tensor]:
        self.means["loss"].update_state(errors, weights)
        self.means["accuracy"].update_state(labels, logits, weights)
        logs = {name: self.means[name].result() for name in names}
        if self._compile_metrics:
            self._compile_metrics.update_state(labels, tf.nn.softmax(logits), weights)
            logs |= self._compile_metrics.result()
        return logs

    def compile(
        self,
        optimizer: str | keras.Optimizer = "adam",
        adversary_optimizer: str | keras.Optimizer = "adam",
        **kwargs: Any,
    ) -> None:
        """As `keras.Model.compile`, with a second optimiser for g. The loss is ITN's own."""
        if kwargs.pop("loss", None) not in (None, "sparse_categorical_crossentropy"):
            raise ValueError("ITN has its own loss: call compile() without one.")
        super().compile(optimizer=optimizer, **{"jit_compile": False} | kwargs)
        with self.distribute_strategy.scope():
            self.adversary_optimizer = keras.optimizers.get(adversary_optimizer)
        self._build_optimizers()

    def make_train_function(self, force: bool = False) -> None:
        self._build_optimizers()
        super().make_train_function(force)

    def _build_optimizers(self) -> None:
        if not self.built:
            return
        with self.distribute_strategy.scope():
            # Keras expects its own optimiser to know every weight, though it never moves ψ.
            if not self.optimizer.built:
                self.optimizer.build(self.trainable_variables)
            if self.adversary and not self.adversary_optimizer.built:
                self.adversary_optimizer.build(self._ascending())

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        if config:
            config["adversary_optimizer"] = keras.optimizers.serialize(self.adversary_optimizer)
        return config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def get_config(self) -> dict[str, Any]:
        return self.settings.flat() | {
            "name": self.name,
            "backbone": keras.saving.serialize_keras_object(self.classifier.backbone),
            "classes": list(self.classifier.class_names),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(
            **config | {"backbone": keras.saving.deserialize_keras_object(config["backbone"])}
        )
