"""Lists the files below a folder, each once."""

import os
from collections import deque
from pathlib import Path

from itn_tf.errors import UserError

_CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini"}


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that systems and tools leave lying about."""
    return name.startswith(".") or name in _CLUTTER


def list_files(root: Path) -> tuple[list[Path], list[Path]]:
    """The files at any depth, in a fixed order, and the links that would have repeated some.

    Links are followed last, so a file that has a place of its own is listed there.
    """
    files: list[Path] = []
    repeats: list[Path] = []
    seen: set[str] = set()
    pending = deque([root])
    while pending:
        path = pending.popleft()
        real = os.path.realpath(path)
        is_folder = os.path.isdir(real)  # noqa: PTH112
        above = path.parents if is_folder and path != root else ()
        if real in seen or any(parent.resolve().is_relative_to(real) for parent in above):
            repeats.append(path)
        elif not is_folder:
            files.append(path)
        else:
            seen.add(real)
            for entry in reversed(_entries(path)):
                if entry.is_symlink():
                    pending.append(Path(entry))
                elif entry.is_dir():
                    pending.appendleft(Path(entry))
                else:
                    files.append(Path(entry))
                    seen.add(f"{real}{os.sep}{entry.name}")
    return sorted(files), sorted(repeats)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((e for e in entries if not is_clutter(e.name)), key=lambda e: e.name)
    except OSError as error:
        raise UserError(f"Cannot read {folder}: {error.strerror}.") from None
