import io
import subprocess
import sys

import keras
import numpy as np
from PIL import Image

from itn_tf.networks.classifier import Classifier


def command_line(name, *arguments):
    return [sys.executable, "-m", f"itn_tf.{name}", *map(str, arguments)]


def command(name, *arguments, **options):
    return subprocess.run(command_line(name, *arguments), capture_output=True, text=True, **options)


def photo(seed=0, height=24, width=36):
    """A smooth random colour picture."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def write_pictures(root, counts):
    """`counts` maps a subfolder to how many pictures it gets."""
    for number, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True)
        for i in range(count):
            photo(1000 * number + i).save(root / name / f"{i}.png")
    return root


def tiny_backbone():
    """Smooth, and made of stock Keras layers."""
    layers = keras.layers
    return keras.Sequential(
        [
            layers.Conv2D(8, 5, 3, use_bias=False),
            layers.BatchNormalization(momentum=0.8),
            layers.Activation("silu"),
            layers.Flatten(),
        ]
    )


def linear_classifier(shape, names=("a", "b", "c")):
    """Its probabilities depend on every pixel and on where it is."""
    keras.utils.set_random_seed(0)
    backbone = keras.Sequential([keras.layers.Flatten()])
    classifier = Classifier(backbone, keras.layers.Dense(len(names)), names)
    classifier.build((None, *shape))
    return classifier


def write_digits(root, digits, split, counts):
    """A class folder for each digit in `counts`."""
    for digit, count in counts.items():
        (root / str(digit)).mkdir(parents=True)
        for i, image in enumerate(digits[f"x_{split}"][digits[f"y_{split}"] == digit][:count]):
            Image.fromarray(image[..., 0]).save(root / str(digit) / f"{i}.png")
    return root
