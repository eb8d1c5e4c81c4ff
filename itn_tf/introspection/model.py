"""ITN as a Keras model: Algorithm 1 of Zhao et al."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import keras
import tensorflow as tf

from itn_tf.introspection import losses
from itn_tf.introspection.adversary import adversary_network, warp_amounts
from itn_tf.introspection.batches import unpack
from itn_tf.introspection.langevin import langevin
from itn_tf.introspection.pool import Pool
from itn_tf.introspection.settings import METHODS, ITNSettings
from itn_tf.networks.classifier import Classifier, centred
from itn_tf.runs import replicas
from itn_tf.warps.affine import AffineWarp
from itn_tf.warps.standard import shift_and_flip

# Under fixed BN statistics, nothing else bounds what one round of L_w can do to the weights.
_MAX_CRITIC_GRADIENT = 5.0


class Round(NamedTuple):
    """The outcome of one round of introspection."""

    gradients: list[tf.Tensor]
    negatives: tf.Tensor
    positive_score: tf.Tensor
    logs: dict[str, tf.Tensor]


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
        names = classes if hasattr(classes, "__len__") else range(classes)
        self.classifier = Classifier(backbone, keras.layers.Dense(len(names), name="head"), names)

        parts = METHODS[self.settings.method]
        self.warp = AffineWarp(self.settings.warps) if parts.warp else None
        self.adversary = adversary_network(len(AffineWarp.parameters)) if parts.adversary else None
        self.critic_head = keras.layers.Dense(1, name="critic") if parts.negatives else None
        self.pool = Pool(self.settings.negatives, name="pool") if parts.negatives else None

        logged = ["loss", "accuracy"]
        logged += ["adversary_drift"] * parts.adversary
        logged += ["wasserstein", "gradient_penalty", "arrived"] * parts.negatives
        self.means = {name: keras.metrics.Mean(name=name) for name in logged}

    def build(self, input_shape: Sequence[int]) -> None:
        if len(input_shape) != 4 or None in input_shape[1:]:
            raise ValueError(f"Images must be [N, H, W, C] with fixed sides, not {input_shape}.")
        shape = (None, *input_shape[1:])
        self.classifier.build(shape)
        if self.adversary:
            self.adversary.build(shape)
        if self.pool:
            self.critic_head.build((None, self.classifier.feature_size))
            self.pool.build(shape)
        if self.compiled:
            self._build_optimizers()

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return self.classifier(images)

    def critic(self, images: tf.Tensor) -> tf.Tensor:
        """`[N]` scores f(x) of images in [-1, 1], under fixed BN statistics."""
        return self.critic_head(self.classifier.backbone(images, training=False))[:, 0]

    def transform(self, images: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """T(x; σ) for images in [-1, 1], with σ = g(x) + ζ; and g(x), which is 0 with no adversary."""
        offsets = tf.zeros([tf.shape(images)[0], len(AffineWarp.parameters)])
        if self.adversary:
            offsets = self.adversary(images)
        return self.warp(images, warp_amounts(offsets, seed)) if self.warp else images, offsets

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        settings, backbone = self.settings, self.classifier.backbone
        images, labels, weights, share = unpack(data, len(self.classifier.class_names))
        seed = replicas.step_seed(settings.seed, self.optimizer.iterations)
        standard_seed, warp_seed, clean_seed, round_seed = tf.unstack(tf.random.split(seed, 4))
        images = shift_and_flip(
            centred(images),
            settings.warps.standard_shift,
            settings.warps.standard_flip,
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
        gradients = _gradients(tape, objective, descending + ascending)
        descent, ascent = gradients[: len(descending)], gradients[len(descending) :]
        replicas.average_statistics(backbone.non_trainable_weights, share)

        # Lines 8 and 12 to 14: pseudo-negatives, and L_w between them and T(S⁺).
        if self.pool:
            due = self.optimizer.iterations % settings.negatives.negatives_every == 0
            result = self._introspect_if(due, warped, round_seed)
            descent = [a + share * b for a, b in zip(descent, result.gradients, strict=True)]
            self.pool.record(result.negatives, share * result.positive_score, due)
            for name, value in result.logs.items():
                self.means[name].update_state(value, tf.cast(due, tf.float32) * share)

        # Lines 10 and 11: θ and φ descend, ψ ascends.
        self.optimizer.apply(descent, descending)
        if self.adversary:
            self.adversary_optimizer.apply([-gradient for gradient in ascent], ascending)
            self.means["adversary_drift"].update_state(drift, weights)
        return self._logs(list(self.means), errors, logits, labels, weights)

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        images, labels, weights, _ = unpack(data, len(self.classifier.class_names))
        logits = self.classifier.head(self.classifier.backbone(centred(images), training=False))
        errors = losses.classification_loss(logits, labels)
        return self._logs(["loss", "accuracy"], errors, logits, labels, weights)

    def _introspect_if(self, due: tf.Tensor, positives: tf.Tensor, seed: tf.Tensor) -> Round:
        nothing = Round(
            [tf.zeros(variable.shape) for variable in self._descending()],
            tf.zeros([self.settings.negatives.chains, *positives.shape[1:]]),
            tf.zeros([]),
            dict.fromkeys(("wasserstein", "gradient_penalty", "arrived"), tf.zeros([])),
        )
        return tf.cond(due, lambda: self.introspect(positives, seed), lambda: nothing)

    def introspect(self, positives: tf.Tensor, seed: tf.Tensor) -> Round:
        """Advances the pool's next chains, and differentiates L_w between them and `positives`."""
        settings = self.settings.negatives
        start_seed, target_seed, noise_seed, mix_seed = tf.unstack(tf.random.split(seed, 4))
        real = tf.gather(positives, tf.range(settings.chains) % tf.shape(positives)[0])
        mix = tf.random.stateless_uniform([settings.chains], mix_seed)
        with tf.GradientTape() as tape:
            real_scores = self.critic(real)
            with tape.stop_recording():
                positive_score = tf.reduce_mean(real_scores)
                starts = self.pool.starts(positives, start_seed)
                targets = self.pool.targets(positive_score, target_seed)
                fake, arrived = langevin(self.critic, starts, targets, settings, noise_seed)
            features = self.classifier.backbone(fake, training=False)
            fake_scores = self.critic_head(features)[:, 0]
            gap = losses.wasserstein_loss(real_scores, fake_scores)
            penalty = losses.gradient_penalty(self.critic, real, fake, mix)
            critic_loss = gap + settings.gradient_penalty * penalty
            critic_loss += settings.score_penalty * (real_scores**2 + fake_scores**2)
            each = settings.critic_weight * critic_loss
            each += settings.rejection_weight * losses.rejection_loss(
                self.classifier.head(features)
            )
            objective = settings.negatives_every * tf.reduce_mean(each)
        gradients = _gradients(tape, objective, self._descending())
        logs = {"wasserstein": -gap, "gradient_penalty": penalty, "arrived": arrived}
        return Round(
            tf.clip_by_global_norm(gradients, _MAX_CRITIC_GRADIENT)[0],
            fake,
            positive_score,
            {name: tf.reduce_mean(tf.cast(value, tf.float32)) for name, value in logs.items()},
        )

    def _descending(self) -> list[keras.Variable]:
        return self.classifier.trainable_weights + (
            self.critic_head.trainable_weights if self.critic_head else []
        )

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
        self.means["accuracy"].update_state(tf.argmax(logits, 1, tf.int32) == labels, weights)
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
            if self.built:
                self._build_optimizers()

    def _build_optimizers(self) -> None:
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


def _gradients(
    tape: tf.GradientTape, objective: tf.Tensor, variables: list[keras.Variable]
) -> list[tf.Tensor]:
    gradients = tape.gradient(objective, variables)
    return [
        tf.zeros(v.shape) if g is None else g for g, v in zip(gradients, variables, strict=True)
    ]
