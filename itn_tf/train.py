"""Trains a classifier, and writes a run folder with a report and a SavedModel.

python -m itn_tf.train --data=sample --out=runs/digits
"""

from pathlib import Path

import itn_tf
from itn_tf.cli import run_command
from itn_tf.introspection.settings import TrainSettings


def main(settings: TrainSettings) -> None:
    metrics = itn_tf.train_classifier(**settings.flat())
    for split in ("validation", "test"):
        if f"{split}_error" in metrics:
            error, images = metrics[f"{split}_error"], metrics[f"{split}_images"]
            print(f"{split.capitalize()} error: {error:.2%} on {images:,} images")
    print(f"SavedModel: {Path(settings.out, 'export', '1')}")
    print(f"Report: {Path(settings.out, 'report.html')}")


if __name__ == "__main__":
    run_command(__doc__, TrainSettings, main)
