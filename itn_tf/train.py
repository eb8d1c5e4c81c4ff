"""Trains a classifier, and writes a run folder with a report and a SavedModel.

python -m itn_tf.train --data=sample --out=runs/digits
"""

import itn_tf
from itn_tf.cli import print_run, run_command
from itn_tf.training.settings import TrainSettings


def main(settings: TrainSettings) -> None:
    print_run(settings.out, itn_tf.train_classifier(**settings.flat()))


if __name__ == "__main__":
    run_command(__doc__, TrainSettings, main)
