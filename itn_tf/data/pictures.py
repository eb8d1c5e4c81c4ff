"""Finds and decodes picture files."""

import io
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from itn_tf.data.levels import FULL_RANGE, Levels, extremes, scale_table
from itn_tf.data.listing import is_clutter, list_files
from itn_tf.data.marks import miniature
from itn_tf.data.resizing import on_white
from itn_tf.data.settings import MAX_PIXELS, MAX_SIDE
from itn_tf.data.shapes import Conform, Shape
from itn_tf.data.thumbnails import thumbnail
from itn_tf.errors import BrokenPicturesError, UserError
from itn_tf.files import reading

T = TypeVar("T")

_AT_ONCE = 128
# Larger pictures are decoded one at a time, and copied in strips.
_LARGE, _STRIP = 2**24, 2**20
# These are known by their first bytes. Pillow's other formats need their extension,
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM", "JPEG2000")
# except icons, and what it only identifies or hands to another program.
_UNREAD = ("ICO", "ICNS", "CUR", "BUFR", "GRIB", "HDF5", "MPEG", "WMF", "EPS", "IPTC")
_SUFFIXES = {
    suffix: name
    for suffix, name in Image.registered_extensions().items()
    if name in Image.OPEN and name not in _UNREAD
} | dict.fromkeys((".heic", ".heics", ".heif", ".heifs", ".hif"), "HEIF")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Header(NamedTuple):
    shape: Shape  # The one that `decode` gives.
    is_deep: bool  # Whether it is read with 16 bits.
    caveats: tuple[str, ...]


class Picture(NamedTuple):
    pixels: np.ndarray
    miniature: np.ndarray
    thumbnail: np.ndarray
    is_flat: bool  # Whether it has a handful of colours, as a mask has.
    is_hidden: bool  # Whether it is drawn in white on transparency, and so shows nothing.


def is_picture_name(path: Path) -> bool:
    """Whether `save_picture` takes its suffix."""
    return _SUFFIXES.get(path.suffix.lower()) in (*_FORMATS, "HEIF")


def is_picture(path: Path) -> bool:
    """Whether a file has a picture's extension or, failing that, a picture's header."""
    if is_clutter(path.name) or (path.exists() and not path.is_file()):
        return False
    if path.suffix.lower() in _SUFFIXES:
        return True
    try:
        with _open(path):
            return True
    except Image.UnidentifiedImageError:
        return False
    except Exception:  # It may be a picture, and will be named as a broken one.
        return path.exists()


def find_pictures(folder: Path) -> list[Path]:
    """The pictures at any depth below `folder`, in a fixed order."""
    return list(filter(is_picture, list_files(folder)[0]))


def pictures_at(path: Path) -> list[Path]:
    """What a path on a command line means: that file, or the pictures of that folder."""
    found = find_pictures(path) if path.is_dir() else [path]
    if not found:
        raise UserError(f"{path} has no pictures. Give picture files, or folders of them.")
    return found


def read_header(path: Path) -> Header:
    with _opened(path) as image:
        width, height = image.size[:: -1 if _orientation(image) >= 5 else 1]
        caveats = []
        # A phone's further views, such as a depth map, are not pages.
        if image.format not in ("MPO", "HEIF", "PSD") and getattr(image, "is_animated", False):
            caveats.append("files with several pages or frames, of which only the first is read")
        if image.mode.startswith("RGB") and _is_far_from_srgb(image.info.get("icc_profile") or b""):
            caveats.append("files with a colour profile far from sRGB, which is not applied")
        return Header((height, width, len(_mode(image))), _is_deep(image, path), tuple(caveats))


def picture_shape(path: Path) -> Shape:
    """The shape that `decode` gives, without keeping the pixels."""
    return read_header(path).shape


def deep_extremes(path: Path) -> np.ndarray:
    """The `extremes` of what a 16-bit picture shows."""
    with _opened(path) as image:
        values, alpha = _deep_values(image, path)
        return extremes(values[alpha > 0] if alpha is not None and alpha.any() else values)


