"""Exports a run: as the next SavedModel under a TF Serving base path, or as one file.

python -m itn_tf.export --model=runs/digits --out=models/digits
python -m itn_tf.export --model=runs/digits --format=litert --out=digits.tflite
"""

import itn_tf
from itn_tf.cli import run_command
from itn_tf.errors import UserError
from itn_tf.serving.settings import ExportSettings


def main(settings: ExportSettings) -> None:
    from itn_tf.runs.exporting import export  # These import TensorFlow.
    from itn_tf.stylization.store import STYLES

    if not STYLES.holds(settings.model):
        path, lines = export(settings)
    elif settings.kind == "saved_model":
        path, lines = itn_tf.export_styles(bank=settings.model, out=settings.out), []
    else:
        raise UserError("Styles are exported as a SavedModel only. Give a folder as --out.")
    size = f"{path} ({path.stat().st_size / 1e6:.1f} MB)"
    print(*lines, f"File: {size}" if path.is_file() else f"SavedModel: {path}", sep="\n")


if __name__ == "__main__":
    run_command(__doc__, ExportSettings, main)
