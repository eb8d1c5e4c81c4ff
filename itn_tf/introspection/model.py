"""ITN as a Keras model: Algorithm 1 of Zhao et al."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from itn_tf.data.pixels import centred
from itn_tf.data.stored import Images
from itn_tf.heads.classifier import Classifier
from itn_tf.introspection import losses
from itn_tf.introspection.adversary import adversary_network, ascended, warp_amounts
from itn_tf.introspection.baselines import gans, icn
from itn_tf.introspection.batches import Batch, first_examples, unpack
from itn_tf.introspection.introspector import WassersteinIntrospector
from itn_tf.introspection.negatives import Positives, Source
from itn_tf.introspection.settings import INVERSION_DELAY, ITNSettings
from itn_tf.runs import replicas
from itn_tf.warps.families import Warp
from itn_tf.warps.policy import WarpPolicy
from itn_tf.warps.search import RangeSearch
from itn_tf.warps.settings import WarpSettings
from itn_tf.warps.standard import shift_and_flip

_SOURCES: dict[str, type[Source]] = {
    "critic": WassersteinIntrospector,
    "logits": icn.ClassIntrospector,
    "gan": gans.GAN,
    "wgan": gans.WassersteinGAN,
    "ac_gan": gans.ConditionalGAN,
}
_OWN_LOSS = None, "sparse_categorical_crossentropy", "categorical_crossentropy"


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
        # Under a mixed policy, only the backbone computes in less than float32.
        head = keras.layers.Dense(len(names), name="head", dtype="float32")
        self.classifier = Classifier(backbone, head, names, dtype="float32")

        self.parts = parts = self.settings.parts
        self.source = None
        if parts.negatives:
            self.source = _SOURCES[parts.negatives](self.settings.negatives)
        self.use_policy(WarpPolicy(self.settings.trained_warps))
        has_network = parts.adversary == "network"
        self.adversary = adversary_network(len(self.warp.parameters)) if has_network else None

        logged = ["loss", *["adversary_drift"] * has_network]
        logged += self.source.logs if self.source else ()
        self.means = {name: keras.metrics.Mean(name=name) for name in logged}
        self.means["accuracy"] = keras.metrics.SparseCategoricalAccuracy(name="accuracy")

    @property
    def ranges(self) -> WarpSettings:
        return self.policy.ranges

    @property
    def warp(self) -> Warp:
        return self.policy.warp

    def use_policy(self, policy: WarpPolicy) -> None:
        """Trains with this policy, which must have the families of the model's settings."""
        self.policy = policy
        self.train_function = None

    def learn_ranges(self, images: Images, labels: np.ndarray) -> dict[str, float]:
        """Learns the ranges that are still open, if the method searches; returns them all.

        `fit` calls this. Until then, an open range has its usual value.
        """
        if self.parts.range_search and self.ranges.open_ranges():
            seed, names = self.settings.seed, self.classifier.class_names
            self.use_policy(RangeSearch(images, labels, self.ranges, seed, names).for_training())
        return self.ranges.ranges()

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        if self.parts.range_search and self.ranges.open_ranges():
            classes, held = len(self.classifier.class_names), kwargs.get("validation_split", 0)
            x, images, labels = first_examples(x, y, classes, held)
            self.learn_ranges(images, labels)
        return super().fit(x, y, *args, **kwargs)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        if len(input_shape) != 4 or None in input_shape[1:]:
            raise ValueError(f"Images must be [N, H, W, C] with fixed sides, not {input_shape}.")
        shape = (None, *input_shape[1:])
        self.classifier.build(shape)
        if self.adversary:
            self.adversary.build(shape)
        if self.source:
            self.source.build_for(self.classifier)

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return self.classifier(images)

    def transform(
        self, images: tf.Tensor, seed: tf.Tensor, labels: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """T(x; σ) for images in [-1, 1], with σ = g(x) + ζ; and g(x), 0 with no such adversary.

        σ keeps to the limits of each image's class, or without `labels` to those of all classes.
        """
        distribution = self._distribution(images)
        return self._warped(images, warp_amounts(distribution, seed), labels), distribution

    def _distribution(self, images: tf.Tensor) -> tf.Tensor:
        if not self.adversary:
            return tf.zeros([tf.shape(images)[0], 2, len(self.warp.parameters)])
        return self.adversary(images) * [[1.0], [float(self.settings.adversary_scales_noise)]]

    def _warped(self, images: tf.Tensor, amounts: tf.Tensor, labels: tf.Tensor | None) -> tf.Tensor:
        if not self.warp.parameters:
            return images
        table = self.policy.factors(np.arange(-1, len(self.classifier.class_names)))
        factors = tf.gather(table, 0 if labels is None else labels + 1)  # Row 0 is for any class.
        return self.warp.compiled(images, factors * amounts)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        settings, backbone, batch = self.settings, self.classifier.backbone, self._unpack(data)
        # Under gradient accumulation, `iterations` counts updates and this variable counts batches.
        step = sum(v.value for v in self.optimizer.variables if v.name == "iteration")
        seeds = tf.unstack(tf.random.split(replicas.step_seed(settings.seed, step), 5))
        standard_seed, warp_seed, clean_seed, round_seed, attack_seed = seeds
        images = shift_and_flip(
            centred(batch.images), settings.standard_shift, settings.standard_flip, standard_seed
        )
        batch = _, targets, weights, share = batch._replace(images=images)
        clean = tf.random.stateless_uniform(tf.shape(weights), clean_seed) < settings.clean_share

        # Line 7.
        distribution = self._distribution(images)
        amounts = self._hardened(batch, warp_amounts(distribution, warp_seed))
        warped = self._warped(images, self._delayed(amounts, step), batch.labels)

        # Line 10: L_c on S⁺ ∪ T(S⁺).
        with tf.GradientTape() as tape:
            positives = tf.compat.v1.where(clean, images, warped)  # It copies whole rows.
            features = tf.cast(backbone(positives, training=True), tf.float32)
            logits = self.classifier.head(features)
            each = losses.smoothed_loss(logits, targets, settings.label_smoothing)
            each += settings.l2_weight * losses.l2_loss(features)
            each += settings.sgm_weight * losses.sgm_loss(features, logits, targets)
            scale = self.optimizer.scale_loss(share)
            objective = scale * (tf.reduce_mean(weights * each) + sum(backbone.losses))
        descending = self._descending()
        descent = losses.gradients(tape, objective, descending)
        replicas.average_statistics(backbone.non_trainable_weights, share)

        # Lines 8 and 12 to 14: pseudo-negatives, and L_w between them and T(S⁺).
        if self.source:
            update = self.source.update(self.classifier, Positives(warped, share), step, round_seed)
            descent = [a + scale * b for a, b in zip(descent, update.gradients, strict=True)]
            for name, value in update.logs.items():
                self.means[name].update_state(value, tf.cast(update.happened, tf.float32) * share)

        # Line 11: ψ ascends, under the θ that the warps above met.
        if self.adversary:
            ascent = tf.cond(
                step % settings.adversary_every == 0,
                lambda: self._attack(batch.first(settings.adversary_share), attack_seed),
                lambda: [tf.zeros(v.shape) for v in self._ascending()],
            )
            self.adversary_optimizer.apply([-gradient for gradient in ascent], self._ascending())
            self.means["adversary_drift"].update_state(losses.drift_penalty(distribution), weights)
        self.optimizer.apply(descent, descending)
        return self._logs(data, batch, logits)

    def _hardened(self, batch: Batch, amounts: tf.Tensor) -> tf.Tensor:
        """With the first rows moved by the gradient adversary, if there is one."""
        if self.parts.adversary != "gradient" or not self.warp.parameters:
            return amounts
        some = batch.first(self.settings.adversary_share)

        def loss(own: tf.Tensor) -> tf.Tensor:
            logits = self.classifier.logits(self._warped(some.images, own, some.labels))
            return losses.classification_loss(logits, some.targets)

        count = tf.shape(some.images)[0]
        return tf.concat([ascended(loss, amounts[:count]), amounts[count:]], 0)

    def _delayed(self, amounts: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """Among negatives, no linear feature tells the classes, and so descent is slow to begin."""
        is_learned = self.settings.warps.inversion_share is None
        waits = np.array([is_learned and name == "inversion" for name in self.warp.parameters], "f")
        delay = self.settings.inversion_delay
        is_early = step < (INVERSION_DELAY if delay is None else delay)
        return amounts * (1 - waits * tf.cast(is_early, tf.float32))

    def _attack(self, batch: Batch, seed: tf.Tensor) -> list[tf.Tensor]:
        """ψ's gradient of L_c + L_w (eq. 10), less the penalty that keeps warps varied."""
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([weight.value for weight in self._ascending()])
            warped, distribution = self.transform(batch.images, seed, batch.labels)
            features = self.classifier.backbone(warped, training=False)
            errors = losses.classification_loss(self.classifier.head(features), batch.targets)
            # In units of the loss, the penalty holds g equally early and late.
            unit = tf.stop_gradient(tf.reduce_mean(errors)) + 1e-6
            errors += self.source.positive_loss(features) if self.source else 0
            penalty = self.settings.adversary_penalty * losses.drift_penalty(distribution)
            objective = batch.share * tf.reduce_mean(batch.weights * (errors / unit - penalty))
        return losses.gradients(tape, objective, self._ascending())

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        batch = self._unpack(data)
        logs = self._logs(data, batch, self.classifier.logits(centred(batch.images)))
        of_training = self.means.keys() - {"loss", "accuracy"}
        return {name: value for name, value in logs.items() if name not in of_training}

    def _unpack(self, data: Any) -> Batch:
        batch = unpack(data, len(self.classifier.class_names))
        if not self.built:
            self.build(batch.images.shape)
            self._build_optimizers()
        return batch

    def _descending(self) -> list[keras.Variable]:
        return [
            *self.classifier.trainable_weights,
            *(self.source.critic_weights() if self.source else ()),
        ]

    def _ascending(self) -> list[keras.Variable]:
        return self.adversary.trainable_weights if self.adversary else []

    def _logs(self, data: Any, batch: Batch, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """Metrics get the labels and weights as they were given, as a stock model's do."""
        _, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        rows = tf.shape(labels)[0]  # Without any that only fills an empty replica.
        each = batch.weights * losses.classification_loss(logits, batch.targets)
        self.means["loss"].update_state((each + sum(self.classifier.backbone.losses))[:rows])
        self.means["accuracy"].update_state(batch.labels[:rows], logits[:rows])
        return dict(self.compute_metrics(None, labels, tf.nn.softmax(logits[:rows]), weights))

    def compile(
        self,
        optimizer: str | keras.Optimizer = "adam",
        adversary_optimizer: str | keras.Optimizer = "adam",
        **kwargs: Any,
    ) -> None:
        """As `keras.Model.compile`, with a second optimiser for g. The loss is ITN's own."""
        if kwargs.pop("loss", None) not in _OWN_LOSS:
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
            "ranges": self.policy.to_json(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = config | {"backbone": keras.saving.deserialize_keras_object(config["backbone"])}
        ranges = config.pop("ranges")  # Release 0.1.0 stored a dictionary.
        model = cls(**config)
        model.use_policy(
            WarpPolicy.from_json(ranges if isinstance(ranges, str) else json.dumps(ranges))
        )
        return model