def decode(path: Path, levels: Levels = FULL_RANGE) -> np.ndarray:
    """The upright picture as uint8 `[H, W, C]`: grey or RGB, and alpha if it has any."""
    with _opened(path) as image:
        return np.atleast_3d(np.asarray(_upright(image, path, levels)))


def save_picture(pixels: np.ndarray, draft_path: Path, suffix: str) -> None:
    """Writes uint8 `[H, W, 3]` in the format that `suffix`, such as `.jpg`, stands for."""
    image, kind = Image.fromarray(pixels), _SUFFIXES[suffix.lower()]
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(draft_path, quality=92)
    else:
        image.save(draft_path, kind, **{"quality": 92} if kind != "TIFF" else {})


class PictureReader:
    """Reads many pictures in parallel. Broken ones are left out, to be reported together."""

    def __init__(self, levels: Levels = FULL_RANGE) -> None:
        self.levels = levels
        self._broken: dict[Path, str] = {}
        # Each thread keeps the memory that it has freed, so one thread decodes all large pictures.
        self._for_large = ThreadPoolExecutor(1)

    def pixels(
        self, paths: Sequence[Path], shape: Shape, conform: Conform
    ) -> Iterator[tuple[Path, Picture]]:
        """Each readable path with its picture, which `conform` gives this shape."""

        def decoded(file: Image.Image, path: Path) -> Picture:
            return _picture(_upright(file, path, self.levels), shape, conform)

        def read(path: Path) -> Picture:
            with _opened(path) as file:
                if isinstance(file, JpegImageFile):
                    file.draft(None, (MAX_SIDE, MAX_SIDE))  # A half, a quarter or an eighth.
                if file.width * file.height > _LARGE:
                    return self._for_large.submit(decoded, file, path).result()
                return decoded(file, path)

        return self.each(read, paths)

    def batches(
        self, paths: Sequence[Path], shape: Shape, conform: Conform, size: int
    ) -> Iterator[list[tuple[Path, Picture]]]:
        """`pixels` in batches, each of which is decoded while the caller uses the one before."""
        with ThreadPoolExecutor(1) as ahead:
            starts = range(0, len(paths), size)
            parts = (self.pixels(paths[start : start + size], shape, conform) for start in starts)
            for batch, _ in pairwise(chain((ahead.submit(list, own) for own in parts), [None])):
                if batch and (found := batch.result()):
                    yield found

    def report_broken(self) -> None:
        if self._broken:
            lines = [message for _, message in sorted(self._broken.items())]
            raise BrokenPicturesError("\n  ".join(["Repair or remove these pictures:", *lines]))

    def each(self, read: Callable[[Path], T], paths: Sequence[Path]) -> Iterator[tuple[Path, T]]:
        """Each path with what `read` gives, unless that raises a `UserError`."""

        def attempt(path: Path) -> tuple[Path, T] | None:
            try:
                return path, read(path)
            except UserError as error:
                self._broken[path] = str(error)
                return None

        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            for start in range(0, len(paths), _AT_ONCE):
                yield from filter(None, pool.map(attempt, paths[start : start + _AT_ONCE]))


