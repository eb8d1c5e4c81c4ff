"""Writes a run's classifier as the next numbered SavedModel under a TF Serving base path.

python -m itn_tf.export --model=runs/digits --out=models/digits
"""

import itn_tf
from itn_tf.cli import run_command
from itn_tf.serving.settings import ExportSettings


def main(settings: ExportSettings) -> None:
    from itn_tf.stylization.store import STYLES  # It imports TensorFlow.

    if STYLES.holds(settings.model):
        version = itn_tf.export_styles(bank=settings.model, out=settings.out)
    else:
        version = itn_tf.export_model(**settings.flat())
    print(f"SavedModel: {version}")


if __name__ == "__main__":
    run_command(__doc__, ExportSettings, main)
