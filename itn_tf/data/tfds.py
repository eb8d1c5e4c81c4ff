"""Data sets of TensorFlow Datasets."""

import os

import numpy as np
import requests
import tensorflow_datasets as tfds

from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import conform_array
from itn_tf.data.reading import FURTHER_SPLITS, Reading
from itn_tf.data.settings import SPLIT_NAMES
from itn_tf.data.shapes import ShapeRule, resize_mode
from itn_tf.errors import UserError

_LOCAL_COPY = (
    "To use a local copy, set TFDS_DATA_DIR to a folder where it is prepared, or add "
    "--data=PATH with a folder of pictures, .npz files, or the official .mat files."
)
_SHAPES_SAMPLED = 256


def read_tfds(name: str, rule: ShapeRule, resize: str, seen: Reading) -> dict[str, Labelled]:
    """The labelled splits of a data set, which is downloaded unless it is prepared on disk."""
    builder = _prepared(name)
    features = dict(builder.info.features.items())
    image_key, label_key = (builder.info.supervised_keys or ("image", "label"))[:2]
    if not (
        isinstance(features.get(image_key), tfds.features.Image)
        and isinstance(features.get(label_key), tfds.features.ClassLabel)
    ):
        raise UserError(f"tfds:{name} does not give one class for each image. Choose another.")
    streams = {
        SPLIT_NAMES[split]: builder.as_dataset(split).map(lambda x: (x[image_key], x[label_key]))
        for split in builder.info.splits
        if split in SPLIT_NAMES
    }
    seen.skip(FURTHER_SPLITS, (split for split in builder.info.splits if split not in SPLIT_NAMES))
    if not streams:
        raise UserError(
            f"tfds:{name} has no split named train, validation or test. Choose another."
        )
    first = streams.get("train", next(iter(streams.values())))
    shape = rule([image.shape for image, _ in first.take(_SHAPES_SAMPLED)])
    resize = resize_mode(resize, shape, seen.version)
    class_names = tuple(features[label_key].names)
    splits = {}
    for split, stream in streams.items():
        # Where a test split's labels are secret, they are −1.
        stream = stream.filter(lambda _, label: label >= 0)
        size = 1 if None in features[image_key].shape else 1024
        batches = [
            (conform_array(x, shape, resize), y) for x, y in stream.batch(size).as_numpy_iterator()
        ]
        if batches:
            images, labels = map(np.concatenate, zip(*batches, strict=True))
            splits[split] = Labelled(images, labels, class_names)
    return splits


def _prepared(name: str) -> tfds.core.DatasetBuilder:
    try:
        builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
        if not builder.is_prepared():
            # The download has no time limit, so first see that its server answers.
            for url in list(builder.url_infos or ())[:1]:
                requests.head(url, timeout=10)
            builder.download_and_prepare()
    except tfds.core.DatasetNotFoundError:
        raise UserError(f"TFDS has no data set {name}. Check the name. {_LOCAL_COPY}") from None
    except requests.RequestException:
        raise UserError(
            f"Cannot download tfds:{name}: its server does not answer. {_LOCAL_COPY}"
        ) from None
    except Exception as error:  # Each data set's own code runs here, and may raise anything.
        raise UserError(f"Cannot prepare tfds:{name}: {error}\n{_LOCAL_COPY}") from error
    return builder
