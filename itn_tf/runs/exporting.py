"""Publishes a classifier under a TF Serving base path."""

from pathlib import Path

from itn_tf.networks.classifier import Classifier
from itn_tf.runs.classifier_run import load_classifier
from itn_tf.serving.signatures import export_classifier
from itn_tf.serving.writing import new_version


def export_model(model: str | Path | Classifier, out: str | Path) -> Path:
    """Does what `python -m itn_tf.export` does, and returns the new version's folder.

    Args:
        model: a finished run folder, or the `classifier` of a trained `ITN`.
        out: the base path.
    """
    classifier = model if isinstance(model, Classifier) else load_classifier(model)
    with new_version(Path(out).expanduser()) as version:
        export_classifier(classifier, version)
    return version
