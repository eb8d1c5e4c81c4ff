"""Fixed descriptors of small images. They need no training, so they have nothing to memorise."""

import math

import numpy as np
import tensorflow as tf

from itn_tf.warps.lighting import TINTS

SIDE = 16


def working_size(height: int, width: int) -> tuple[int, int]:
    """Of these proportions, and fine enough to be warped before it is described."""
    scale = 2 * SIDE / math.sqrt(height * width)
    return max(2, round(height * scale)), max(2, round(width * scale))


def edges_and_shades(pictures: tf.Tensor) -> list[tf.Tensor]:
    """For `[..., SIDE, SIDE]`: the energy of edges in eight directions, and shades, in cells."""
    flat = tf.reshape(pictures, [-1, SIDE, SIDE, 1])
    sobel = np.outer([1, 2, 1], [-1, 0, 1]) / 8
    kernel = np.stack([np.cos(a) * sobel + np.sin(a) * sobel.T for a in np.arange(8) * np.pi / 4])
    edges = tf.nn.relu(tf.nn.conv2d(flat, kernel.T[:, :, None].astype("f"), 1, "VALID"))
    energy = tf.sqrt(tf.sqrt(tf.nn.avg_pool2d(tf.square(edges), 5, 3, "VALID")))
    parts = energy, tf.nn.avg_pool2d(flat, 4, 4, "VALID")
    return [tf.reshape(part, [*pictures.shape[:-2], -1]) for part in parts]


def shape_descriptors(images: tf.Tensor) -> np.ndarray:
    """For `[N, H, W, 1]` in [-1, 1]: `edges_and_shades` at a standard brightness and contrast."""
    small = tf.image.resize(images, (SIDE, SIDE), "area").numpy()[..., 0]
    small -= small.mean((1, 2), keepdims=True)
    small /= small.std((1, 2), keepdims=True) + 0.02
    edges, shades = edges_and_shades(small)
    return np.hstack([edges, shades / 2])


def lighting_descriptors(images: np.ndarray) -> np.ndarray:
    """For `[N, H, W, C]` in [-1, 1]: brightness, contrast, and any saturation, warmth and tint."""
    planes = np.ascontiguousarray(images.reshape(len(images), -1, images.shape[3]).swapaxes(1, 2))
    grey = planes.mean(1)
    found = [grey.mean(1), grey.std(1)]
    if planes.shape[1] == 3:
        found += [planes.std(1).mean(1), *(planes.mean(2) @ np.linalg.pinv(TINTS)).T]
    return np.stack(found, 1)
