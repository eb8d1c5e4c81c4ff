"""itn_tf's own work, and the peers that run on the same TensorFlow."""

import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from samples import cifar100, made, pictures, shortest, svhn
from stopwatch import Work
from tensorflow.tsl.profiler.protobuf import xplane_pb2

import itn_tf
from itn_tf.backbones.catalog import make_backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.data.batches import batch_rows
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import centred
from itn_tf.data.sources import read_source
from itn_tf.evaluation.measures import error_rate
from itn_tf.introspection.pool import Pool
from itn_tf.runs.loop import compiled_step
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.serving.formats import ServedClassifier
from itn_tf.stylization.store import load_styles
from itn_tf.stylization.strips import stylise_picture
from itn_tf.training.descent import build_model
from itn_tf.training.settings import DINOV2, RESNET, TrainSettings
from itn_tf.warps.families import Warp
from itn_tf.warps.settings import EXTENTS, WarpSettings

_EPOCHS, _READ_SIDE = 3, 224


def step(network: str, side: int, batch: int, method: str = "itn") -> Work:
    """A step with the usual ranges, over one round of pseudo-negatives."""
    data = Labelled(pictures(side, batch), np.arange(batch) % 10, tuple("0123456789"))
    flags = {name: extent.usual for name, extent in EXTENTS.items()} | {"range_margin": 1}
    backbone = RESNET if network == "resnet18" else network
    settings = TrainSettings.create(data="-", out="-", backbone=backbone, method=method, **flags)
    model = build_model(settings.filled(10**6, side > 96), data)
    compiled, steps = compiled_step(model), range(settings.itn.negatives.negatives_every)

    def out_of_reach(pool: Pool, *_: tf.Tensor) -> tf.Tensor:
        return tf.fill([pool.settings.chains], 1e9)

    def run() -> None:
        with bfloat16_convolutions(True), mock.patch.object(Pool, "targets", out_of_reach):
            for _ in steps:
                float(compiled((data.images[:], data.labels))["loss"])

    return Work(run, len(steps))


def warp(family: str, side: int, batch: int) -> Work:
    """The warped images and the amounts' gradient, as the adversary needs them."""
    images, moves = centred(pictures(side, batch)), Warp(WarpSettings(warp=(family,)))
    amounts = tf.random.stateless_uniform([batch, len(moves.parameters)], [0, 0], -1, 1)

    @tf.function(autograph=False)
    def gradient(images: tf.Tensor, amounts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(amounts)
            warped = moves.compiled(images, amounts)
        return warped, tape.gradient(warped, amounts, images)

    return Work(partial(gradient, images, amounts))


def bank(classes: int) -> Work:
    """All of `build_bank`: tracing, the descents, the statistics and the files."""

    def run(classes: int) -> None:
        with tempfile.TemporaryDirectory() as out:
            template = made("resnet32_32")
            itn_tf.build_bank(template=template, data=cifar100(), classes=classes, out=out)

    run(2)
    return Work(partial(run, classes), is_warm=True)


def combn(network: str, side: int, batch: int, components: int) -> Work:
    """The layer in a user's own Keras model, in float32."""
    template = itn_tf.load_classifier(made(f"{network}_{side}")).backbone
    own = template.affine()
    table = own + np.random.default_rng(0).normal(0, 0.1, (components, *own.shape))
    model = keras.Sequential([itn_tf.interpolate_network(template, table), keras.layers.Dense(2)])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    data = centred(pictures(side, batch)), tf.range(batch) % 2
    model.train_on_batch(*data)
    return Work(partial(tf.function(model.train_step), data))


def infer(network: str, side: int, batch: int) -> Work:
    loaded = tf.saved_model.load(made(f"{network}_{side}") / "export/1")
    images = tf.constant(pictures(side, batch))
    return Work(lambda: loaded.signatures["pixels"](images=images))


def infer_file(network: str, side: int, batch: int) -> Work:
    """The run's LiteRT file in int8, as `predict` runs it."""
    model = ServedClassifier(made(f"{network}_{side}.tflite"))
    return Work(partial(model.answers, pictures(side, batch)))


def embed(count: int) -> Work:
    images, embedder = (
        pictures(224, count),
        Embedder(make_backbone(DINOV2, (224, 224, 3)), ["embeddings"]),
    )

    def run(count: int) -> None:
        with bfloat16_convolutions(True):
            embedder(images[:count])

    run(8)
    return Work(partial(run, count), is_warm=True)


def to_target() -> Work:
    """The default method, with its search for ranges and its tracing."""
    train, validation = (Labelled(x, y, tuple("0123456789")) for x, y in svhn())

    def error(steps: int) -> float:
        settings = TrainSettings.create(data="-", out="-", backbone="bcnn", steps=steps)
        step = compiled_step(model := build_model(settings.filled(len(train), False), train))
        with bfloat16_convolutions(True):
            for rows in (batch_rows(len(train), 64, 0, number) for number in range(steps)):
                step((train.images[rows], train.labels[rows]))
        return error_rate(model.classifier.probabilities, validation)

    return Work(partial(error, shortest(error, "itn_tf")), is_warm=True)


def read(folder: str) -> Work:
    def run() -> None:
        shape = (_READ_SIDE, _READ_SIDE, 3)
        data = read_source(str(made(folder)), lambda _: shape)["train"]
        for step in range(_EPOCHS * len(data) // 32):
            data.images[batch_rows(len(data), 32, 0, step)]

    return Work(run, is_warm=True)


def read_with_keras(folder: str, cache: bool) -> Work:
    def run() -> None:
        data = keras.utils.image_dataset_from_directory(
            made(folder), image_size=(_READ_SIDE,) * 2, crop_to_aspect_ratio=True
        )
        for _ in (data.cache() if cache else data).repeat(_EPOCHS):
            pass

    return Work(run, is_warm=True)


def stylise(side: int) -> Work:
    """At the picture's own size, as the peer paints."""
    styles = load_styles()
    weights = np.eye(len(styles.names), dtype=np.float32)[0]
    return Work(partial(stylise_picture, pictures(side, 1)[0], styles, weights))


def stylise_served(side: int) -> Work:
    """From a JPEG file to a JPEG file."""
    loaded, weights = tf.saved_model.load(made("styles/1")), tf.one_hot([0], 32)
    files = tf.io.encode_jpeg(pictures(side, 1)[0])[None]
    return Work(
        lambda: loaded.signatures["serving_default"](image_bytes=files, style_weights=weights)
    )


def profile(work: Work) -> dict[str, float]:
    """Seconds in each kind of operation, for one step, summed over the threads that call them."""
    found: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            work.run()
        space = xplane_pb2.XSpace.FromString(next(Path(folder).rglob("*.pb")).read_bytes())
    for plane in space.planes:
        for event in (event for line in plane.lines for event in line.events):
            name = plane.event_metadata[event.metadata_id].name
            if name.count(":") == 1 and " " not in name:
                found[name.partition(":")[2]] += event.duration_ps
    return {name: picoseconds / 1e12 / work.steps for name, picoseconds in found.items()}
