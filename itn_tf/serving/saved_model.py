"""Writes a SavedModel so that a server, or a kill, never meets half of one."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import keras
import numpy as np
import tensorflow as tf

from itn_tf.data.listing import is_clutter
from itn_tf.data.pictures import is_picture_name
from itn_tf.errors import UserError
from itn_tf.files import DRAFT, LOCK, for_tensorflow, write_json
from itn_tf.serving.manifest import EXPORT_VERSION, Manifest, Runtime
from itn_tf.serving.versions import EXPORT_MANIFEST, versions
from itn_tf.serving.warm_up import write_warm_up

_KINDS = ("run", "bank", "styles", "evaluation", "tuning", "episodes")
UNSOUND = (
    "The model gives wrong or undefined answers, so nothing was exported. "
    "--model is damaged; restore it or make it again."
)


@contextmanager
def new_version(out: str | Path) -> Iterator[Path]:
    """The next version's path under a base path, which no other export can take meanwhile."""
    base = Path(out).expanduser()
    if base.is_file() or (base / "saved_model.pb").exists():
        raise UserError(f"--out={base} is not a base path. Give a folder for numbered versions.")
    if taken := within_output(base) or _held_pictures(base):
        raise UserError(
            f"--out={base} {taken}. Give a folder of its own for the numbered versions."
        )
    base.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(base / LOCK):
        yield base / str(max((int(folder.name) for folder in versions(base)), default=0) + 1)


def within_output(path: Path) -> str:
    """Words for the folder of another command that this path lies in, if there is one."""
    for folder in (path.resolve(), *path.resolve().parents):
        if kinds := [kind for kind in _KINDS if _is_manifest(folder / f"{kind}.json")]:
            return f"is within the {kinds[0]} folder {folder}"
    return ""


def _held_pictures(base: Path) -> str:
    for parent, folders, files in os.walk(base):
        folders[:] = [] if "saved_model.pb" in files else [f for f in folders if not is_clutter(f)]
        if pictures := [name for name in files if is_picture_name(Path(name))]:
            return f"holds pictures, such as {Path(parent, pictures[0])}"
    return ""


def _is_manifest(path: Path) -> bool:
    return path.is_file() and b'"identity"' in path.read_bytes()


def load(folder: Path) -> tuple[Manifest, Runtime]:
    manifest = Manifest.from_json((folder / EXPORT_MANIFEST).read_bytes(), folder)
    loaded = _loaded(folder)

    def answers(images: np.ndarray) -> dict[str, Any]:
        return loaded.signatures["pixels"](images=images)

    if not manifest.classes:  # The manifests of 0.1.0 leave them to the graph.
        names = answers(np.zeros((1, *manifest.image_shape), np.uint8))["classes"][0].numpy()
        manifest = manifest._replace(classes=tuple(name.decode() for name in names))
    return manifest, answers


def read_weights(folder: Path) -> list[np.ndarray]:
    """The `variables` that it was written with. Their checksums are checked."""
    with for_tensorflow(folder / "variables") as path:
        reader = tf.train.load_checkpoint(str(Path(path, "variables")))
        count = sum(name.startswith("weights/") for name in reader.get_variable_to_shape_map())
        return [reader.get_tensor(f"weights/{i}/.ATTRIBUTES/VARIABLE_VALUE") for i in range(count)]


def _loaded(folder: Path) -> Any:
    with for_tensorflow(folder) as path:
        return tf.saved_model.load(path)


def write_saved_model(
    folder: Path,
    signatures: Mapping[str, Any],
    variables: Sequence[keras.Variable],
    requests: list[tuple[str, dict[str, np.ndarray]]],
    manifest: Mapping[str, Any],
    is_sound: Callable[[Any], bool] | None = None,
) -> None:
    """The caller must be the only writer of the folder's parent.

    Args:
        variables: all that the signatures read.
        requests: for `write_warm_up`.
        is_sound: judges the model as it loads from disk, before the folder appears.
    """
    for left in folder.parent.glob(f"{DRAFT}*"):  # by an export that was killed
        shutil.rmtree(left, ignore_errors=True)
    # Tracking the bare variables, not a Keras model, stores each once and no optimiser.
    module = tf.Module()
    module.weights = [variable.value for variable in variables]
    draft = folder.with_name(DRAFT + folder.name)
    try:
        with for_tensorflow(draft, writes=True) as path:
            tf.saved_model.save(module, path, dict(signatures))
            write_json(Path(path, EXPORT_MANIFEST), {"version": EXPORT_VERSION, **manifest})
            write_warm_up(Path(path), requests)
        if is_sound and not is_sound(_loaded(draft)):
            raise UserError(UNSOUND)
        for written in filter(Path.is_file, draft.rglob("*")):
            with written.open("r+b") as file:
                os.fsync(file.fileno())
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
