"""Files: writes that a kill cannot leave half done, reads that explain a failure, and digests."""

import hashlib
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from itn_tf.errors import UserError

DRAFT = ".partial-"
LOCK = ".lock"  # Every folder that a command writes has one.
_IS_WINDOWS = os.name == "nt"
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft's path to write to. The draft becomes `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(DRAFT + path.name)
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # A failed write does not name its file.
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def for_tensorflow(folder: Path, writes: bool = False) -> Iterator[str]:
    """A path by which TensorFlow can read a folder, or write one.

    On Windows it fails on any path that is not ASCII, so there it works in a copy.
    """
    if not _IS_WINDOWS or str(folder.absolute()).isascii():
        yield str(folder)
        return
    # The user's own temporary folder has the user's name in its path.
    with tempfile.TemporaryDirectory(dir=os.environ.get("PROGRAMDATA")) as copy:
        if not writes:
            shutil.copytree(folder, copy, dirs_exist_ok=True)
        try:
            yield copy
        finally:
            if writes:
                shutil.copytree(copy, folder, dirs_exist_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="surrogateescape")


def write_arrays(
    file: Path | BinaryIO, arrays: Mapping[str, Any], compressed: bool = False
) -> None:
    """An `.npz` file, without pickles."""
    import numpy as np  # It would slow --help.

    with replacing(file) if isinstance(file, Path) else nullcontext(file) as draft:
        (np.savez_compressed if compressed else np.savez)(draft, allow_pickle=False, **arrays)


def read_arrays(file: Path | BinaryIO) -> dict[str, Any]:
    import numpy as np

    with np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


@contextmanager
def reading(path: Path, remedy: str) -> Iterator[None]:
    """Reports any failure to parse `path` as the user's error; parsers raise all kinds."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        cause = cause.strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__
        raise UserError(f"Cannot read {path}: {cause}. {remedy}".strip()) from error


def read_text(path: Path) -> str:
    """A file that a person saved: in UTF-8, in UTF-16 with its mark, or in Windows-1252."""
    from charset_normalizer import from_bytes

    with reading(path, "Give a text file."):
        found = from_bytes(
            path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False
        )
    if not found:
        raise UserError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return str(min(found, key=lambda match: _ENCODINGS.index(match.encoding)))


def read_json(path: Path) -> dict[str, Any]:
    """A stored result, which running its command again would make anew."""
    with reading(path, "Delete it, and run the command again."):
        return dict(json.loads(path.read_bytes()))


def check_archive(path: Path) -> None:
    """Fails unless each part of a `.keras` or `.npz` file has its checksum."""
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():
            raise zipfile.BadZipFile("its checksum is wrong")


def check_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise UserError(
            f"{path} has format version {version}, from a newer itn_tf; "
            f"this one reads up to {newest}. Upgrade itn_tf."
        )


def digest(*parts: Any) -> str:
    """Changes whenever one of these texts, bytes or arrays does."""
    found = hashlib.sha256()
    for part in parts:
        part = part.encode() if isinstance(part, str) else part
        found.update(part if isinstance(part, bytes) else part.tobytes())
    return found.hexdigest()[:16]
