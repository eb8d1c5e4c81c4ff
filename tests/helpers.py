import io
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

import itn_tf
from itn_tf.networks.classifier import Classifier
from itn_tf.runs import loop

ROOT = Path(__file__).parents[1]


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


def checkpoint_always(name, flags):
    """Calls a function of the package, in a process where a kill is likely to meet a write."""
    loop.CHECKPOINT_SECONDS = 0
    getattr(itn_tf, name)(**flags)


def windows(x, size, stride, fill=0):
    """As PyTorch takes them from `[C, H, W]`."""
    padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2], constant_values=fill)
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def random_resnet(image, blocks):
    """Random weights under PyTorch's names, and the features that PyTorch gives with them."""
    random, weights = np.random.default_rng(0), {}

    def conv_bn(x, conv, bn, width, size, stride):
        kernel = random.standard_normal((width, len(x), size, size), "f") / (size * len(x) ** 0.5)
        vectors = random.uniform(
            [[0.5], [-0.2], [-0.2], [0.5]], [[1], [0.2], [0.2], [2]], (4, width)
        )
        names = [f"{bn}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        weights.update(zip(names, vectors.astype("f"), strict=True))
        weights.update({f"{conv}.weight": kernel, f"{bn}.num_batches_tracked": np.ones(1, int)})
        gamma, beta, mean, variance = vectors[..., None, None]
        y = np.tensordot(kernel, windows(x, size, stride), ([1, 2, 3], [0, 3, 4]))
        return gamma * (y - mean) / np.sqrt(variance + 1e-5) + beta

    x = ((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    x = windows(conv_bn(x, "conv1", "bn1", 64, 7, 2).clip(0), 3, 2, -np.inf).max((3, 4))
    for stage, count in enumerate(blocks):
        for block in range(count):
            name, width = f"layer{stage + 1}.{block}", 64 << stage
            stride = 2 if stage and not block else 1
            y = conv_bn(x, f"{name}.conv1", f"{name}.bn1", width, 3, stride).clip(0)
            if stride == 2:
                x = conv_bn(x, f"{name}.downsample.0", f"{name}.downsample.1", width, 1, 2)
            x = (x + conv_bn(y, f"{name}.conv2", f"{name}.bn2", width, 3, 1)).clip(0)
    return weights, x.mean((1, 2))
