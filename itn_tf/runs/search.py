"""A resumable keras-tuner search, in one process or through keras-tuner's chief."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import filelock
import grpc
import keras_tuner

from itn_tf.errors import DivergenceError, UserError
from itn_tf.files import digest, read_json, write_json, write_text
from itn_tf.runs.folder import METRICS, FolderFormat, Output, differences
from itn_tf.runs.settings import Range, SearchSettings

TUNING = FolderFormat("tuning", version=1, early=("trials",))
# Hyperband gives a trial 1, 3 or 9 ninths of the budget.
_PARTS = 9
_DIVERGED = 2.0
_CHIEF_SECONDS = 60
_FREE = ("max_trials", "report_pictures")  # Another value goes on with the same search.

# From some flags, a share of the budget and a folder to work in, to a validation error.
Trial = Callable[[dict[str, Any], float, Path], float]


def search(
    settings: SearchSettings,
    ranges: list[Range],
    trial: Trial,
    flagfile: Callable[[dict[str, Any]], str],
    output: Output,
    identity: dict[str, Any],
    inspection: dict[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """Runs trials, and writes the `flagfile` of the best one's flags.

    Returns:
        The trials as in `metrics.json`, best first; none in a worker of a parallel search.
    """
    identity = {name: value for name, value in identity.items() if name not in _FREE}
    if output.stored and not differences(output.stored, identity):
        identity = output.stored  # It names the trials, and may predate some settings.
    is_worker = "KERASTUNER_ORACLE_IP" in os.environ
    is_worker &= "chief" not in os.environ.get("KERASTUNER_TUNER_ID", "")

    def described(values: dict[str, Any]) -> dict[str, Any]:
        flags = {r.name: r.kind(values[r.name]) for r in ranges}
        return {"flags": flags, "budget": values.get("tuner/epochs", _PARTS) / _PARTS}

    if is_worker and not _chief_answers(output.path / METRICS, settings.max_trials):
        return []
    with nullcontext() if is_worker else output.claim(identity):
        oracle = _oracle(settings, ranges, identity["seed"])
        _run(oracle, lambda values: _stored_error(trial, described(values), identity, output.path))
        if is_worker:
            return []
        found = [(described(t.hyperparameters.values), t.score) for t in oracle.trials.values()]
        # A short trial's error says little, so the longest ones come first; diverged ones last.
        found.sort(key=lambda pair: (pair[1] == _DIVERGED, -pair[0]["budget"], pair[1]))
        trials: list[dict[str, Any]] = [
            t | {"validation_error": None if e == _DIVERGED else e} for t, e in found
        ]
        write_json(output.path / METRICS, {"trials": trials, "data": inspection})
        if trials[0]["validation_error"] is None:
            raise DivergenceError("Every trial diverged. Search lower values of learning_rate.")
        write_text(output.path / "best.flags", flagfile(trials[0]["flags"]))
    return trials


def _chief_answers(metrics: Path, trials: int) -> bool:
    """keras-tuner would wait an hour for a chief that has finished. Only a finished one may not."""
    address = "{KERASTUNER_ORACLE_IP}:{KERASTUNER_ORACLE_PORT}".format_map(os.environ)
    with grpc.insecure_channel(address) as channel:
        for _ in range(_CHIEF_SECONDS):
            with suppress(grpc.FutureTimeoutError):
                grpc.channel_ready_future(channel).result(timeout=1)
                return True
            if metrics.exists() and len(read_json(metrics)["trials"]) >= trials:
                print("The chief has finished this search.", file=sys.stderr)
                return False
    raise UserError(
        f"No chief has answered at {address} for {_CHIEF_SECONDS} seconds. It may have finished; "
        "if not, start it, and then this tuner."
    )


def _stored_error(trial: Trial, asked: dict[str, Any], identity: Any, folder: Path) -> float:
    """Runs a trial unless its result is stored."""
    name = digest(json.dumps([asked, identity]))[:12]
    result = folder / "trials" / f"{name}.json"
    if not result.exists():
        # Hyperband may ask two workers for the same trial at once.
        result.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(result.with_suffix(".lock")):
            try:
                error = trial(asked["flags"], asked["budget"], result.with_suffix(""))
            except DivergenceError:
                error = None
            write_json(result, asked | {"validation_error": error})
            shutil.rmtree(result.with_suffix(""), ignore_errors=True)
    stored = read_json(result)["validation_error"]
    return _DIVERGED if stored is None else float(stored)


def _oracle(settings: SearchSettings, ranges: list[Range], seed: int) -> keras_tuner.Oracle:
    """It is seeded and results are stored, so a search resumes by being played again."""
    space = keras_tuner.HyperParameters()
    for name, low, high, kind in ranges:
        sampling = "log" if 0 < 10 * low <= high else "linear"
        (space.Int if kind is int else space.Float)(name, low, high, sampling=sampling)
    # keras-tuner takes a seed of 0 for none.
    common = {"hyperparameters": space, "seed": seed + 1}
    common["objective"] = keras_tuner.Objective("error", "min")
    oracles = keras_tuner.oracles
    oracle = {
        "random": lambda: oracles.RandomSearchOracle(**common),
        "hyperband": lambda: oracles.HyperbandOracle(max_epochs=_PARTS, **common),
        "bayesian": lambda: oracles.BayesianOptimizationOracle(**common),
    }[settings.tuner]()
    oracle.max_trials = settings.max_trials
    return oracle


def _run(oracle: keras_tuner.Oracle, error_of: Callable[[dict[str, Any]], float]) -> None:
    class Search(keras_tuner.Tuner):
        def run_trial(self, trial: Any, **_: Any) -> dict[str, float]:
            try:
                return {"error": error_of(trial.hyperparameters.values)}
            except Exception as error:  # keras-tuner would print it and carry on.
                raise keras_tuner.errors.FatalError from error

    with tempfile.TemporaryDirectory() as scratch:
        try:
            Search(oracle, directory=scratch).search(verbose=0)
        except keras_tuner.errors.FatalError as error:
            raise error.__cause__ or error from None
