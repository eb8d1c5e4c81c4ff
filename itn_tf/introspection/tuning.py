"""Searches training flags on a validation split, with keras-tuner."""

import dataclasses
import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras_tuner

from itn_tf.data.sources import Dataset
from itn_tf.data.splits import hold_out
from itn_tf.errors import DivergenceError, UserError
from itn_tf.files import read_json, write_json, write_text
from itn_tf.introspection.settings import TrainSettings, TuneSettings
from itn_tf.introspection.training import error_on, fit, identity, prepare
from itn_tf.runs.folder import FolderFormat

TUNING = FolderFormat("tuning", version=1)
_VALIDATION_SHARE = 0.2
# Hyperband gives a trial 1, 3 or 9 ninths of the steps.
_PARTS = 9


def tune_classifier(**flags: Any) -> list[dict[str, Any]]:
    """Does what `python -m itn_tf.tune` does, with its flags as keywords.

    Returns:
        The trials as in `OUT/metrics.json`, best first.
    """
    settings = TuneSettings.create(**flags)
    TUNING.refuse_foreign(Path(settings.train.out).expanduser())
    base, data = prepare(settings.train)
    if not len(data.validation):
        data = Dataset(*hold_out(data.train, _VALIDATION_SHARE, base.itn.seed), data.test)
    if not len(data.validation):
        raise UserError(f"{base.source.data} has too few images to validate on. Add some.")
    folder, work = Path(base.out), identity(settings, data)
    del work["max_trials"]  # A larger number goes on with the same search.
    trials: list[dict[str, Any]] = []

    def error_of(values: dict[str, Any]) -> float:
        chosen = {r.name: values[r.name] for r in settings.ranges()}
        trial = TrainSettings.create(**base.flat() | chosen)
        parts = values.get("tuner/epochs", _PARTS)
        trial = dataclasses.replace(trial, steps=max(1, trial.steps * parts // _PARTS))
        error = _validation_error(trial, data, folder)
        trials.append({"flags": chosen, "budget": parts / _PARTS, "validation_error": error})
        return 1.0 if error is None else error

    with TUNING.claim(folder, work):
        _search(settings, error_of)
        # A short trial's error says little, so the longest ones come first; diverged ones last.
        trials.sort(
            key=lambda t: (t["validation_error"] is None, -t["budget"], t["validation_error"] or 0)
        )
        write_json(folder / "metrics.json", {"trials": trials})
        if trials[0]["validation_error"] is None:
            raise DivergenceError("Every trial diverged. Search lower values of learning_rate.")
        best = base.flat() | trials[0]["flags"] | {"out": str(folder / "best")}
        write_text(folder / "best.flags", TrainSettings.create(**best).flagfile())
    return trials


def _validation_error(trial: TrainSettings, data: Dataset, folder: Path) -> float | None:
    """Trains a trial unless its result is stored. `None` means that it diverged."""
    flags = trial.flat(locations=False)
    run = folder / "trials" / hashlib.sha256(json.dumps(flags).encode()).hexdigest()[:12]
    if not (run / "result.json").exists():
        try:
            error = error_on(fit(trial, data, run)[0], data.validation)
        except DivergenceError:
            error = None
        write_json(run / "result.json", {"flags": flags, "validation_error": error})
        shutil.rmtree(run / "checkpoints")
    stored: float | None = read_json(run / "result.json")["validation_error"]
    return stored


def _search(settings: TuneSettings, error_of: Callable[[dict[str, Any]], float]) -> None:
    """The oracle is seeded and results are stored, so a search resumes by being played again."""
    space = keras_tuner.HyperParameters()
    for name, low, high, kind in settings.ranges():
        sampling = "log" if 0 < 10 * low <= high else "linear"
        (space.Int if kind is int else space.Float)(name, low, high, sampling=sampling)
    # keras-tuner takes a seed of 0 for none.
    common = {"hyperparameters": space, "seed": settings.train.itn.seed + 1}
    common["objective"] = keras_tuner.Objective("error", "min")
    oracles = keras_tuner.oracles
    oracle = {
        "random": lambda: oracles.RandomSearchOracle(**common),
        "hyperband": lambda: oracles.HyperbandOracle(max_epochs=_PARTS, **common),
        "bayesian": lambda: oracles.BayesianOptimizationOracle(**common),
    }[settings.tuner]()
    oracle.max_trials = settings.max_trials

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