def _open(path: Path) -> Image.Image:
    if pillow_heif.get_file_mimetype(path).startswith("image/hei"):
        return pillow_heif.HeifImageFile(path)
    named = _SUFFIXES.get(path.suffix.lower())
    return Image.open(path, formats=[*_FORMATS, *([named] if named in Image.OPEN else [])])


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with reading(path, ""), _open(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise UserError(
                f"{path} is {image.width}×{image.height}, over the limit of "
                f"{MAX_PIXELS // 10**6} megapixels. Shrink it."
            )
        if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
            raise UserError(
                f"{path} has signed, 32-bit or floating-point pixels, of no fixed range. "
                "Save it with 8 or 16 bits, unsigned."
            )
        yield image


def _upright(image: Image.Image, path: Path, levels: Levels) -> Image.Image:
    image.load()
    orientation, mode = _orientation(image), _mode(image)
    if _is_deep(image, path):
        values, alpha = _deep_values(image, path)
        pixels = np.dstack([scale_table(levels)[values], *([] if alpha is None else [alpha])])
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image = image if image.mode == mode else image.convert(mode)
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def _is_deep(image: Image.Image, path: Path) -> bool:
    if image.format != "PNG":
        return image.mode.startswith("I")
    with path.open("rb") as file:
        return file.read(25)[24] == 16


def _deep_values(image: Image.Image, path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """uint16 `[H, W, C]` with black as zero, and any alpha as uint8 `[H, W]`."""
    if image.format == "PNG":  # Pillow keeps only the high byte of colour.
        values = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        if values.shape[2] % 2 == 0:
            return values[..., :-1], (values[..., -1] >> 8).astype(np.uint8)
        return values, None
    values = np.asarray(image).astype(np.uint16)[..., None]
    tags = image.tag_v2 if isinstance(image, TiffImageFile) else {}
    return ~values if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 else values, None


def _picture(image: Image.Image, shape: Shape, conform: Conform) -> Picture:
    """It closes the image, so that a large one is not in memory more than twice."""
    small, marked = thumbnail(image, shape[2]), miniature(image)
    is_hidden = image.mode.endswith("A") and bool(small.min() > 250) and _has_form(image)
    is_flat, whole = bool(image.getcolors(16)), _array(image)
    image.close()
    return Picture(conform(whole), marked, small, is_flat, is_hidden)


def _array(image: Image.Image) -> np.ndarray:
    """`[H, W, C]`. A large picture passes in strips, and is put on white meanwhile."""
    if image.width * image.height <= _LARGE:
        return np.atleast_3d(np.asarray(image))
    pixels = np.empty((image.height, image.width, len(image.mode.removesuffix("A"))), np.uint8)
    rows = max(1, _STRIP // image.width)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        pixels[top : top + rows] = on_white(np.atleast_3d(np.asarray(strip)))
    return pixels


def _has_form(image: Image.Image) -> bool:
    """Whether the alpha channel holds a drawing, and the colours none."""
    alpha = np.asarray(image.getchannel("A"))
    return bool(np.ptp(alpha) > 32 and np.asarray(image.convert("L"))[alpha > 0].min() > 240)


def _mode(image: Image.Image) -> str:
    grey = image.mode in ("1", "L", "LA") or image.mode.startswith("I")
    return ("L" if grey else "RGB") + "A" * image.has_transparency_data


def _orientation(image: Image.Image) -> int:
    """As the served graph reads it, from EXIF alone.

    Pillow's `getexif` also obeys XMP, and on damaged data warns, raises, or stops early.
    """
    exif = bytes(image.info.get("exif") or b"").removeprefix(b"Exif\0\0")
    if not (order := {b"II*\0": "<", b"MM\0*": ">"}.get(exif[:4])):
        return 1
    with suppress(struct.error):  # Viewers show such a picture as it is stored.
        (directory,) = struct.unpack_from(f"{order}I", exif, 4)
        for i in range(*struct.unpack_from(f"{order}H", exif, directory)):
            tag, kind, count, field = struct.unpack_from(
                f"{order}HHI4s", exif, directory + 2 + 12 * i
            )
            if tag == ExifTags.Base.Orientation:
                (value,) = struct.unpack_from(f"{order}{'I' if kind == 4 else 'H'}", field)
                return value if kind in (3, 4) and count == 1 and value in _UPRIGHT else 1
    return 1


@lru_cache(maxsize=16)
def _is_far_from_srgb(profile: bytes) -> bool:
    """Whether it moves muted colours by much more than a phone's Display P3 does."""
    colours = np.stack(np.meshgrid(*[np.array([64, 128, 192], np.uint8)] * 3), 3).reshape(1, -1, 3)
    with suppress(ImageCms.PyCMSError):  # Viewers ignore a profile that they cannot read.
        shown = ImageCms.profileToProfile(
            Image.fromarray(colours), io.BytesIO(profile), ImageCms.createProfile("sRGB")
        )
        return bool(np.abs(np.asarray(shown, int) - colours).mean() > 16)
    return False
