"""Output folders: each belongs to one piece of work, and is never written by another."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from itn_tf.errors import UserError
from itn_tf.files import DRAFT, check_version, reading, write_json

METRICS, REPORT, EXPORT = "metrics.json", "report.html", "export/1"
_LOCK = ".lock"
_IGNORED = (_LOCK, ".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class FolderFormat:
    """A kind of output folder. Its manifest, `KIND.json`, holds a version and an identity."""

    kind: str
    version: int
    early: tuple[str, ...] = ()  # What other processes may write before the folder is claimed.

    def manifest(self, folder: Path) -> Path:
        return folder / f"{self.kind}.json"

    def identity(self, folder: Path) -> dict[str, Any]:
        """What the folder was claimed with."""
        path = self.manifest(folder)
        if not path.is_file():
            state = f"has no {path.name}" if folder.exists() else "does not exist"
            raise UserError(f"{folder} is not a {self.kind} folder: it {state}.")
        with reading(path, f"The {self.kind} is damaged; restore it or make it again."):
            manifest = json.loads(path.read_bytes())
            check_version(folder, manifest["version"], self.version)
            return dict(manifest["identity"])

    def refuse_foreign(self, folder: Path) -> None:
        """Fails unless the folder is new, empty or of this kind."""
        if not folder.exists() or self.manifest(folder).is_file():
            return
        if not folder.is_dir() or any(
            p.name not in (*_IGNORED, *self.early) and not p.name.startswith(DRAFT)
            for p in folder.iterdir()
        ):
            raise UserError(
                f"--out={folder} already holds other files. Give a new or empty folder."
            )

    @contextmanager
    def claim(self, folder: Path, identity: dict[str, Any]) -> Iterator[None]:
        """Holds the folder for the work that `identity` defines, which may be resuming."""
        self.refuse_foreign(folder)
        identity = json.loads(json.dumps(identity))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"--out={folder} is in use by another process. Wait, or give another."
            ) from None
        except OSError as error:
            raise UserError(
                f"Cannot write to --out={folder}: {error.strerror}. Give another."
            ) from None
        with lock:
            if self.manifest(folder).exists():
                self._refuse_different(folder, identity)
            else:
                write_json(self.manifest(folder), {"version": self.version, "identity": identity})
            yield

    def _refuse_different(self, folder: Path, identity: dict[str, Any]) -> None:
        stored = self.identity(folder)
        # A setting that the stored work predates cannot contradict it.
        changed = [key for key, value in stored.items() if identity.get(key) != value]
        if changed:
            details = "; ".join(f"{k} was {stored[k]}, now {identity.get(k)}" for k in changed[:3])
            raise UserError(
                f"--out={folder} holds another {self.kind} ({details}). "
                "Repeat its settings to resume it, or give a new folder."
            )


def is_finished(folder: Path, *own: str) -> bool:
    """Whether a folder has what all training ends with, and the files of its `own` kind."""
    return all((folder / name).exists() for name in (EXPORT, REPORT, METRICS, *own))


RUN = FolderFormat("run", version=1)
