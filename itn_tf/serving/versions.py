"""Numbered SavedModels under a base path, as TF Serving expects them."""

import json
from pathlib import Path

from itn_tf.data.levels import FULL_RANGE, Levels
from itn_tf.data.pixels import Shape
from itn_tf.errors import UserError
from itn_tf.files import check_version, reading

EXPORT_MANIFEST = "assets.extra/itn_tf.json"
EXPORT_VERSION = 1


def versions(base: Path) -> list[Path]:
    """The version folders under `base`, oldest first."""
    folders = [p for p in base.iterdir() if p.name.isdecimal()] if base.is_dir() else []
    return sorted(folders, key=lambda folder: int(folder.name))


def find_saved_model(model: Path) -> tuple[Path, Shape, str, Levels]:
    """A SavedModel, or the newest of a run folder or base path; and how it reads pictures."""
    for folder in [model, *versions(model)[-1:], *versions(model / "export")[-1:]]:
        if (folder / "saved_model.pb").exists():
            with reading(folder / EXPORT_MANIFEST, "Give a SavedModel that itn_tf exported."):
                manifest = json.loads((folder / EXPORT_MANIFEST).read_bytes())
                check_version(folder, manifest["version"], EXPORT_VERSION)
                if "image_shape" not in manifest:
                    raise UserError(f"{folder} is not a classifier. Give a run of train or adapt.")
                low, high = manifest.get("levels", FULL_RANGE)
                return folder, tuple(manifest["image_shape"]), manifest["resize"], (low, high)
    state = "holds no SavedModel" if model.exists() else "does not exist"
    raise UserError(f"--model={model} {state}. Give a finished run folder or a SavedModel.")
