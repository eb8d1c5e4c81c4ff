"""Writes a SavedModel so that a server, or a kill, never meets half of one."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import keras
import numpy as np
import tensorflow as tf

from itn_tf.errors import UserError
from itn_tf.files import DRAFT, write_json
from itn_tf.serving.versions import EXPORT_MANIFEST, EXPORT_VERSION, versions
from itn_tf.serving.warm_up import write_warm_up


@contextmanager
def new_version(out: str | Path) -> Iterator[Path]:
    """The next version's path under a base path, which no other export can take meanwhile."""
    base = Path(out).expanduser()
    if base.is_file() or (base / "saved_model.pb").exists():
        raise UserError(f"--out={base} is not a base path. Give a folder for numbered versions.")
    base.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(base / ".lock"):
        yield base / str(max((int(folder.name) for folder in versions(base)), default=0) + 1)


def write_saved_model(
    folder: Path,
    signatures: Mapping[str, Any],
    variables: Sequence[keras.Variable],
    requests: list[tuple[str, dict[str, np.ndarray]]],
    manifest: Mapping[str, Any],
) -> None:
    """The caller must be the only writer of the folder's parent.

    Args:
        variables: all that the signatures read.
        requests: for `write_warm_up`.
    """
    for left in folder.parent.glob(f"{DRAFT}*"):  # by an export that was killed
        shutil.rmtree(left, ignore_errors=True)
    # Tracking the bare variables, not a Keras model, stores each once and no optimiser.
    module = tf.Module()
    module.weights = [variable.value for variable in variables]
    draft = folder.with_name(DRAFT + folder.name)
    try:
        tf.saved_model.save(module, draft, dict(signatures))
        write_json(draft / EXPORT_MANIFEST, {"version": EXPORT_VERSION, **manifest})
        write_warm_up(draft, requests)
        for path in filter(Path.is_file, draft.rglob("*")):
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
