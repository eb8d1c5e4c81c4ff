"""What a finished run folder holds, whichever command made it."""

import shutil
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from itn_tf.data.learned import RECORD
from itn_tf.errors import UserError
from itn_tf.files import check_archive, read_arrays, reading, replacing
from itn_tf.heads.calibration import calibrate
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.linear import log_odds
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.heads.whitened_means import USUAL_SCALE
from itn_tf.runs import version1, version2
from itn_tf.runs.folder import EXPORT, METRICS, FolderFormat
from itn_tf.runs.model_file import read_model, write_model
from itn_tf.serving.graph import Graph
from itn_tf.serving.signatures import export_classifier

MODEL, STATISTICS, FINGERPRINTS = "model.npz", "statistics.npz", "fingerprints.npy"
_RESULTS = EXPORT, f"{MODEL}|{version2.MODEL}", f"{STATISTICS}|{version1.STATISTICS}"
RUN = FolderFormat("run", version=3, results=_RESULTS)
_FEWEST_SURE = 5


def save_run(
    run: Path, classifier: Classifier, statistics: ClassStatistics, learned: np.ndarray
) -> None:
    """`learned` are the `records` of all pictures that the classifier has learned from."""
    for stale in (METRICS, MODEL, version2.MODEL):  # All that is here must be of one classifier.
        (run / stale).unlink(missing_ok=True)
    shutil.rmtree(run / EXPORT, ignore_errors=True)
    RUN.mark(run, RUN.manifest(run)[1])  # An older release may have begun it.
    with replacing(run / FINGERPRINTS) as draft:
        np.save(draft, learned, allow_pickle=False)
    statistics.save(run / STATISTICS)
    export_classifier(graph := Graph(classifier, sureness(statistics)), run / EXPORT)
    write_model(run / MODEL, graph)


def sureness(statistics: ClassStatistics) -> list[float]:
    """For a `Manifest`."""
    if "sureness" in statistics.columns:
        odds = statistics.pictures().columns["sureness"]
    else:  # In an older run, its whitened means must stand for it.
        cosines, labels = statistics.held_out_cosines, statistics.queries.rows["label"]
        odds = log_odds(calibrate(cosines, labels, USUAL_SCALE) * cosines)
    odds = odds[odds != 0]
    return np.percentile(odds, range(101)).round(3).tolist() if len(odds) >= _FEWEST_SURE else []


def load_classifier(run: str | Path) -> Classifier:
    """The classifier of a finished run folder."""
    version, _ = RUN.manifest(run := Path(run).expanduser())
    if not (path := run / (MODEL if version > 2 else version2.MODEL)).exists():
        raise UserError(f"{run} has not finished. Run its command again to resume it.")
    remedy = f"The run is damaged, or its {EXPORT} was moved. Restore it, or delete this file and "
    with reading(path, remedy + "run its command again."):
        check_archive(path)  # Keras reads weights without their checksum.
        if version == 1:
            return version1.load_classifier(path)
        if version == 2:
            return keras.saving.load_model(path, compile=False, safe_mode=True)
        return read_model(path, run / EXPORT)


def load_statistics(run: str | Path) -> ClassStatistics:
    version, identity = RUN.manifest(run := Path(run).expanduser())
    path = run / (version1.STATISTICS if version == 1 else STATISTICS)
    with reading(path, "Give a finished run folder of `train` or `adapt`."):
        statistics = (version1.load_statistics if version == 1 else ClassStatistics.load)(path)
        return statistics if version > 2 else version2.upgraded(statistics, run, identity)


def load_run(run: str | Path) -> tuple[Classifier, ClassStatistics]:
    classifier, statistics = load_classifier(run), load_statistics(run)
    # Version 1 stored no names there. "other", in a run of one class, has no pictures.
    return classifier, replace(
        statistics, class_names=classifier.class_names[: len(statistics.class_names)]
    )


def load_learned(run: str | Path) -> np.ndarray:
    """The `records` of what a run learned from. One of format version 1 has none."""
    path = Path(run, FINGERPRINTS).expanduser()
    with reading(path, "The run is damaged; restore it or make it again."):
        return np.load(path, allow_pickle=False) if path.exists() else np.zeros(0, RECORD)


def run_digest(run: str | Path, classifier: Classifier) -> str:
    """Changes whenever the run's network or classes do."""
    version, _ = RUN.manifest(run := Path(run).expanduser())
    name, key = (version1.STATISTICS, "sums") if version == 1 else (STATISTICS, "embeddings")
    arrays = read_arrays(run / name)
    keys = (key, "rows", "class_names") if version > 2 else (key,)
    return classifier.backbone.digest(*map(arrays.__getitem__, keys))
