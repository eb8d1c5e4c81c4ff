"""Numbered SavedModels under a base path, as TF Serving expects them."""

from pathlib import Path

from itn_tf.errors import UserError

EXPORT_MANIFEST = "assets.extra/itn_tf.json"


def versions(base: Path) -> list[Path]:
    """The version folders under `base`, oldest first."""
    folders = [p for p in base.iterdir() if p.name.isdecimal()] if base.is_dir() else []
    return sorted(folders, key=lambda folder: int(folder.name))


def find_saved_model(model: Path) -> Path:
    """A SavedModel, or the newest of a run folder or base path."""
    for folder in [model, *versions(model)[-1:], *versions(model / "export")[-1:]]:
        if (folder / "saved_model.pb").exists():
            return folder
    state = "holds no SavedModel" if model.exists() else "does not exist"
    raise UserError(f"--model={model} {state}. Give a finished run folder, or an export.")
