"""The peer of `train`: the same network in plain Keras, with `keras.layers.RandAugment`."""

import math
import time
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from itn_tf.data.batches import in_batches
from itn_tf.data.labelled import Labelled
from itn_tf.data.stored import Images
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.training.settings import TrainSettings


class TimeBox(keras.callbacks.Callback):
    """Warms up and decays the rate by the clock, and stops when the time is up."""

    def __init__(self, peak: float, seconds: float) -> None:
        super().__init__()
        self.peak, self.seconds, self.started = peak, seconds, 0.0

    def on_train_batch_begin(self, batch: int, logs: None = None) -> None:
        if batch <= 1:  # The first step, which traces RandAugment for seconds, is not counted.
            self.started = time.monotonic()
        done = min(1, (time.monotonic() - self.started) / self.seconds)
        rate = self.peak * min(20 * done, (1 + math.cos(math.pi * done)) / 2)
        self.model.optimizer.learning_rate.assign(rate)
        self.model.stop_training = done == 1


def train_peer(
    backbone: keras.Model, train: Labelled, settings: TrainSettings, factor: float, seconds: float
) -> tuple[Callable[[Images], np.ndarray], int]:
    """Trains all of a backbone, with the optimiser, label smoothing and precision of `settings`.

    Returns:
        A function from uint8 images to probabilities, and the number of steps that fitted.
    """
    clock, classes = TimeBox(settings.learning_rate or 0, seconds), len(train.class_names)
    augment = keras.layers.RandAugment(factor=factor, seed=settings.itn.seed)

    def augmented(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        colour = tf.repeat(tf.cast(images, tf.float32), 3 // train.shape[2], 3)  # It needs RGB.
        return augment(colour)[..., : train.shape[2]], tf.one_hot(labels, classes)

    batches = (
        tf.data.Dataset.from_tensor_slices((np.asarray(train.images), train.labels))
        .shuffle(len(train), settings.itn.seed)
        .repeat()
        .batch(settings.batch_size, drop_remainder=True)
        .map(augmented)
        .prefetch(2)
    )
    head = keras.layers.Dense(classes, activation="softmax")
    model = keras.Sequential([keras.layers.Rescaling(1 / 127.5, -1), backbone, head])
    optimizer = keras.optimizers.AdamW(0.0, settings.weight_decay)
    optimizer.exclude_from_weight_decay(var_names=["gamma", "beta", "bias"])
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=settings.itn.label_smoothing)
    model.compile(optimizer, loss, jit_compile=False)
    with bfloat16_convolutions(settings.bfloat16):
        model.fit(batches, steps_per_epoch=10**9, callbacks=[clock], shuffle=False, verbose=0)
    return lambda images: in_batches(model.predict_on_batch, images), int(optimizer.iterations)
