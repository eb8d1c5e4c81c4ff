"""Finds the best classifier for some pictures, and writes a run with a report and a SavedModel.

python -m itn_tf.train --data=photos/ --out=runs/photos

With --backbone, --method or --steps, it trains that one network and compares nothing.
"""

import itn_tf
from itn_tf.cli import print_run, print_table, run_command
from itn_tf.evaluation.summary import candidate_table, figures, winner
from itn_tf.training.settings import TrainSettings


def main(settings: TrainSettings) -> None:
    metrics = itn_tf.train_classifier(**settings.flat())
    if settings.dry_run:
        return
    lines = figures(metrics)
    if "candidates" in metrics:
        print_table(candidate_table(metrics))
        lines.insert(0, f"Served: {winner(metrics)}.")
    if worded := metrics.get("withstands"):
        lines.append(f"Trained to withstand {'; '.join(worded)}.")
    print_run(settings.out, lines)


if __name__ == "__main__":
    run_command(__doc__, TrainSettings, main)
