"""Decodes picture files inside a graph, to the pixels that Pillow gives in training."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from itn_tf.data.levels import FULL_RANGE, Levels
from itn_tf.data.pixels import requiring
from itn_tf.data.settings import MAX_PIXELS, MAX_SIDE

_ORIENTATION_TAG = 0x0112

# A picture as it is stored, and its EXIF data.
_Decoded = tuple[tf.Tensor, tf.Tensor]


def decode_file(
    contents: tf.Tensor, limit: int = MAX_PIXELS, reduced: bool = False, levels: Levels = FULL_RANGE
) -> tf.Tensor:
    """The upright picture of a JPEG, PNG, GIF, BMP or WebP file, as uint8 `[H, W, C]`.

    Other files are an error, and so are the few kinds of these that TensorFlow would misread.

    Args:
        reduced: decode a large JPEG at a fraction of its size, as `PictureReader` does.
        levels: the scale of a 16-bit PNG.
    """
    decoders = [
        (_holds(contents, 0, b"\xff\xd8\xff"), partial(_jpeg, contents, limit, reduced)),
        (_holds(contents, 0, b"\x89PNG\r\n\x1a\n"), partial(_png, contents, limit, levels)),
        (_holds(contents, 0, b"GIF8"), partial(_gif, contents, limit)),
        (_holds(contents, 0, b"BM"), partial(_bmp, contents, limit)),
        (_holds(contents, 8, b"WEBPVP8"), partial(_webp, contents, limit)),
    ]
    matches = tf.stack([match for match, _ in decoders])
    with _only_if(tf.reduce_any(matches), "image_bytes must be a JPEG, PNG, GIF, BMP or WebP file"):
        image, exif = tf.switch_case(
            tf.argmax(matches, output_type=tf.int32), [decoder for _, decoder in decoders]
        )
    image = tf.ensure_shape(image, [None] * 3)
    orientation = _orientation(exif)
    image = tf.cond(orientation >= 5, lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    flips = tf.stack(
        [tf.reduce_any(orientation == cases) for cases in ([3, 4, 7, 8], [2, 3, 6, 7])]
    )
    return tf.reverse(image, tf.where(flips)[:, 0])


def _jpeg(contents: tf.Tensor, limit: int, reduced: bool) -> _Decoded:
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


def _png(contents: tf.Tensor, limit: int, levels: Levels) -> _Decoded:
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

    def decoded(kind: tf.DType) -> tf.Tensor:
        with_channels = partial(tf.io.decode_png, contents, dtype=kind)
        return tf.cond(has_alpha, lambda: with_channels(4), lambda: with_channels(3))

    def scaled() -> tf.Tensor:
        values, (low, high) = tf.cast(decoded(tf.uint16), tf.int32), levels
        colours = (values[..., :3] - low) * 256 // (high - low + 1)
        return tf.saturate_cast(tf.concat([colours, values[..., 3:] // 256], 2), tf.uint8)

    with _within_limit(tf.stack([_number(contents, 16, 4), _number(contents, 20, 4)]), limit):
        image = tf.cond(_number(contents, 24, 1) == 16, scaled, lambda: decoded(tf.uint8))
    return image, _without_prefix(chunk(b"eXIf"))


def _gif(contents: tf.Tensor, limit: int) -> _Decoded:
    """TensorFlow shows transparency black, so the transparent colour is made an opaque white."""
    number = partial(_number, contents, little=True)

    def palette_size(flags: tf.Tensor) -> tf.Tensor:
        return flags // 128 * 3 * 2 ** (flags % 8 + 1)

    def following(at: tf.Tensor) -> tf.Tensor:
        parts = _walk(contents, at + 2, lambda i: i + 1 + number(i, 1), lambda i: number(i, 1) == 0)
        return parts + 1

    start = 13 + palette_size(number(10, 1))
    frame = _walk(contents, start, following, lambda at: ~_holds(contents, at, b"!"))
    control = _walk(
        contents, start, following, lambda at: (at >= frame) | _holds(contents, at, b"!\xf9")
    )
    has_own = number(frame + 9, 1) >= 128
    palette = tf.where(has_own, frame + 10, 13)
    colour = palette + 3 * number(control + 6, 1)
    is_listed = colour < tf.where(has_own, palette + palette_size(number(frame + 9, 1)), start)
    is_transparent = (control < frame) & (number(control + 3, 1) % 2 == 1) & is_listed
    whitened = _replaced(_replaced(contents, control + 3, b"\0"), colour, b"\xff\xff\xff")
    is_whole = _part(contents, frame + 1, 8) == b"\0\0\0\0" + _part(contents, 6, 4)
    with (
        _only_if(is_whole, "The first frame of a GIF must fill the picture"),
        _within_limit(tf.stack([number(6, 2), number(8, 2)]), limit),
    ):
        return _first_frame(tf.where(is_transparent, whitened, contents)), tf.constant(b"")


def _bmp(contents: tf.Tensor, limit: int) -> _Decoded:
    """TensorFlow ignores the palette and the channels' masks."""
    number = partial(_number, contents, little=True)
    header, bits, compression = number(14, 4), number(28, 2), number(30, 4)
    masks = np.array([0xFF0000, 0xFF00, 0xFF, 0xFF000000], "<u4").tobytes()
    has_alpha = (bits == 32) & (compression == 3) & (header >= 56) & _holds(contents, 54, masks)
    is_plain = (header >= 40) & (compression == 0) & tf.reduce_any(bits == [8, 24, 32])
    height = tf.minimum(number(22, 4), 2**32 - number(22, 4))  # It is negative if top-down.
    with (
        _only_if(is_plain | has_alpha, "A BMP must be uncompressed, with 8, 24 or 32 bits"),
        _within_limit(tf.stack([number(18, 4), height]), limit),
    ):
        stored = _first_frame(contents)
    entries = tf.io.decode_raw(_part(contents, 14 + header, 1024), tf.uint8, fixed_length=1024)
    palette = tf.reshape(entries, [256, 4])[:, 2::-1]
    image = tf.cond(
        bits == 8,
        lambda: tf.gather(palette, tf.cast(stored[..., 0], tf.int32)),
        lambda: stored[..., : 3 + tf.cast(has_alpha, tf.int32)],
    )
    return image, tf.constant(b"")


