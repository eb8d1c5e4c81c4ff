"""Decodes JPEG and PNG files inside a graph, to the pixels that Pillow gives in training."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from itn_tf.data.settings import MAX_PIXELS, MAX_SIDE

_ORIENTATION_TAG = 0x0112


def decode_file(contents: tf.Tensor, limit: int = MAX_PIXELS, reduced: bool = False) -> tf.Tensor:
    """The upright picture of a JPEG or PNG file, as uint8 `[H, W, C]`. Others are an error.

    Args:
        reduced: decode a large JPEG at a fraction of its size, as `PictureReader` does.
    """
    is_jpeg = _holds(contents, 0, b"\xff\xd8\xff")
    # TensorFlow misreads some BMP files and rejects some WebP files, so neither is let through.
    known = tf.debugging.Assert(
        is_jpeg | _holds(contents, 0, b"\x89PNG\r\n\x1a\n"),
        ["image_bytes must be a JPEG or PNG file. Convert it."],
    )
    with tf.control_dependencies([known]):
        image, exif = tf.cond(
            is_jpeg, lambda: _jpeg(contents, limit, reduced), lambda: _png(contents, limit)
        )
    orientation = _orientation(exif)
    image = tf.cond(orientation >= 5, lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    flips = tf.stack(
        [tf.reduce_any(orientation == cases) for cases in ([3, 4, 7, 8], [2, 3, 6, 7])]
    )
    return tf.reverse(image, tf.where(flips)[:, 0])


def _jpeg(contents: tf.Tensor, limit: int, reduced: bool) -> tuple[tf.Tensor, tf.Tensor]:
    sides = tf.io.extract_jpeg_shape(contents, tf.int64)[:2]
    ratios = [1, 2, 4, 8] if reduced else [1]
    choice = tf.math.count_nonzero(tf.reduce_min(sides) // ratios >= MAX_SIDE, dtype=tf.int32) - 1
    decode = partial(tf.io.decode_jpeg, contents, 3, dct_method="INTEGER_ACCURATE")
    with _within_limit(sides, limit):
        image = tf.switch_case(tf.maximum(choice, 0), [partial(decode, r) for r in ratios])

    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return _holds(contents, at, b"\xff\xe1") & _holds(contents, at + 4, b"Exif\0\0")

    def following(at: tf.Tensor) -> tf.Tensor:
        is_filler = _holds(contents, at, b"\xff\xff") | ~_holds(contents, at, b"\xff")
        return at + tf.where(is_filler, tf.constant(1, tf.int64), 2 + _number(contents, at + 2, 2))

    at = _walk(contents, 2, following, lambda at: is_exif(at) | _holds(contents, at, b"\xff\xda"))
    length = _number(contents, at + 2, 2) - 8
    return image, tf.where(is_exif(at), _part(contents, at + 10, length), b"")


def _png(contents: tf.Tensor, limit: int) -> tuple[tf.Tensor, tf.Tensor]:
    def chunk(kind: bytes) -> tf.Tensor:
        at = _walk(
            contents,
            8,
            lambda at: at + 12 + _number(contents, at, 4),
            lambda at: _holds(contents, at + 4, kind),
        )
        return _part(contents, at + 8, _number(contents, at, 4))

    # Asked for alpha that a file lacks, TensorFlow makes one of under 8 bits nearly transparent.
    has_alpha = (_number(contents, 25, 1) >= 4) | (chunk(b"tRNS") != b"")
    with _within_limit(tf.stack([_number(contents, 16, 4), _number(contents, 20, 4)]), limit):
        image = tf.cond(
            has_alpha, lambda: tf.io.decode_png(contents, 4), lambda: tf.io.decode_png(contents, 3)
        )
    exif = chunk(b"eXIf")
    return image, tf.where(_holds(exif, 0, b"Exif\0\0"), _part(exif, 6, -1), exif)


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    """The orientation, 1 to 8, in the first directory of EXIF data; 1 if there is none."""
    little = _holds(exif, 0, b"II")

    def number(at: tf.Tensor | int, size: int) -> tf.Tensor:
        return _number(exif, at, size, little)

    directory = number(4, 4)
    end = directory + 2 + 12 * number(directory, 2)
    at = _walk(
        exif, directory + 2, lambda at: at + 12, lambda at: number(at, 2) == _ORIENTATION_TAG
    )
    is_long = number(at + 2, 2) == 4
    value = tf.where(is_long, number(at + 8, 4), number(at + 8, 2))
    return tf.where((at < end) & (value >= 1) & (value <= 8), value, 1)


def _within_limit(sides: tf.Tensor, limit: int) -> tf.control_dependencies:
    small = tf.reduce_prod(tf.cast(sides, tf.float64)) <= limit
    message = f"The picture is over the limit of {limit / 10**6:g} megapixels. Shrink it."
    return tf.control_dependencies([tf.debugging.Assert(small, [message])])


def _walk(
    data: tf.Tensor,
    start: tf.Tensor | int,
    following: Callable[[tf.Tensor], tf.Tensor],
    found: Callable[[tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """The first record's position where `found` holds, or one past the end of `data`."""
    size = tf.cast(tf.strings.length(data), tf.int64)
    return tf.while_loop(
        lambda at: (at < size) & ~found(at), lambda at: [following(at)], [tf.cast(start, tf.int64)]
    )[0]


def _part(data: tf.Tensor, at: tf.Tensor | int, size: tf.Tensor | int) -> tf.Tensor:
    """Up to `size` bytes from `at`; none beyond the end."""
    at = tf.minimum(tf.cast(at, tf.int64), tf.cast(tf.strings.length(data), tf.int64))
    return tf.strings.substr(data, at, tf.cast(size, tf.int64))


def _holds(data: tf.Tensor, at: tf.Tensor | int, expected: bytes) -> tf.Tensor:
    return _part(data, at, len(expected)) == expected


def _number(
    data: tf.Tensor, at: tf.Tensor | int, size: int, little: tf.Tensor | bool = False
) -> tf.Tensor:
    digits = tf.cast(tf.io.decode_raw(_part(data, at, size), tf.uint8, fixed_length=size), tf.int64)
    places = 256 ** np.arange(size, dtype=np.int64)
    return tf.reduce_sum(digits * tf.where(little, places, places[::-1]))
