import io
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pillow_heif
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import special

import itn_tf
from itn_tf.heads.classifier import Classifier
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
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(file, **options)
    else:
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


def random_resnet(image, blocks, bottleneck=False):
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
            steps = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                steps = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            y = x
            for n, step in enumerate(steps, 1):
                y = conv_bn(y if n == 1 else y.clip(0), f"{name}.conv{n}", f"{name}.bn{n}", *step)
            if x.shape != y.shape:
                x = conv_bn(x, f"{name}.downsample.0", f"{name}.downsample.1", len(y), 1, stride)
            x = (x + y).clip(0)
    return weights, x.mean((1, 2))


def random_dinov2(image, width=128, depth=2):
    """Random weights under the names of `transformers`, and the tokens that it gives with them."""
    random, weights = np.random.default_rng(0), {}

    def new(name, *shape, mean=0, deviation=0.3):
        weights[name] = random.normal(mean, deviation, shape).astype("f")
        return weights[name]

    def linear(x, name, size):
        kernel = new(f"{name}.weight", size, x.shape[1], deviation=x.shape[1] ** -0.5)
        return x @ kernel.T + new(f"{name}.bias", size)

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return x * new(f"{name}.weight", width, mean=1) + new(f"{name}.bias", width)

    x = ((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    patches = sliding_window_view(x, (3, 14, 14))[0, ::14, ::14].reshape(-1, 588)
    x = linear(patches, name := "embeddings.patch_embeddings.projection", width)
    weights[f"{name}.weight"] = weights[f"{name}.weight"].reshape(width, 3, 14, 14)
    x = np.vstack([new("embeddings.cls_token", 1, 1, width)[0], x])
    x += new("embeddings.position_embeddings", 1, *x.shape)[0]
    new("embeddings.mask_token", 1, width)
    for name in (f"encoder.layer.{i}" for i in range(depth)):
        y = norm(x, f"{name}.norm1")
        each = (
            linear(y, f"{name}.attention.attention.{n}", width) for n in ("query", "key", "value")
        )
        heads = zip(*(np.split(part, width // 64, 1) for part in each), strict=True)
        y = np.hstack([special.softmax(q @ k.T / 8, 1) @ v for q, k, v in heads])
        y = linear(y, f"{name}.attention.output.dense", width)
        x = x + new(f"{name}.layer_scale1.lambda1", width, mean=1) * y
        y = linear(norm(x, f"{name}.norm2"), f"{name}.mlp.fc1", 4 * width)
        y = linear(y * special.ndtr(y), f"{name}.mlp.fc2", width)
        x = x + new(f"{name}.layer_scale2.lambda1", width, mean=1) * y
    return weights, norm(x, "layernorm")
