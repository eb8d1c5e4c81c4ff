"""Output folders: each belongs to one piece of work, and is never written by another."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import filelock

from itn_tf.data.listing import is_clutter
from itn_tf.data.reading import DATA_VERSION
from itn_tf.errors import UserError
from itn_tf.files import DRAFT, LOCK, check_version, read_json, reading, write_json, write_text
from itn_tf.runs.cluster import Cluster
from itn_tf.settings import Settings

if TYPE_CHECKING:  # Matplotlib would slow the commands that only read a folder.
    from itn_tf.runs.report import Report

METRICS, REPORT, EXPORT, FLAGS = "metrics.json", "report.html", "export/1", "config.flags"
_IGNORED = (LOCK, ".DS_Store", "Thumbs.db", "desktop.ini")

Metrics = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class FolderFormat:
    """A kind of output folder. Its manifest, `KIND.json`, holds a version and an identity."""

    kind: str
    version: int
    results: tuple[str, ...] = ()  # The files that mean its work is done; A|B is either.
    flag: str = "--out"  # That names it.
    early: tuple[str, ...] = ()  # What other processes may write before the folder is claimed.

    def holds(self, folder: str | Path) -> bool:
        return Path(folder, f"{self.kind}.json").expanduser().is_file()

    def manifest(self, folder: Path) -> tuple[int, dict[str, Any]]:
        """The folder's version, and the identity that it was claimed with."""
        path = folder / f"{self.kind}.json"
        if not path.is_file():
            state = f"has no {path.name}" if folder.exists() else "does not exist"
            raise UserError(f"{folder} is not a {self.kind} folder: it {state}.")
        with reading(path, f"The {self.kind} is damaged; restore it or make it again."):
            manifest = json.loads(path.read_bytes())
            check_version(folder, manifest["version"], self.version)
            return manifest["version"], dict(manifest["identity"])

    def mark(self, folder: Path, identity: dict[str, Any]) -> None:
        versions = {"version": self.version, "data_version": self.data_version(folder)}
        write_json(folder / f"{self.kind}.json", versions | {"identity": identity})

    def data_version(self, folder: Path) -> int:
        """How its work reads and splits pictures, which must not change once it has begun."""
        if not self.holds(folder):
            return DATA_VERSION
        return int(read_json(folder / f"{self.kind}.json").get("data_version", 1))


class Output:
    """The `--out` of a job. Making it refuses a folder of other files, and writes nothing.

    Args:
        sources: where the job reads pictures. A new folder must not lie in one of these.
    """

    def __init__(
        self, kind: FolderFormat, out: str, strategy: str = "single", sources: Iterable[str] = ()
    ) -> None:
        self.kind, self.path = kind, Path(out).expanduser().absolute()
        self.stored: dict[str, Any] = {}
        if kind.holds(self.path):
            self.stored = kind.manifest(self.path)[1]
        elif self.path.is_file() or any(
            p.name not in (*_IGNORED, *kind.early) and not p.name.startswith(DRAFT)
            for p in self.path.glob("*")
        ):
            raise UserError(
                f"{kind.flag}={out} already holds other files. Give a new or empty folder."
            )
        else:
            _refuse_inside(kind.flag, self.path, sources)
        self.data_version, self.cluster = kind.data_version(self.path), Cluster(strategy)

    def produce(
        self,
        settings: Settings,
        identity: dict[str, Any],
        work: Callable[[], tuple[Metrics, "Report"] | None],
    ) -> Metrics:
        """The metrics of `work`, which is left out if the folder has its results already.

        Args:
            identity: all that decides the result.
            work: writes the results of the folder's kind. Only the chief's must return anything.
        """
        with self.claim({key: identity[key] for key in identity if key != "report_pictures"}):
            wanted = (REPORT, METRICS, *self.kind.results)
            is_done = self.kind.results and all(
                any((self.path / n).exists() for n in own.split("|")) for own in wanted
            )
            if not self.cluster.chiefs(bool(is_done)):
                if self.cluster.is_chief:
                    write_text(self.path / FLAGS, settings.flagfile())
                if found := self._attempted(work):
                    self._write_report(found[1].html(settings), settings)
                    write_json(self.path / METRICS, found[0])  # Last: it marks the end.
            elif self.cluster.is_chief and not settings.flat().get("report_pictures", True):
                self._write_report((self.path / REPORT).read_text("utf-8", "replace"), settings)
            metrics = read_json(self.path / METRICS) if self.cluster.is_chief else {}
            return dict(self.cluster.chiefs(metrics))

    def _attempted(self, work: Callable[[], T]) -> T:
        """If it refuses before it has written anything, the folder is free for a mended command."""
        try:
            return work()
        except UserError:
            own = {FLAGS, f"{self.kind.kind}.json"}
            if {path.name for path in self.path.glob("*")} == own | {LOCK}:
                for name in own:
                    (self.path / name).unlink()
            raise

    def _write_report(self, page: str, settings: Settings) -> None:
        from itn_tf.runs.report import without_pictures

        shows = settings.flat().get("report_pictures", True)
        write_text(self.path / REPORT, page if shows else without_pictures(page))

    @contextmanager
    def claim(self, identity: dict[str, Any]) -> Iterator[None]:
        """The chief holds the folder, for work that all agree on and that may be resuming."""
        with ExitStack() as stack, self.cluster.together(identity):
            refusal = self._refusal(identity, stack) if self.cluster.is_chief else ""
            if refusal := self.cluster.chiefs(refusal):
                raise UserError(refusal)
            yield

    def _refusal(self, identity: dict[str, Any], stack: ExitStack) -> str:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(self.path / LOCK).acquire(blocking=False))
        except filelock.Timeout:
            return (
                f"{self.kind.flag}={self.path} is in use by another process. Wait, or give another."
            )
        except OSError as error:
            return f"Cannot write to {self.kind.flag}={self.path}: {error.strerror}. Give another."
        if not self.kind.holds(self.path):
            self.kind.mark(self.path, identity)
        changes = "; ".join(differences(self.kind.manifest(self.path)[1], identity)[:3])
        return changes and (
            f"{self.kind.flag}={self.path} holds another {self.kind.kind} ({changes}). "
            "Repeat its settings to resume it, or give a new folder."
        )


def _refuse_inside(flag: str, out: Path, sources: Iterable[str]) -> None:
    for source in filter(None, sources):
        folder = Path(source).expanduser().resolve()
        is_inside = folder.is_dir() and out.resolve().is_relative_to(folder)
        if is_inside and not any(map(is_clutter, out.resolve().relative_to(folder).parts)):
            raise UserError(
                f"{flag}={out} is inside {source}, among the pictures. Give one outside it."
            )


def differences(stored: dict[str, Any], identity: dict[str, Any]) -> list[str]:
    """A setting that the stored work predates cannot contradict it."""
    now = json.loads(json.dumps(identity))
    return [f"{k} was {v}, now {now.get(k)}" for k, v in stored.items() if now.get(k) != v]