def _webp(contents: tf.Tensor, limit: int) -> _Decoded:
    number = partial(_number, contents, little=True)
    is_extended, packed = _holds(contents, 15, b"X"), number(21, 4)
    sides = tf.where(
        _holds(contents, 15, b"L"),
        tf.stack([packed, packed // 2**14]) % 2**14 + 1,
        tf.stack([number(26, 2), number(28, 2)]) % 2**14,
    )
    sides = tf.where(is_extended, tf.stack([number(24, 3), number(27, 3)]) + 1, sides)
    with (
        _only_if(~is_extended | (number(20, 1) // 2 % 2 == 0), "A WebP must not be animated"),
        _within_limit(sides, limit),
    ):
        image = _first_frame(contents)
    at = _walk(
        contents,
        12,
        lambda at: at + 8 + (number(at + 4, 4) + 1) // 2 * 2,
        lambda at: _holds(contents, at, b"EXIF"),
    )
    return image, _without_prefix(_part(contents, at + 8, number(at + 4, 4)))


def _first_frame(contents: tf.Tensor) -> tf.Tensor:
    # Older servers have this operation, where one for WebP would keep them from loading the model.
    return tf.io.decode_image(contents, expand_animations=False)


def _without_prefix(exif: tf.Tensor) -> tf.Tensor:
    return tf.where(_holds(exif, 0, b"Exif\0\0"), _part(exif, 6, -1), exif)


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    """The orientation, 1 to 8, in the first directory of EXIF data; 1 if there is none."""
    little, size = _holds(exif, 0, b"II"), tf.cast(tf.strings.length(exif), tf.int64)

    def number(at: tf.Tensor | int, size: int) -> tf.Tensor:
        return _number(exif, at, size, little)

    directory = number(4, 4)
    end = directory + 2 + 12 * number(directory, 2)
    at = _walk(
        exif, directory + 2, lambda at: at + 12, lambda at: number(at, 2) == _ORIENTATION_TAG
    )
    kind = number(at + 2, 2)
    value = tf.where(kind == 4, number(at + 8, 4), number(at + 8, 2))
    is_sound = (_holds(exif, 0, b"II*\0") | _holds(exif, 0, b"MM\0*")) & (at + 12 <= size)
    is_one_number = ((kind == 3) | (kind == 4)) & (number(at + 4, 4) == 1)
    return tf.where(is_sound & is_one_number & (at < end) & (value >= 1) & (value <= 8), value, 1)


def _within_limit(sides: tf.Tensor, limit: int) -> tf.control_dependencies:
    small = tf.reduce_prod(tf.cast(sides, tf.float64)) <= limit
    message = f"The picture is over the limit of {limit / 10**6:g} megapixels. Shrink it."
    return requiring(small, message)


def _only_if(condition: tf.Tensor, rule: str) -> tf.control_dependencies:
    return requiring(condition, f"{rule}. Convert it to PNG.")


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


def _replaced(data: tf.Tensor, at: tf.Tensor, new: bytes) -> tf.Tensor:
    return _part(data, 0, at) + new + _part(data, at + len(new), -1)


def _holds(data: tf.Tensor, at: tf.Tensor | int, expected: bytes) -> tf.Tensor:
    return _part(data, at, len(expected)) == expected


def _number(
    data: tf.Tensor, at: tf.Tensor | int, size: int, little: tf.Tensor | bool = False
) -> tf.Tensor:
    digits = tf.cast(tf.io.decode_raw(_part(data, at, size), tf.uint8, fixed_length=size), tf.int64)
    places = 256 ** np.arange(size, dtype=np.int64)
    return tf.reduce_sum(digits * tf.where(little, places, places[::-1]))
