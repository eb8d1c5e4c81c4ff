"""Searches training flags on a validation split, and writes the best to OUT/best.flags.

python -m itn_tf.tune --data=sample --per_class=50 --max_trials=10 --out=runs/search
"""

from pathlib import Path

import itn_tf
from itn_tf.cli import run_command
from itn_tf.introspection.settings import TuneSettings


def main(settings: TuneSettings) -> None:
    for trial in itn_tf.tune_classifier(**settings.flat()):
        error = trial["validation_error"]
        flags = [f"--{name}={value:.4g}" for name, value in trial["flags"].items()]
        short = [f"({trial['budget']:.0%} of the steps)"] * (trial["budget"] < 1)
        print("diverged" if error is None else f"{error:8.2%}", *flags, *short)
    print(f"Best flags: {Path(settings.train.out, 'best.flags')}")


if __name__ == "__main__":
    run_command(__doc__, TuneSettings, main)
