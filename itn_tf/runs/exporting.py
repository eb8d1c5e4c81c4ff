"""Publishes a classifier under a TF Serving base path."""

from pathlib import Path

from itn_tf.errors import UserError
from itn_tf.networks.classifier import Classifier
from itn_tf.runs.classifier_run import load_classifier
from itn_tf.serving.signatures import write_saved_model
from itn_tf.serving.versions import next_version


def export_model(model: str | Path | Classifier, out: str | Path) -> Path:
    """Does what `python -m itn_tf.export` does, and returns the new version's folder.

    Args:
        model: a finished run folder, or the `classifier` of a trained `ITN`.
        out: the base path.
    """
    base = Path(out).expanduser()
    if base.is_file() or (base / "saved_model.pb").exists():
        raise UserError(f"--out={base} is not a base path. Give a folder for numbered versions.")
    classifier = model if isinstance(model, Classifier) else load_classifier(model)
    base.mkdir(parents=True, exist_ok=True)
    version = next_version(base)
    write_saved_model(classifier, version)
    return version
