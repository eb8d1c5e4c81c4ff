"""The time to 2% validation error on affNIST-style digits, against Algorithm 1 as written.

Times include tracing but not validation. The literal algorithm is stopped at ten times our time.
"""

import math
import resource
import time
from pathlib import Path

from samples import made

from itn_tf.cli import parse_flags
from itn_tf.data.batches import batch_rows
from itn_tf.evaluation.measures import error_rate
from itn_tf.runs.loop import compiled_step
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.training.descent import build_model
from itn_tf.training.preparation import prepare
from itn_tf.training.settings import TrainSettings

CONFIGS = Path(__file__).parents[2] / "configs"
TARGET, HANDICAP, STEPS = 0.02, 10, 1500
_SECONDS_BETWEEN_CHECKS = 2.0


def race(name: str, seed: int, allowed: float = math.inf) -> float:
    """Prints a row of the table, and returns its seconds. With a time `allowed`, it is literal."""
    is_literal = allowed < math.inf
    flags = [f"--flagfile={CONFIGS / 'paper_literal.flags'}"] * is_literal
    flags += [f"--flagfile={CONFIGS / 'affnist_style.flags'}", f"--steps={STEPS}", f"--seed={seed}"]
    flags += [f"--data={made('affnist_style.npz')}", "--out=-"]
    settings, data = prepare(parse_flags(TrainSettings, flags)[0])
    started = time.perf_counter()
    model = build_model(settings, data.train)
    step, seconds = compiled_step(model), time.perf_counter() - started
    steps, error, checked = 0, 1.0, 0.0
    while error > TARGET and seconds < allowed and steps < STEPS:
        started, rows = time.perf_counter(), batch_rows(len(data.train), 64, seed, steps)
        with bfloat16_convolutions(settings.bfloat16):
            float(step((data.train.images[rows], data.train.labels[rows]))["loss"])
        steps, seconds = steps + 1, seconds + time.perf_counter() - started
        if seconds >= min(checked + _SECONDS_BETWEEN_CHECKS, allowed) or steps == STEPS:
            error, checked = (
                min(error, error_rate(model.classifier.probabilities, data.validation)),
                seconds,
            )
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| {name} | {seconds:.0f} s | {steps:,} | {error:.2%} | {megabytes:,.0f} MB |")
    return seconds


if __name__ == "__main__":
    print("| | Time | Steps | Lowest error | Peak memory so far |\n| --- | --- | --- | --- | --- |")
    times = sorted(race(f"itn_tf, seed {seed}", seed) for seed in range(3))
    race("Algorithm 1 as written", 0, HANDICAP * times[1])
