"""Finds and decodes picture files."""

import os
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pillow_heif
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile

from itn_tf.data.marks import miniature
from itn_tf.data.pixels import Shape, conformer
from itn_tf.data.settings import MAX_PIXELS, MAX_SIDE
from itn_tf.data.thumbnails import thumbnail
from itn_tf.errors import UserError
from itn_tf.files import reading

T = TypeVar("T")

_AT_ONCE = 128
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM")
_SUFFIXES = {end: name for end, name in Image.registered_extensions().items() if name in _FORMATS}
_SUFFIXES |= dict.fromkeys((".heic", ".heics", ".heif", ".heifs", ".hif"), "HEIF")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that systems and tools leave lying about."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")


def is_picture_name(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def is_picture(path: Path) -> bool:
    """Whether a file has a picture's extension or, failing that, a picture's header."""
    if is_clutter(path.name) or path.is_dir():
        return False
    if is_picture_name(path):
        return True
    try:
        with _open(path):
            return True
    except Image.UnidentifiedImageError:
        return False
    except (OSError, ValueError, Image.DecompressionBombError):
        return True


def find_pictures(folder: Path) -> list[Path]:
    """The pictures at any depth below `folder`, in a fixed order."""
    found: list[Path] = []
    visited: set[Path] = set()
    for parent, folders, files in os.walk(folder, followlinks=True, onerror=_unreadable):
        # A link back to a folder that is already listed would repeat its pictures.
        if Path(parent).resolve() in visited:
            folders.clear()
            continue
        visited.add(Path(parent).resolve())
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        found += filter(is_picture, (Path(parent, name) for name in files))
    return sorted(found)


def pictures_at(path: Path) -> list[Path]:
    """What a path on a command line means: that file, or the pictures of that folder."""
    found = find_pictures(path) if path.is_dir() else [path]
    if not found:
        raise UserError(f"{path} has no pictures. Give picture files, or folders of them.")
    return found


def picture_shape(path: Path) -> Shape:
    """The shape that `decode` gives, without keeping the pixels."""
    with _opened(path) as image:
        width, height = image.size[:: -1 if _orientation(image) >= 5 else 1]
        return height, width, len(_mode(image))


def decode(path: Path) -> np.ndarray:
    """The upright picture as uint8 `[H, W, C]`: grey or RGB, and alpha if it has any."""
    return np.atleast_3d(np.asarray(_upright(path, reduced=False)))


def _upright(path: Path, reduced: bool) -> Image.Image:
    """`reduced` decodes a JPEG at a half, a quarter or an eighth, if both sides keep `MAX_SIDE`."""
    with _opened(path) as image:
        if reduced and isinstance(image, JpegImageFile):
            image.draft(None, (MAX_SIDE, MAX_SIDE))
        image.load()
        orientation, mode = _orientation(image), _mode(image)
        if image.mode.startswith("I;16"):  # Pillow would clip these values, not scale them.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image if image.mode == mode else image.convert(mode)
        return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


class Picture(NamedTuple):
    pixels: np.ndarray
    miniature: np.ndarray
    thumbnail: np.ndarray


class PictureReader:
    """Reads many pictures in parallel. Broken ones are left out, to be reported together."""

    def __init__(self) -> None:
        self._broken: dict[Path, str] = {}

    def shapes(self, paths: Sequence[Path]) -> list[Shape]:
        return [shape for _, shape in self.each(picture_shape, paths)]

    def pixels(
        self, paths: Sequence[Path], shape: Shape, resize: str
    ) -> Iterator[tuple[Path, Picture]]:
        """Each readable path with its picture, as a network of this input shape takes it."""

        def read(path: Path) -> Picture:
            image = _upright(path, reduced=True)
            pixels = conformer(shape, resize)(np.atleast_3d(np.asarray(image)))
            return Picture(pixels, miniature(image), thumbnail(image, shape[2]))

        return self.each(read, paths)

    def report_broken(self) -> None:
        if self._broken:
            lines = [message for _, message in sorted(self._broken.items())]
            raise UserError("\n  ".join(["Repair or remove these pictures:", *lines]))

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


def save_picture(pixels: np.ndarray, draft_path: Path, suffix: str) -> None:
    """Writes uint8 `[H, W, 3]` in the format that `suffix`, such as `.jpg`, stands for."""
    image, kind = Image.fromarray(pixels), _SUFFIXES[suffix.lower()]
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(draft_path, quality=92)
    else:
        image.save(draft_path, kind, **{"quality": 92} if kind != "TIFF" else {})


def _open(path: Path) -> Image.Image:
    if pillow_heif.get_file_mimetype(path).startswith("image/hei"):
        return pillow_heif.HeifImageFile(path)
    return Image.open(path, formats=_FORMATS)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with reading(path, ""), _open(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise UserError(
                f"{path} is {image.width}×{image.height}, over the limit of "
                f"{MAX_PIXELS // 10**6} megapixels. Shrink it."
            )
        if image.mode in ("I", "F"):
            raise UserError(
                f"{path} has 32-bit pixels of no fixed range. Save it with 8 or 16 bits."
            )
        yield image


def _mode(image: Image.Image) -> str:
    grey = image.mode in ("1", "L", "LA") or image.mode.startswith("I;16")
    return ("L" if grey else "RGB") + "A" * image.has_transparency_data


def _orientation(image: Image.Image) -> int:
    # EXIF alone, as in browsers and in the served graph; `getexif` would also obey XMP.
    exif = Image.Exif()
    with suppress(SyntaxError, struct.error):  # Viewers show such a picture as it is stored.
        exif.load(image.info.get("exif") or b"")
    orientation = exif.get(ExifTags.Base.Orientation)
    return int(orientation) if orientation in _UPRIGHT else 1


def _unreadable(error: OSError) -> None:
    raise UserError(f"Cannot read {error.filename}: {error.strerror}.")
