"""From a decoded picture to a network's input. Training and the served graph share this code."""

from functools import lru_cache

import numpy as np
import tensorflow as tf

from itn_tf.data.batches import in_batches
from itn_tf.data.shapes import LUMA, Conform, Shape, resize_mode
from itn_tf.data.stored import Images

_BLENDED_AT_ONCE = 2**20


def conform(images: tf.Tensor, shape: Shape, resize: str = "stretch") -> tf.Tensor:
    """uint8 `[N, H, W, C]` in grey or RGB, with or without alpha, as uint8 `[N, *shape]`.

    Transparency shows white, and colour becomes luma for a grey network.
    """

    # Unless it is a function of its own, each operation of a branch not taken still costs time.
    @tf.function(autograph=False, experimental_attributes={"_noinline": True})
    def changed(images: tf.Tensor) -> tf.Tensor:
        return _changed(images, shape, resize)

    fits = tf.reduce_all(tf.shape(images)[1:] == shape)
    return tf.ensure_shape(tf.cond(fits, lambda: images, lambda: changed(images)), [None, *shape])


def as_rgb(images: tf.Tensor) -> tf.Tensor:
    """uint8 `[N, H, W, C]` in three channels, with transparency showing white."""
    return tf.broadcast_to(opaque(images), [*tf.unstack(tf.shape(images)[:3], 3), 3])


def conform_array(images: Images, shape: Shape, resize: str = "stretch") -> np.ndarray:
    """`conform` for any number of images, which it gives in memory."""
    if images.shape[1:] == shape:
        return images[:]
    return in_batches(lambda batch: _changed(batch, shape, resize), images)


@lru_cache(maxsize=8)
def conformer(shape: Shape, resize: str) -> Conform:
    """`conform` of one picture, as a graph, which leaves Python's lock to other threads."""
    spec = tf.TensorSpec([None] * 4, tf.uint8)
    graph = tf.function(lambda images: _changed(images, shape, resize), [spec], autograph=False)
    return lambda picture: picture if picture.shape == shape else graph(picture[None]).numpy()[0]


def centred(images: tf.Tensor) -> tf.Tensor:
    """Pixels from 0–255 to the [-1, 1] that networks take."""
    return tf.cast(images, tf.float32) / 127.5 - 1


def requiring(condition: tf.Tensor, *message: object) -> tf.control_dependencies:
    """Operations that are made in this context fail with the message unless `condition` holds."""
    return tf.control_dependencies([tf.debugging.Assert(condition, list(message))])


def checked_levels(images: tf.Tensor) -> tf.Tensor:
    """The images, unless they are floats from 0 to 1, which a network would take for black."""
    if not images.dtype.is_floating:
        return images
    rule = "Pixels must be from 0 to 255, but none is above 1. Multiply 0-1 images by 255."
    with requiring(tf.reduce_all(images == 0) | (tf.reduce_max(images) > 1), rule):
        return tf.identity(images)


def to_pixels(images: tf.Tensor) -> tf.Tensor:
    """Images in [-1, 1] as uint8."""
    return tf.saturate_cast(tf.round((images + 1) * 127.5), tf.uint8)


def as_pixels(images: tf.Tensor) -> np.ndarray:
    return np.asarray(to_pixels(images))


def _changed(images: tf.Tensor, shape: Shape, resize: str) -> tf.Tensor:
    height, width, channels = shape
    given = tf.shape(images)[3]
    with requiring((given >= 1) & (given <= 4), "Images need 1 to 4 channels, not", given):
        images = opaque(tf.identity(images))
    pixels = tf.cond(
        tf.reduce_all(tf.shape(images)[1:3] == [height, width]),
        lambda: tf.cast(images, tf.float32),
        lambda: _resized(images, [height, width], resize_mode(resize, shape)),
    )
    pixels = tf.broadcast_to(pixels, [tf.shape(images)[0], height, width, 3])
    if channels == 1:
        pixels = tf.reduce_sum(pixels * LUMA, 3, keepdims=True)
    return tf.saturate_cast(tf.round(pixels), tf.uint8)


def _resized(images: tf.Tensor, size: list[int], mode: str) -> tf.Tensor:
    given = tf.shape(images)[1:3]
    ratios = tf.constant(size, tf.float64) / tf.cast(given, tf.float64)

    def whole(sides: tf.Tensor) -> tf.Tensor:
        return tf.maximum(1, tf.cast(tf.round(sides), tf.int32))

    if mode == "crop":
        kept = whole(tf.constant(size, tf.float64) / tf.reduce_max(ratios))
        top, left = tf.unstack((given - kept) // 2)
        images = images[:, top : top + kept[0], left : left + kept[1]]
    if mode != "pad":
        return tf.image.resize(images, size, antialias=True)
    inner = whole(tf.cast(given, tf.float64) * tf.reduce_min(ratios))
    top, left = tf.unstack((size - inner) // 2)
    return tf.image.pad_to_bounding_box(
        tf.image.resize(images, inner, antialias=True), top, left, *size
    )


def opaque(images: tf.Tensor) -> tf.Tensor:
    """uint8 `[N, H, W, C]` without its alpha channel, with transparency showing white."""
    return tf.cond(tf.shape(images)[3] % 2 == 0, lambda: _on_white(images), lambda: images)


def _on_white(images: tf.Tensor) -> tf.Tensor:
    """It blends a part at a time, since floats take four times the memory."""
    sides = tf.shape(images)
    flat = tf.reshape(images, [-1, sides[3]])
    count = tf.shape(flat)[0] // _BLENDED_AT_ONCE + 1

    def blend(i: tf.Tensor, parts: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        pixels = tf.cast(flat[i * _BLENDED_AT_ONCE : (i + 1) * _BLENDED_AT_ONCE], tf.float32)
        blended = tf.round(255 + pixels[:, -1:] / 255 * (pixels[:, :-1] - 255))
        return i + 1, parts.write(i, tf.reshape(tf.cast(blended, tf.uint8), [-1]))

    parts = tf.TensorArray(tf.uint8, count, infer_shape=False, element_shape=[None])
    _, parts = tf.while_loop(lambda i, _: i < count, blend, (0, parts), parallel_iterations=1)
    return tf.reshape(parts.concat(), sides - [0, 0, 0, 1])
