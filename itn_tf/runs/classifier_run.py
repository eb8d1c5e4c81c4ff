"""What a finished run folder holds, whichever command made it."""

from pathlib import Path
from typing import Any

import keras

from itn_tf.errors import UserError
from itn_tf.files import read_json, reading, replacing, write_json, write_text
from itn_tf.knowledge.statistics import KNOWLEDGE, Knowledge
from itn_tf.networks.classifier import Classifier
from itn_tf.runs.folder import EXPORT, METRICS, REPORT, RUN, is_finished
from itn_tf.serving.signatures import export_classifier

MODEL = "model.keras"


def finish_run(
    run: Path, classifier: Classifier, knowledge: Knowledge, report: str, metrics: dict[str, Any]
) -> None:
    """Stores the results. The metrics come last, and mark the run as finished."""
    with replacing(run / MODEL) as draft:
        classifier.save(draft)
    knowledge.save(run)
    if not (run / EXPORT).exists():
        export_classifier(classifier, run / EXPORT)
    write_text(run / REPORT, report)
    write_json(run / METRICS, metrics)


def finished_metrics(run: Path) -> dict[str, Any] | None:
    """The metrics of a run that is finished and whole."""
    return read_json(run / METRICS) if is_finished(run, MODEL, KNOWLEDGE) else None


def load_classifier(run: str | Path) -> Classifier:
    """The classifier of a finished run folder."""
    run = Path(run).expanduser()
    RUN.identity(run)
    if not (run / MODEL).exists():
        raise UserError(f"{run} has not finished. Run its command again to resume it.")
    with reading(run / MODEL, "The run is damaged; delete this file and run its command again."):
        classifier: Classifier = keras.saving.load_model(run / MODEL, compile=False, safe_mode=True)
    return classifier
