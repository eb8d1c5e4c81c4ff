"""Where in a picture the evidence for an answer lies: Grad-CAM, summed over all pooled depths."""

from functools import partial

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.normalization import with_fast_norms
from itn_tf.data.batches import in_batches
from itn_tf.data.pixels import centred
from itn_tf.data.stored import Images
from itn_tf.heads.classifier import Classifier

SIDE, _BLUR = 64, 1.5


class HeatMaps:
    """From pictures to `[N, SIDE, SIDE]` evidence for the classifier's answer, over its rivals."""

    def __init__(self, classifier: Classifier) -> None:
        backbone, self._head = classifier.backbone, classifier.head
        readouts = backbone.readouts()
        self._maps = {name: backbone.source_of(name) for name in readouts if "map" in name}
        wanted = (*self._head.reads(), *self._maps)
        body = keras.Model(backbone.input, {name: readouts[name] for name in wanted})
        self._body, spec = with_fast_norms(body), tf.TensorSpec(backbone.input_shape)
        self._graph = tf.function(self._maps_and_gradients, [spec], autograph=False)

    def __call__(self, images: Images) -> np.ndarray:
        heat = in_batches(self._batch, images, in_pairs=True)
        return ndimage.gaussian_filter(heat, (0, _BLUR, _BLUR))

    def _maps_and_gradients(self, images: tf.Tensor) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        readouts = self._body(images, training=False)
        ranked = tf.sort(self._head(readouts)[0])
        odds = ranked[:, -1] - tf.reduce_logsumexp(ranked[:, :-1], 1)
        maps = [readouts[name] for name in self._maps]
        # A tape would go back through the whole network, and not only as far as the maps.
        return maps, tf.gradients(odds, maps, unconnected_gradients="zero")

    def _batch(self, images: np.ndarray) -> np.ndarray:
        total = np.zeros((len(images), SIDE, SIDE), np.float32)
        found = keras.tree.map_structure(np.asarray, self._graph(centred(images)))
        for network, values, gradient in zip(self._maps.values(), *found, strict=True):
            offsets = values - values.mean((1, 2), keepdims=True)
            if network.flattens:  # Each place has its own weights, as LayerCAM takes them.
                cells = np.maximum(gradient * offsets, 0).sum(3)
                cells -= cells.mean((1, 2), keepdims=True)
            else:
                cells = np.sum(np.mean(gradient, (1, 2), keepdims=True) * offsets, 3)
            rows, columns = map(_spread, _cell_centres(network)[cells.shape[1:]])
            total += rows @ cells @ columns.T * cells[0].size
        return total


def peak(heat: np.ndarray) -> tuple[float, float]:
    """The strongest place, as shares of the width and the height."""
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    return float(column + 0.5) / SIDE, float(row + 0.5) / SIDE


def overlaid(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """uint8 `[H, W, 3]`: the picture in dim grey, and the evidence on it from purple to yellow."""
    smooth = np.asarray(Image.fromarray(heat).resize(image.shape[1::-1], Image.Resampling.BICUBIC))
    share = smooth.clip(0) / max(smooth.max(), 1e-12)
    colours, cover = 255 * colormaps["inferno"](0.15 + 0.85 * share)[..., :3], share[..., None]
    grey = 0.7 * image.mean(2, keepdims=True)
    return np.rint(grey + 0.85 * cover * (colours - grey)).astype(np.uint8)


def _spread(centres: np.ndarray) -> np.ndarray:
    """`[SIDE, n]`, which interpolates between cells that have these centres."""
    places = (np.arange(SIDE) + 0.5) / SIDE
    return np.stack(list(map(partial(np.interp, places, centres), np.eye(len(centres)))), 1)


def _cell_centres(network: Backbone) -> dict[tuple[int, ...], list[np.ndarray]]:
    """For each size of activations, where its rows and columns look, as shares of the picture.

    Strided layers shift them by up to half a cell, each way of padding in another direction.
    """
    size = network.image_shape[:2]
    found: dict[tuple[int, ...], list[np.ndarray]] = {
        size: [(np.arange(side) + 0.5) / side for side in size]
    }
    for layer in network.layers:
        if not isinstance(layer, layers.ZeroPadding2D | layers.Conv2D | layers.MaxPooling2D):
            continue
        old, new = (np.array(x.shape[1:3]) for x in (layer.input, layer.output))
        if isinstance(layer, layers.ZeroPadding2D):
            stride, first = np.ones(2), -np.array(layer.padding)[:, 0]
        else:
            stride = np.array(layer.strides)
            kernel = np.array(getattr(layer, "kernel_size", None) or layer.pool_size)
            padding = ((new - 1) * stride + kernel - old).clip(0) // 2 * (layer.padding == "same")
            first = (kernel - 1) / 2 - padding
        each = zip(found[tuple(old)], first, stride, new, strict=True)
        found[tuple(new)] = found.get(tuple(new)) or [
            own[0] + np.diff(own[:2]).sum() * (start + step * np.arange(count))
            for own, start, step, count in each
        ]
    return found
