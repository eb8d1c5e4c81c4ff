"""What a finished run folder holds, whichever command made it."""

from pathlib import Path

import keras
import numpy as np

from itn_tf.data.learned import RECORD
from itn_tf.errors import UserError
from itn_tf.files import check_archive, read_arrays, reading, replacing
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.runs import version1
from itn_tf.runs.folder import EXPORT, FolderFormat
from itn_tf.serving.saved_model import new_version
from itn_tf.serving.signatures import export_classifier

MODEL, STATISTICS, FINGERPRINTS = "model.keras", "statistics.npz", "fingerprints.npy"
RUN = FolderFormat("run", version=2, results=(EXPORT, MODEL, "*.npz"))


def save_run(
    run: Path, classifier: Classifier, statistics: ClassStatistics, learned: np.ndarray
) -> None:
    """`learned` are the `records` of all pictures that the classifier has learned from."""
    RUN.mark(run, RUN.manifest(run)[1])  # An older release may have begun it.
    with replacing(run / MODEL) as draft:
        classifier.save(draft)
    with replacing(run / FINGERPRINTS) as draft:
        np.save(draft, learned, allow_pickle=False)
    statistics.save(run / STATISTICS)
    if not (run / EXPORT).exists():
        export_classifier(classifier, run / EXPORT)


def load_classifier(run: str | Path) -> Classifier:
    """The classifier of a finished run folder."""
    version, _ = RUN.manifest(run := Path(run).expanduser())
    if not (run / MODEL).exists():
        raise UserError(f"{run} has not finished. Run its command again to resume it.")
    with reading(run / MODEL, "The run is damaged; delete this file and run its command again."):
        check_archive(run / MODEL)  # Keras reads weights without their checksum.
        if version == 1:
            return version1.load_classifier(run / MODEL)
        return keras.saving.load_model(run / MODEL, compile=False, safe_mode=True)


def load_statistics(run: str | Path) -> ClassStatistics:
    version, _ = RUN.manifest(run := Path(run).expanduser())
    path = run / (version1.STATISTICS if version == 1 else STATISTICS)
    with reading(path, "Give a finished run folder of `train` or `adapt`."):
        return (version1.load_statistics if version == 1 else ClassStatistics.load)(path)


def load_learned(run: str | Path) -> np.ndarray:
    """The `records` of what a run learned from. One of format version 1 has none."""
    path = Path(run, FINGERPRINTS).expanduser()
    with reading(path, "The run is damaged; restore it or make it again."):
        return np.load(path, allow_pickle=False) if path.exists() else np.zeros(0, RECORD)


def run_digest(run: str | Path, classifier: Classifier) -> str:
    """Changes whenever the run's network or classes do."""
    version, _ = RUN.manifest(run := Path(run).expanduser())
    name, key = (version1.STATISTICS, "sums") if version == 1 else (STATISTICS, "embeddings")
    return classifier.backbone.digest(read_arrays(run / name)[key])


def export_model(model: str | Path | Classifier, out: str | Path) -> Path:
    """Does what `python -m itn_tf.export` does, and returns the new version's folder.

    Args:
        model: a finished run folder, or the `classifier` of a trained `ITN`.
        out: the base path.
    """
    classifier = model if isinstance(model, Classifier) else load_classifier(model)
    with new_version(out) as version:
        export_classifier(classifier, version, verify=True)
    return version
