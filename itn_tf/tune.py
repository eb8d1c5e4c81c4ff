"""Searches flags on held-out images, and writes the best to OUT/best.flags.

python -m itn_tf.tune --data=sample --per_class=50 --max_trials=10 --out=runs/search

With --bank it searches the flags of `adapt` instead; see `--bank --help`.
"""

from collections.abc import Sequence
from pathlib import Path

import itn_tf
from itn_tf.cli import run_command
from itn_tf.fewshot.settings import BankTuneSettings
from itn_tf.settings import Settings
from itn_tf.training.settings import TuneSettings


def kind(arguments: Sequence[str]) -> type[Settings]:
    has_bank = any(argument.partition("=")[0] == "--bank" for argument in arguments)
    return BankTuneSettings if has_bank else TuneSettings


def main(settings: Settings) -> None:
    flags = settings.flat()
    trials = (itn_tf.tune_adaptation if "bank" in flags else itn_tf.tune_classifier)(**flags)
    for trial in trials:
        error = trial["validation_error"]
        chosen = [f"--{name}={value:.4g}" for name, value in trial["flags"].items()]
        short = [f"({trial['budget']:.0%} of the budget)"] * (trial["budget"] < 1)
        print("diverged" if error is None else f"{error:8.2%}", *chosen, *short)
    if trials:
        print(f"Best flags: {Path(flags['out'], 'best.flags')}")


if __name__ == "__main__":
    run_command(__doc__, kind, main)
